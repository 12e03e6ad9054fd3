"""What the tests of the workspace share."""
import os
import stat

from conftest import need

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
    return user.host(need("git"), *words, **options).stdout.strip()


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
