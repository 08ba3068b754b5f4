/* Starts the trainer, forwards signals to it, and waits for its exit. */
#include "launcher.h"

enum { CHECKPOINT_POLL_MS = 10 };

bool got_sigterm;

/* Like execvp, but never hands a file to /bin/sh. Returns only on failure, with an errno. */
static int execute(char **command) {
    if (!*command[0] || strchr(command[0], '/')) {
        execv(command[0], command);
        return errno;
    }
    const char *folder = getenv("PATH");
    if (!folder) folder = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
    for (int cause = ENOENT;; folder++) {
        char path[PATH_MAX];
        int length = (int)strcspn(folder, ":");
        snprintf(path, sizeof path, "%.*s%s%s", length, folder, length ? "/" : "", command[0]);
        execv(path, command);
        if (errno == EACCES) cause = EACCES;
        else if (errno != ENOENT && errno != ENOTDIR) return errno;
        folder += length;
        if (!*folder) return cause;
    }
}

_Noreturn void cannot_run(const char *program, int cause) {
    const char *hint = "";
    if (cause == ENOENT) hint = " (the image lacks it, or the interpreter that it names)";
    if (cause == ENOEXEC) hint = " (it is built for another CPU, or is a script with no #! line)";
    fprintf(stderr, "katib-launcher: cannot run \"%s\": %s%s\n", program, strerror(cause), hint);
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

pid_t start_trainer(char **command, const sigset_t *original_mask) {
    int out[2], err[2];
    if (pipe2(out, O_CLOEXEC) < 0 || pipe2(err, O_CLOEXEC) < 0) cannot_run(command[0], errno);
    /* While SIGCHLD is ignored, the kernel discards exit codes. */
    sighandler_t original_sigchld = signal(SIGCHLD, SIG_DFL);
    pid_t trainer = fork();
    if (trainer < 0) cannot_run(command[0], errno);
    if (trainer == 0) {
        dup2(out[1], STDOUT_FILENO);
        dup2(err[1], STDERR_FILENO);
        signal(SIGCHLD, original_sigchld);
        sigprocmask(SIG_SETMASK, original_mask, NULL);
        cannot_run(command[0], execute(command));
    }
    close(out[1]);
    close(err[1]);
    streams[0] = (struct stream){.source = out[0], .sink = STDOUT_FILENO, .overflow = -1};
    streams[1] = (struct stream){.source = err[0], .sink = STDERR_FILENO, .overflow = -1};
    return trainer;
}

/* Reaps orphans too, which come to PID 1. Returns the trainer's exit code, or -1 while it runs. */
static int reap(pid_t trainer) {
    int exit_code = -1, status;
    for (pid_t child; (child = waitpid(-1, &status, WNOHANG)) > 0;)
        if (child == trainer)
            exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
    return exit_code;
}

static bool is_for_trainer(const struct signalfd_siginfo *info) {
    /* Our own failed writes raise SIGPIPE and SIGXFSZ, and a terminal signals the whole group. */
    bool from_us = info->ssi_pid == (unsigned)getpid();
    bool from_terminal = info->ssi_code == SI_KERNEL && info->ssi_signo != SIGHUP;
    return !from_us && !from_terminal;
}

/* Forwards SIGTERM, unless it would cut off a checkpoint. Returns when to try again, or 0. */
static long long terminate(pid_t trainer) {
    if (is_amid_checkpoint()) return deadline_in(CHECKPOINT_POLL_MS);
    kill(trainer, SIGTERM);
    return 0;
}

/* Copies output and forwards signals until the trainer exits, and returns its exit code. */
int supervise(pid_t trainer, int signals) {
    for (long long sigterm_due = 0;;) {
        if (sigterm_due && ms_until(sigterm_due) == 0) sigterm_due = terminate(trainer);
        struct pollfd events[] = {
            next_event(&streams[0]), next_event(&streams[1]), {.fd = signals, .events = POLLIN}};
        if (poll(events, 3, sigterm_due ? ms_until(sigterm_due) : -1) < 0) continue;
        for (int i = 0; i < 2; i++) {
            if (!events[i].revents) continue;
            if (!echo_is_pending(&streams[i])) read_chunk(&streams[i]);
            echo(&streams[i], 0);
        }
        struct signalfd_siginfo info;
        if (!events[2].revents || read(signals, &info, sizeof info) != sizeof info) continue;
        if (info.ssi_signo == SIGCHLD) {
            int exit_code = reap(trainer);
            if (exit_code >= 0) return exit_code;
        } else if (is_for_trainer(&info)) {
            got_sigterm |= info.ssi_signo == SIGTERM;
            if (info.ssi_signo == SIGTERM) sigterm_due = terminate(trainer);
            else kill(trainer, (int)info.ssi_signo);
        }
    }
}
