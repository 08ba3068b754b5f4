"""Runs a command with the project mounted copy-on-write over a trial's folder. Linux only.

    python -I -S overlay.py TRIAL ROOT SNAPSHOT REPO FOLDER [HIDDEN...] -- [COMMAND...]

The mount is in a namespace of its own, so it goes with the trial's last process. A trial's replicas
join one namespace, because two mounts of one folder do not see each other's writes. This starts
before every trainer, so it imports little.
"""

import _signal  # type: ignore[import-not-found]
import ctypes
import fcntl
import io
import os
import stat
import sys

SCRATCH = "overlay"

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_RECURSIVE_SLAVE = 0x4000 | 0x80000
_CAPABILITY_VERSION = 0x20080522


def _call(name: str, *arguments: object) -> None:
    """Call a function of libc, and raise OSError if it fails."""
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def _join(members: list[str]) -> bool:
    """Enter the namespace of a process of this trial, if one is alive."""
    kinds = ("user", "mnt") if os.geteuid() else ("mnt",)
    for pid, namespace in map(str.split, members):
        try:
            files = [io.FileIO(f"/proc/{pid}/ns/{kind}") for kind in kinds]
        except OSError:
            continue
        is_member = str(os.fstat(files[-1].fileno()).st_ino) == namespace
        for file in files:
            with file:
                if is_member:
                    _call("setns", file.fileno(), 0)
        if is_member:
            return True
    return False


def _unshare() -> None:
    user, group = os.geteuid(), os.getegid()
    _call("unshare", _NEW_MOUNTS | (_NEW_USERS if user else 0))
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items() if user else ():
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(text.encode())
    _call("mount", None, b"/", None, ctypes.c_ulong(_RECURSIVE_SLAVE), None)


def _mount(target: str, options: str, *folders: str) -> None:
    # By descriptor, since a comma or a colon in a path would end the option.
    opened = [os.open(folder, os.O_RDONLY) for folder in folders]
    data = options.format(*(f"/proc/self/fd/{each}" for each in opened)).encode()
    _call("mount", b"overlay", os.fsencode(target), b"overlay", ctypes.c_ulong(0), data)
    for each in opened:
        os.close(each)


def _mount_project(scratch: str, root: str, snapshot: str, repo: str, hidden: list[str]) -> None:
    lower, empty, work = (f"{scratch}/{name}" for name in ("frozen", "empty", "work"))
    for folder in (lower, empty, work):
        os.makedirs(folder)
    for path in hidden:
        os.makedirs(os.path.dirname(root + path), exist_ok=True)
        if not os.path.lexists(root + path):
            os.mknod(root + path, stat.S_IFCHR)
    # One lower layer may not lie inside another, unless it is a mount of its own.
    _mount(lower, "lowerdir={}:{}", snapshot + repo, empty)
    # Without `volatile`, each trial's end would flush the whole disk.
    options = "lowerdir={}:{},upperdir={},workdir={},volatile" + ",userxattr" * bool(os.geteuid())
    _mount(root + repo, options, lower, repo, root + repo, work)
    for folder, _, _ in os.walk(work):  # The kernel makes these with no rights, not even to delete.
        os.chmod(folder, 0o700)


def split_command(words: list[str]) -> tuple[list[str], list[str]]:
    """Return this program's arguments, if `words` run it, and the command that it is to run."""
    if words[3:4] != [__file__]:
        return [], words
    end = words.index("--") + 1
    return words[4:end], words[end:]


def enter_without_exec(arguments: list[str]) -> bool:
    """Move this process into the trial's folder, and give up what an `exec` would take from it."""
    if _main(*arguments):
        return False
    if os.geteuid():  # In its user namespace it has every capability.
        _call("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)())
    return True


def _main(trial: str, root: str, snapshot: str, repo: str, folder: str, *rest: str) -> int:
    hidden, command = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    try:
        os.makedirs(f"{trial}/{SCRATCH}", exist_ok=True)
        with open(f"{trial}/{SCRATCH}/members", "a+") as members:
            fcntl.flock(members, fcntl.LOCK_EX)
            members.seek(0)
            if not _join(members.readlines()):
                _unshare()
                scratch = f"{trial}/{SCRATCH}/{os.urandom(4).hex()}"
                _mount_project(scratch, root, snapshot, repo, list(hidden))
            print(os.getpid(), os.stat("/proc/self/ns/mnt").st_ino, file=members)
        os.chdir(folder)
    except OSError as error:
        print(f"cannot mount the trial's folder: {error}. Set KATIB_NO_OVERLAY=1.", file=sys.stderr)
        return 1
    if not command:
        return 0
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores them; exec keeps that.
        _signal.signal(number, _signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
