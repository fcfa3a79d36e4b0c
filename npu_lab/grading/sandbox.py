"""Isolating a submission with Landlock, for files, and a seccomp allowlist, for everything else.

    python -P -m npu_lab.grading.sandbox POLICY_FILE [MODULE]

Both restrict only the calling thread and its descendants, so this module applies them before
anything that starts a thread is imported, and then runs MODULE.
"""

import errno
import json
import os
import runpy
import select
import signal
import site
import socket
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from npu_lab.machine.resources import get_resource_path

PACKAGE = Path(__file__).resolve().parents[1]
MIN_LANDLOCK_ABI = 3  # Linux 6.2. An earlier Landlock lets any readable file be truncated.
MAX_FILE_BYTES = 2**30
_SYSTEM_PATHS = """
    /bin /lib /lib32 /lib64 /usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/share /usr/local/lib
    /usr/local/share/fonts ~/.fonts ~/.local/share/fonts /etc/fonts /etc/ld.so.cache /etc/localtime
    /etc/mime.types /dev/zero /dev/random /dev/urandom /proc/cpuinfo /proc/meminfo /proc/stat
    /sys/devices/system/cpu
"""
# No call here opens a socket, leaves the process group, or acts on a process outside the sandbox.
_ALLOWED_CALLS = """
    read readv pread64 preadv write writev pwrite64 pwritev lseek sendfile copy_file_range
    open openat creat close close_range dup dup2 dup3 pipe pipe2 flock fsync fdatasync ftruncate
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 fadvise64
    getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir unlink unlinkat umask
    rename renameat renameat2 link linkat symlink symlinkat readlink readlinkat
    listxattr llistxattr flistxattr brk mmap mremap munmap mprotect madvise msync mbind membarrier
    clone clone3 fork vfork execve wait4 waitid exit exit_group restart_syscall futex rseq
    set_tid_address set_robust_list arch_prctl sched_yield sched_getaffinity getcpu
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigtimedwait sigaltstack pause
    alarm setitimer getitimer nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2
    sendto recvfrom getsockname getsockopt shutdown getrandom uname sysinfo times getrusage
    getpid getppid gettid getpgrp getpgid getuid geteuid getgid getegid getresuid getresgid
    getgroups getrlimit prctl landlock_restrict_self
"""
# These report success and do nothing. Landlock does not protect a file's mode, and
# `shutil.copy` must still work. A process must stay in the group that the grader kills.
_IGNORED_CALLS = "chmod fchmod fchmodat setsid setpgid"
# Duplication, flags and locks. F_SETOWN is not among them: it directs SIGIO to any process.
_FCNTL_COMMANDS = "F_DUPFD F_DUPFD_CLOEXEC F_GETFD F_SETFD F_GETFL F_SETFL F_GETLK F_SETLK F_SETLKW"


class SandboxUnavailable(Exception):
    """This system cannot isolate a process. The message gives the cause."""


class Policy(NamedTuple):
    """The paths that a process may use, each with everything below it."""

    readable: list[str]
    listable: list[str]  # directories that hold both readable and hidden files
    writable: list[str]


def create_policy(hidden_paths: Iterable[Path]) -> Policy:
    """Return a policy that can read the installation, except `hidden_paths` and the solutions."""
    solutions = PACKAGE / "course" / "content" / "solutions"
    hidden = {path.resolve() for path in hidden_paths}
    hidden |= {path for path in solutions.iterdir() if path.name != "__init__.py"}
    roots = {path.resolve() for path in _list_installation()}
    hidden -= roots
    if sys.pycache_prefix:  # It mirrors the file system, with bytecode for each source file.
        prefix = Path(sys.pycache_prefix).resolve()
        roots |= {prefix / path.relative_to("/") for path in roots}
        mirrors = {prefix / path.relative_to("/") for path in hidden}
        hidden |= mirrors | {each for path in mirrors for each in _list_bytecode(path, "")}
    hidden |= {each for path in hidden for each in _list_bytecode(path, "__pycache__")}
    policy = Policy([], [], [])
    ancestors = {parent for path in hidden for parent in path.parents}
    for root in filter(Path.exists, roots):
        _add_readable(policy, root, hidden, ancestors)
    return policy


def _list_installation() -> Iterator[Path]:
    """Yield Python, its packages and the system's libraries, but not a whole checkout."""
    yield from (
        PACKAGE,
        get_resource_path("data"),
        Path(sys.executable),
        Path(sys.prefix, "pyvenv.cfg"),
    )
    yield from (Path(path).expanduser() for path in _SYSTEM_PATHS.split())
    yield from (Path(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix))
    yield from (Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "scripts"))
    yield from map(Path, site.getsitepackages())
    yield from _list_package_directories()


def _list_package_directories() -> list[Path]:
    """Return the entries of `sys.path` that hold installed distributions."""
    return [Path(entry).resolve() for entry in sys.path if any(Path(entry).glob("*.dist-info"))]


