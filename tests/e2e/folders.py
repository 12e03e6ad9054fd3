"""What the tests of the workspace share."""
import contextlib
import os
import signal
import stat
import subprocess
from pathlib import Path

from conftest import MOTTE, need, wait_for

PAUSE = "echo up; read _"


def snapshot(top, skip=(".git",)):
    """All beneath a folder: each path's mode, and its bytes or target."""
    found = {}
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name not in skip]
        for name in folders + files:
            path = os.path.join(folder, name)
            mode = os.lstat(path).st_mode
            content = None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, top)] = (mode, content)
    return found


def resume(process, status=0):
    """Lets a box go on from PAUSE, and returns its stdout."""
    stdout, stderr = process.communicate("\n", timeout=60)
    assert process.returncode == status, stderr
    return stdout


def changes(user, run="last"):
    return {event["path"]: event for event in user.events("file", run)}


def sensitive(user):
    return {path for path, event in changes(user).items() if "sensitive" in event}


def pending(user):
    """How many changes each run has waiting, the latest first."""
    return [run["pending"] for run in user.runs()]


def git(user, *words, **options):
    """The first git on the user's PATH."""
    need("git")
    return user.host("git", *words, **options).stdout.strip()


def shell(user, script, **options):
    return user.host("sh", "-ec", script, **options).stdout


def repository(user, files=None, at=None):
    """Makes a repository with one commit on main."""
    at = at or user.work
    user.write(user.home / ".gitconfig", "[user]\nname = Ada Tester\nemail = ada@example.com\n"
               "[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n")
    for name, content in (files or {"a.txt": "one\n"}).items():
        user.write(at / name, content)
    git(user, "init", cwd=at)
    git(user, "add", "-A", cwd=at)
    git(user, "commit", "-m", "first", cwd=at)


STATE_OF_GIT = """git for-each-ref --format='%(refname) %(objectname) %(symref)' |
    grep -v ^refs/stash
git symbolic-ref -q HEAD; git rev-parse -q --verify HEAD; git ls-files --stage -t
git stash list --format='%H %gs' | sort"""


def everything(user, at=None):
    """The files, refs, HEAD, index and stash of a checkout."""
    at = at or user.work
    return snapshot(at), user.host("sh", "-c", STATE_OF_GIT, cwd=at).stdout


def assert_sound(user, **options):
    assert git(user, "fsck", "--strict", "--no-dangling", **options) == ""


def cut_short(user, words, call, number):
    """Kills all of motte, but not its git, after a process of it makes that system call so often.

    Returns False if it came to its end first.
    """
    log = user.top / "trace"
    log.write_text("")
    tracer = subprocess.Popen([need("strace"), "-f", "-b", "execve", "-o", log, f"-etrace={call}",
                               f"-einject={call}:signal=STOP:when={number}", MOTTE, *words],
                              **user.options())
    user.started.append(tracer)
    wait_for(lambda: tracer.poll() is not None or "stopped by SIGSTOP" in log.read_text())
    if tracer.poll() is not None:
        assert tracer.returncode == 0, tracer.communicate()
        return False
    victims = [tracer.pid]
    for pid in victims:
        with contextlib.suppress(OSError):
            victims += [int(child) for child in
                        Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
                        if Path(f"/proc/{child}/comm").read_text().startswith("motte")]
    for pid in victims[1:]:
        os.kill(pid, signal.SIGKILL)
    tracer.communicate(timeout=60)
    return True
