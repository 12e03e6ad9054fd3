"""A current git and git-lfs with a prefix of their own, which scripts/install-git leaves."""
import fcntl
import os
import re
import shutil
from pathlib import Path

import pytest

INSTALLED = Path(os.environ["MOTTE_TEST_RUNTIMES"]) / "git"


def install_git(prefix):
    """Copies them to a new folder, and writes its name into their files, as conda would."""
    if not (INSTALLED / "placeholder").exists():
        pytest.skip("a current git is not installed; run scripts/install-git build/runtimes")
    old, new = (INSTALLED / "placeholder").read_bytes().strip(), bytes(prefix)
    assert len(new) <= len(old)

    def padded(string):
        return string[0].replace(old, new).ljust(len(string[0]), b"\0")

    def copy(source, target):
        data = Path(source).read_bytes()
        Path(target).write_bytes(re.sub(re.escape(old) + b"[^\0]*", padded, data) if b"\0" in data
                                 else data.replace(old, new))
        shutil.copymode(source, target)

    shutil.copytree(INSTALLED, prefix, symlinks=True, copy_function=copy)


def current_git(user):
    """Puts them first on the user's PATH, and returns their prefix. Tests share it: do not write.

    To get this git, run "git" by that name; folders.git and need("git") give the system's.
    """
    prefix = Path(os.environ["MOTTE_TEST_DIR"]).resolve() / f"git-{os.geteuid()}"
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not prefix.exists():
            install_git(prefix)
    user.env["PATH"] = f"{prefix}/bin:{user.env['PATH']}"
    return prefix