def list_import_paths() -> list[Path]:
    """Return the PYTHONPATH with which an isolated process imports what this process does."""
    own = {Path(path).resolve() for path in site.getsitepackages()}
    paths = dict.fromkeys([PACKAGE.parent, *_list_package_directories()])
    return [path for path in paths if path not in own]


def _list_bytecode(source: Path, subdirectory: str) -> Iterable[Path]:
    is_python = source.suffix == ".py"
    return (source.parent / subdirectory).glob(f"{source.stem}.*.pyc") if is_python else ()


def _add_readable(
    policy: Policy, path: Path, hidden: Collection[Path], ancestors: Collection[Path]
) -> None:
    """Landlock has no rule that denies, so an ancestor of a hidden path is added child by child."""
    if path in ancestors:
        policy.listable.append(str(path))
        for child in path.iterdir():
            if not child.is_symlink():
                _add_readable(policy, child, hidden, ancestors)
    elif path not in hidden:
        policy.readable.append(str(path))


def create_command(policy: Policy, policy_file: Path, *module: str) -> list[str]:
    """Write `policy` to `policy_file`, and return the command that runs `module` under it."""
    policy_file.write_text(json.dumps(policy), "utf-8")
    return [sys.executable, "-P", "-m", __name__, str(policy_file), *module]


def require_sandbox() -> None:
    """Isolate an empty process. Raises SandboxUnavailable if that fails."""
    if sys.platform != "linux":
        raise SandboxUnavailable(f"it needs Linux, and the platform is {sys.platform}")
    with tempfile.TemporaryDirectory() as directory:
        command = create_command(Policy([], [], []), Path(directory, "policy.json"))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, list_import_paths()))}
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, start_new_session=True
        )
    if result.returncode:
        raise SandboxUnavailable(result.stderr.strip().rpartition("\n")[2])


if sys.platform == "linux":

    def _start_watchdog() -> None:
        """Fork a process that kills this process group when the grader or this process ends."""
        watched = [os.pidfd_open(pid) for pid in (os.getppid(), os.getpid())]
        if os.fork() == 0:
            os.closerange(0, 3)
            select.select(watched, [], [])
            os.killpg(0, signal.SIGKILL)
        for descriptor in watched:
            os.close(descriptor)

    def _restrict_files(policy: Policy) -> None:
        import resource

        from landlock import FSAccess, Ruleset, landlock_abi_version

        if (version := landlock_abi_version()) < MIN_LANDLOCK_ABI:
            sys.exit(f"it needs Landlock {MIN_LANDLOCK_ABI} (Linux 6.2), and found {version}")
        resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ruleset = Ruleset()
        for path in filter(os.path.exists, [*policy.readable, "/proc/self"]):
            listing = FSAccess.READ_DIR if Path(path).is_dir() else FSAccess(0)
            ruleset.allow(path, rules=FSAccess.READ_FILE | FSAccess.EXECUTE | listing)
        ruleset.allow(*policy.listable, rules=FSAccess.READ_DIR)
        ruleset.allow(*policy.writable)
        ruleset.allow(os.devnull, rules=FSAccess.all_file())
        _restrict_system_calls()  # Its library is loaded from a path that the ruleset may deny.
        ruleset.apply()

    def _restrict_system_calls() -> None:
        import fcntl
        import termios

        import pyseccomp as seccomp
        from pyseccomp import ALLOW, EQ, ERRNO, MASKED_EQ, NE, Arg

        rules = seccomp.SyscallFilter(ERRNO(errno.ENOSYS))
        for name in _ALLOWED_CALLS.split():
            rules.add_rule(ALLOW, name)
        for name in _IGNORED_CALLS.split():
            rules.add_rule(ERRNO(0), name)
        # So does setting a file's times, except as `Path.touch` does to learn if the file exists.
        rules.add_rule(ERRNO(0), "utimensat", Arg(1, EQ, 0))
        rules.add_rule(ERRNO(0), "utimensat", Arg(2, NE, 0))
        rules.add_rule(ERRNO(errno.EACCES), "socket")
        # asyncio needs a pair. A datagram socket could send to an address outside the sandbox.
        rules.add_rule(ALLOW, "socketpair", Arg(1, MASKED_EQ, 0xF, socket.SOCK_STREAM))
        rules.add_rule(ALLOW, "prlimit64", Arg(0, EQ, 0))
        for name in ("kill", "tgkill"):
            rules.add_rule(ALLOW, name, Arg(0, EQ, os.getpid()))
        for request in (termios.TCGETS, termios.FIOCLEX, termios.FIONCLEX, termios.FIONBIO):
            rules.add_rule(ALLOW, "ioctl", Arg(1, EQ, request))
        for name in _FCNTL_COMMANDS.split():
            rules.add_rule(ALLOW, "fcntl", Arg(1, EQ, getattr(fcntl, name)))
        rules.load()

    def main(policy_file: str, module: str = "") -> None:
        policy = Policy(*json.loads(Path(policy_file).read_text("utf-8")))
        _start_watchdog()
        _restrict_files(policy)
        if module:
            runpy.run_module(module, run_name="__main__")

    if __name__ == "__main__":
        main(*sys.argv[1:])
