"""What the tests of a running box's workspace share."""
import contextlib
import fcntl
import json
import os

from folders import PAUSE, git, shell, snapshot
from test_boxes import wall

BOUNDARIES = ["container", "gvisor", "microvm", "process"]

LISTING = r"find . -name .git -prune -o -printf '%y %m %p %l\n' | sort; " \
          "find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 -r sha256sum"
GIT_STATE = """git for-each-ref --format='%(refname) %(objectname)'; git symbolic-ref -q HEAD
git rev-parse HEAD; git ls-files --stage; git stash list --format=%H"""


class Running:
    """A run whose box waits, and is given commands."""

    def __init__(self, user, *flags, boundary="container", **options):
        self.user = user
        self.process = None
        if boundary == "process":  # which takes commands only in a long-lived box
            user.box("--boundary", boundary, *flags)
        else:
            self.process = user.start(PAUSE, *wall(user, boundary), *flags, **options)
        self.id = user.runs()[0]["id"]

    def sh(self, script, **options):
        return self.user.motte("exec", self.id, "--", "sh", "-ec", script, **options).stdout

    def motte(self, command, *words, **options):
        return self.user.motte(command, self.id, *words, **options)

    def read(self, path):
        return self.sh(f"cat {path} 2>/dev/null || true")

    def pending(self):
        return next(run["pending"] for run in self.user.runs() if run["id"] == self.id)

    def checkpoints(self):
        return json.loads(self.motte("checkpoints", "--json").stdout)

    def state(self, with_git=True):
        return self.sh(state_script(with_git))

    @contextlib.contextmanager
    def held(self):
        """Keeps anything from crossing meanwhile, by the lock of the run's history."""
        self.motte("checkpoint")
        folder = os.open(self.user.state / "runs" / self.id / "checkpoints", os.O_RDONLY)
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
        os.close(folder)

    def end(self):
        """Returns what motte said."""
        if not self.process:
            return self.user.motte("stop", "dev").stderr
        _, said = self.process.communicate("\n", timeout=60)
        assert self.process.returncode == 0, said
        return said


def state_script(with_git):
    return f"{LISTING}\n{GIT_STATE}" if with_git else LISTING


def host_state(user, with_git=True):
    return shell(user, state_script(with_git))


def subjects(user, revision="HEAD"):
    return git(user, "log", "--format=%s", revision).split("\n")


def texts(user):
    return {path: content for path, (_, content) in snapshot(user.work).items() if content}


def lines(*changed, count=9):
    """A text whose numbered lines are far enough apart to merge."""
    return "".join(f"line {n}{' changed' if n in changed else ''}\n.\n.\n" for n in range(count))
