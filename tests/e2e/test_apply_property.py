"""Seeded chance: ordinary work in a box and on the host, then applies, kills and undoes.

Whatever either side writes is a line with a word of its own, so each can be looked for afterwards.
`make test` takes a few turns, and `make soak` many. $SEED picks others.
"""
import itertools
import re
import shutil

import pytest

from conftest import SOAK
from folders import STATE_OF_GIT, assert_sound, cut_short, everything, pending, repository, shell
from gits import current_git

FILES = ["a", "b", "d/c", "d/e", "new", "x.log"]
BRANCHES = ["main", "dev", "topic", "topic/x"]

EDITS = ["mkdir -p d; echo {word} >> {file}", "sed -i '{line}i {word}' {file}"] * 3 + [
    "sed -i {line}d {file}", "rm {file}", "mv {file} {other}", "chmod +x {file}"]
GIT = ["git add {file}", "git add -A", "git commit -m {word}", "git commit -am {word}",
       "sed -i '{line}i {word}' {file}; git add {file}; git commit -m {word}"] * 3 + [
    "git reset", "git reset --hard HEAD~", "git checkout .", "git rm --cached {file}",
    "git commit --amend -am {word}", "git stash", "git stash -u", "git stash pop",
    "git checkout {branch}", "git checkout -b {branch}", "git checkout --detach",
    "git branch -D {branch}", "git merge --no-edit {branch}", "git tag -am {word} {word}",
    "git merge --no-edit upstream", "git revert --no-edit HEAD", "git gc -q --prune=now"]

IN_FILES = "find . -name .git -prune -o -type f -exec cat {} +"
IN_HISTORY = "git log --all -m -p --format=%s $(git stash list --format=%H); git tag"
IN_INDEX = "git ls-files --stage | cut -d ' ' -f 2 | git cat-file --batch"
DIRTY = "git status --porcelain --no-renames --untracked-files=all"
LOOK = "; echo %%%; ".join([IN_FILES, IN_HISTORY, IN_INDEX, DIRTY, STATE_OF_GIT]) + "; true"


def words(text, side):
    return set(re.findall(rf"\b{side}\d+\b", text))


class Side:
    """What LOOK printed."""

    def __init__(self, text):
        self.files, self.history, self.index, status, self.git = text.split("%%%\n")
        self.all = self.files + self.history + self.index
        self.dirty = {line[3:] for line in status.splitlines()}
        self.untracked = {line[3:] for line in status.splitlines() if line[0] == "?"}
        self.staged = {line[3:] for line in status.splitlines() if line[0] not in " ?"}

    def __eq__(self, other):
        return (sorted(self.files.split()), self.dirty, self.git) == (
            sorted(other.files.split()), other.dirty, other.git)

    def __repr__(self):
        return f"{self.files}{self.dirty}{self.git}"


def look(user):
    return Side(user.host("sh", "-c", LOOK).stdout)


def draw(chance, side, most):
    lines = [chance.choice(chance.choice([EDITS, GIT])).format(
        word=f"{side}{number}", file=chance.choice(FILES), other=chance.choice(FILES),
        line=chance.randint(1, 20), branch=chance.choice(BRANCHES))
        for number in range(chance.randint(0, most))]
    return "{\n" + "\n".join(lines + ["true"]) + "\n} > /dev/null 2>&1\n"


def land(user, run):
    """Applies as the advice on a conflict says, and returns the flags that it took."""
    before = everything(user)
    for flags in ["--ignored"], ["--ignored", "--merge"], ["--branch", "saved"]:
        done = user.motte("apply", run, *flags, status=None)
        if done.returncode == 0:
            return flags
        assert "conflict: " in done.stderr and everything(user) == before, done.stderr
    assert False, done.stderr


def only_messages(side):
    """The box's words that are in no version of any file."""
    named = set(re.findall(r"^box\d+$", side.history, re.M))
    changed = re.sub(r"(?m)^box\d+$", "", side.history)
    return named - words(side.files + side.index + changed, "box")


