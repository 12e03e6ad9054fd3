"""Runs that motte 0.1.0 left pending still show and apply. stored/make says what they did."""
import hashlib
import json
from pathlib import Path

import pytest

from folders import assert_sound, everything, git, pending, shell, snapshot

pytestmark = pytest.mark.ordinary

OLD_HOME = "/var/tmp/motte-stored/home"


def key(path):
    return hashlib.sha256(str(path).encode()).hexdigest()[:24]


def enter(user, name):
    """Unpacks the home, and tells its runs where it lies now."""
    user.host("tar", "-C", user.home, "-xzf", Path(__file__).parent / "stored/version-1.tar.gz")
    for stored in [*user.state.glob("runs/*/run.json"), *user.state.glob("runs/*/changes.json")]:
        stored.write_text(stored.read_text().replace(OLD_HOME, str(user.home)))
    user.work = user.home / name
    shelf = user.state / "workspaces" / key(f"{OLD_HOME}/{name}")
    if shelf.exists():
        shelf.rename(shelf.with_name(key(user.work)))
    assert {json.loads(path.read_text())["version"] for path in
            user.state.glob("runs/*/changes.json")} == {1}


def test_files(user):
    enter(user, "files")
    assert pending(user) == [7]
    shown = user.motte("diff", "last").stdout
    for part in "+two", "-old", "rename to d/moved", "a.log: 1 added", "policy): rules.yaml":
        assert part in shown
    assert "early" not in shown
    before = snapshot(user.work)
    user.motte("apply", "last")
    assert set(snapshot(user.work)) == {".gitignore", "a.txt", "d", "d/moved", "early", "link",
                                        "rules.yaml"}
    assert pending(user) == [2]
    user.motte("undo")
    assert snapshot(user.work) == before
    user.motte("verify", "last")


@pytest.mark.parametrize("host", ["", "touch mine; git add mine; git commit -qm mine; git gc -q"])
def test_commits(user, host):
    enter(user, "commits")
    shell(user, host)
    before = everything(user)
    shown = user.motte("diff", "last").stdout
    assert "    second" in shown and "heads/gone (" in shown and "    first" not in shown
    user.motte("apply", "last")
    assert git(user, "log", "--format=%s").split() == ["second", *["mine"] * bool(host), "first"]
    assert git(user, "status", "--porcelain") == "A  staged" and pending(user) == [0]
    assert git(user, "for-each-ref", "--format=%(refname:short)") == "main\nstash\nv1"
    assert "+stashed" in git(user, "stash", "show", "-p")
    assert_sound(user)
    user.motte("undo")
    assert everything(user) == before


@pytest.mark.parametrize("in_turn", [False, True])
def test_runs_that_went_on_from_each_other(user, in_turn):
    enter(user, "chain")
    if in_turn:
        user.motte("apply", user.runs()[1]["id"])
    user.sh("grep -q three a.txt", "--from", "last", "--apply")
    assert git(user, "log", "--format=%s") == "third\nsecond\nfirst"
    assert git(user, "status", "--porcelain") == "" and set(pending(user)) == {0}


def test_a_stopped_rebase(user):
    enter(user, "rebase")
    user.motte("apply", "last", status=125)
    user.motte("apply", "last", "--sensitive")
    shell(user, "echo both > a.txt; git add a.txt; GIT_EDITOR=true git rebase --continue")
    assert git(user, "log", "--format=%s") == "main\nside\nfirst"


def test_a_live_run(user):
    enter(user, "live")
    assert "added     made" in user.motte("diff", "last").stdout


def test_discarding(user):
    enter(user, "commits")
    (run,) = user.runs()
    user.motte("discard", "--all")
    assert pending(user) == [0] and not (user.state / "runs" / run["id"] / "content").exists()
