/*
 * Starts a trainer and keeps a copy of its output for the sidecar.
 *
 *     katib-launcher --install DEST
 *     katib-launcher --inherit SRC DST
 *     katib-launcher --hold RECEIPT MESSAGE
 *     launcher --open-files FOLDER LIST
 *     launcher RUN_FOLDER -- COMMAND...
 *
 * It runs in the user's image, which may have no shell and no C library, so it is linked
 * statically. katib_api/jobs/pod_layout.py names the files that it writes. Three rules shape it:
 * trouble with the log or with the container's streams never stops training, the log's size is
 * limited whatever the sidecar does, and the exit marker appears only if all of it was written.
 *
 * trainer.c runs the command. Its output goes through streams.c and lines.c to segments.c, between
 * the markers of attempt.c.
 */
#include "launcher.h"

/* How long a sidecar gets to read to the end. The kubelet's third restart takes 40 s. */
enum { SIDECAR_MS = 60 * 1000 };

static int install(const char *destination) {
    char temp[PATH_MAX + 16];
    snprintf(temp, sizeof temp, "%s.%d", destination, getpid());
    int self = open("/proc/self/exe", O_RDONLY);
    int copy = self < 0 ? -1 : create_file(temp, 0755);
    if (copy >= 0 && commit_file(copy, copy_file(self, copy), temp, destination))
        return EXIT_SUCCESS;
    fprintf(stderr, "katib-launcher: cannot install to %s: %m\n", destination);
    return EXIT_FAILURE;
}

/* Waits until the sidecar has read the attempt. The kubelet restarts it only while we run. */
static void wait_for_sidecar(int signals) {
    char path[PATH_MAX];
    /* It is installed there only in a pod with a sidecar, which may not even have started yet. */
    snprintf(path, sizeof path, "%s/launcher", run_folder);
    if (log_file < 0 || got_sigterm || access(path, F_OK) < 0) return;
    attempt_path(path, "summarised");
    for (long long deadline = deadline_in(SIDECAR_MS); ms_until(deadline) > 0;) {
        if (access(path, F_OK) == 0) return;
        struct signalfd_siginfo info;
        if (poll(&(struct pollfd){.fd = signals, .events = POLLIN}, 1, 20) > 0 &&
            read(signals, &info, sizeof info) == sizeof info && info.ssi_signo == SIGTERM)
            return;
    }
}

/* Opens /dev/null on closed standard streams, or the log or a pipe could take their numbers. */
static void occupy_standard_streams(void) {
    int fd;
    do fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close_fd(&fd);
}

static int launch(char **command) {
    /* Signals are blocked and read from a descriptor, so no disposition has to change. */
    sigset_t all, original_mask;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &original_mask);
    occupy_standard_streams();
    int signals = signalfd(-1, &all, SFD_CLOEXEC);
    if (signals < 0) cannot_run(command[0], errno);

    make_event_folder();
    begin_attempt();
    int exit_code = supervise(start_trainer(command, &original_mask), signals);
    finish_output(exit_code);
    /* However a trainer exits on SIGTERM, it has neither got to its end nor crashed. */
    end_attempt(got_sigterm ? EXIT_SIGNALLED + SIGTERM : exit_code);
    if (exit_code == 0) wait_for_sidecar(signals);
    return exit_code;
}

int main(int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], "--install") == 0) return install(argv[2]);
    if (argc == 4 && strcmp(argv[1], "--inherit") == 0) return inherit(argv[2], argv[3]);
    if (argc == 4 && strcmp(argv[1], "--hold") == 0) return hold(argv[2], argv[3]);
    if (argc == 4 && strcmp(argv[1], "--open-files") == 0) return list_open_files(argv[2], argv[3]);
    if (argc < 4 || strcmp(argv[2], "--") != 0) {
        fputs("usage: katib-launcher RUN_FOLDER -- COMMAND...\n"
              "       katib-launcher --install DEST\n"
              "       katib-launcher --inherit SRC DST\n"
              "       katib-launcher --hold RECEIPT MESSAGE\n"
              "       katib-launcher --open-files FOLDER LIST\n",
              stderr);
        return EXIT_USAGE;
    }
    run_folder = argv[1];
    return launch(argv + 3);
}