def check_landing(user, run, flags, box, host, shown, absent):
    now, waiting = look(user), user.motte("diff", run, "--all").stdout
    assert_sound(user)
    # A branch has no place for a version that the box only staged.
    kept = (lambda side: side.files + side.history) if "--branch" in flags else (lambda s: s.all)
    assert words(kept(host), "host") <= words(now.all, "host")
    # A commit of the user's can leave one of the box's empty, and a rebase then drops it.
    emptied = only_messages(box) if words(host.history, "host") else set()
    assert words(kept(box), "box") - emptied <= words(now.all + waiting, "box")
    assert words(now.all, "box") <= words(shown, "box")
    if "--branch" in flags:
        assert (now.files, now.index, now.dirty) == (host.files, host.index, host.dirty)
        return
    for line in set(now.git.splitlines()) ^ set(host.git.splitlines()):
        assert not line.startswith("refs/") or " " not in line or line.split()[0] in shown
    assert now.staged <= host.staged | box.staged, "the next commit would revert something"
    if "--merge" not in flags:
        assert now.dirty <= host.dirty | box.dirty | (now.untracked & absent)


def play(user, chance, log):
    count = itertools.count()
    # Far apart in size, since git in a box knows a file only by that and by its time.
    repository(user, {".gitignore": "*.log\n", **{
        name: "".join(f"base{next(count)}\n" for _ in range(20)) + "-" * 500 * number + "\n"
        for number, name in enumerate(FILES[:4])}})
    shell(user, "git branch dev; git checkout -qb upstream; sed -i 9s/$/u/ a; echo u > new;"
                "git add .; git commit -qm upstream; git checkout -q main")
    log += [draw(chance, "early", 4), draw(chance, "box", 9),
            draw(chance, "host", 6) if chance.random() < 0.8 else ""]
    user.host("sh", "-c", log[0])
    absent = {name for name in FILES if not (user.work / name).exists()}
    box = Side(user.sh(log[1] + LOOK).stdout)
    run = user.runs()[0]["id"]
    user.host("sh", "-c", log[2])
    host, before, counts = look(user), everything(user), pending(user)
    shown = user.motte("diff", run, "--all").stdout
    if not shown:
        return
    seeded = user.sh(LOOK, "--from", run, status=None)
    flags = land(user, run)
    log.append(flags)
    after = everything(user)
    check_landing(user, run, flags, box, host, shown, absent)
    for name in {name for name, _ in set(before[0].items()) ^ set(after[0].items())}:
        assert name.split(".box-")[0] in shown
    assert log[2] or look(user) == box
    assert seeded.returncode or Side(seeded.stdout) == look(user)
    if user.motte("undo", run, status=None).returncode:
        assert after == before and pending(user)[-1:] == counts
        return
    assert everything(user) == before and pending(user)[-1:] == counts
    if "--branch" not in flags:  # whose last commit has a new time on each try
        log.append((chance.choice(["renameat2", "wait4", "fsync"]), chance.randint(1, 24)))
        cut_short(user, ["apply", run, *flags], *log[-1])
        user.runs()
        assert everything(user) in (before, after)
        assert_sound(user)


@pytest.mark.parametrize("refs", ["files", "reftable"])
@pytest.mark.parametrize("part", range(4 if SOAK else 1))
def test_nothing_is_lost_or_lands_unseen_and_undo_restores(user, chance, refs, part):
    if refs == "reftable":
        current_git(user)
        user.env["GIT_DEFAULT_REF_FORMAT"] = "reftable"
    for turn in range(125 if SOAK else 10):
        log = []
        try:
            play(user, chance, log)
        except AssertionError as error:
            error.add_note(f"turn {turn}:\n" + "\n".join(map(str, log)))
            raise
        user.motte("gc", "--older-than", "0", "--pending")
        shutil.rmtree(user.work)
        user.work.mkdir()
