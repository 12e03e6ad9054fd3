"""The copy that a box gets, and what becomes of its changes."""
import hashlib
import json
import os
import subprocess
import time

import pytest
from conftest import wait_for
from folders import PAUSE, changes, pending, resume, snapshot

LIST = "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; find . -type f | sort | xargs -r cat"

CHURN = """import itertools, os, shutil
print(flush=True)
for turn in itertools.count():
    name = f"n{turn % 7}"
    if os.path.isdir(name):
        shutil.rmtree(name)
        open(name, "w").write(str(turn) * 999)
    else:
        os.path.exists(name) and os.unlink(name)
        os.mkdir(name)
        for inner in "abc":
            open(f"{name}/{inner}", "w").write(str(turn))
"""

HASH_OWN_INPUTS = """from hashlib import sha256
from pathlib import Path
lines = ""
for path in sorted(Path().rglob("*")):
    mode = f"{path.stat().st_mode & 0o777:03o}"
    lines += (f"dir {mode} - {path}\\0" if path.is_dir() else
              f"file {mode} {sha256(path.read_bytes()).hexdigest()} {path}\\0")
print(sha256(lines.encode()).hexdigest())
"""


def mirrors(user):
    return sorted(user.state.glob("workspaces/*/mirrors/*"))


def settle():
    """Waits until files just written are too old for their timestamps to be doubted."""
    time.sleep(0.05)


def input_hash(user):
    user.sh("true")
    return user.events("inputs")[0]["hash"]


def test_the_host_changes_only_by_apply(user):
    user.write("keep", "old")
    user.write("gone/file", "old")
    before = snapshot(user.work)
    user.sh("echo new > keep; rm -r gone; mkdir made; ln -s keep link; chmod 600 keep")
    assert snapshot(user.work) == before
    user.motte("apply", "last")
    assert set(snapshot(user.work)) == {"keep", "made", "link"}
    assert (user.work / "keep").read_text() == "new\n"


def test_edits_on_the_host_do_not_show_in_a_running_box(user):
    for inputs, seen in ("copy_in", "old\ndata\n"), ("direct", "new\ndata\nlate\n"):
        user.write("data", "old\n")
        (user.work / "late").unlink(missing_ok=True)
        box = user.start(f"{PAUSE}; cat data; ls", "--inputs", inputs)
        user.write("data", "new\n")
        user.write("late")
        assert resume(box) == seen


def test_runs_at_once_share_a_mirror_and_each_sees_its_own_start(user):
    user.write("data", "old\n")
    first = user.start(f"{PAUSE}; cat data; echo 1 > first")
    assert user.sh("cat data").stdout == "old\n"
    assert len(mirrors(user)) == 1
    user.write("data", "new\n")
    assert user.sh("cat data; echo 2 > second").stdout == "new\n"
    assert [(mirror / "tree/data").read_text() for mirror in mirrors(user)] == ["old\n"]
    assert resume(first) == "old\n"
    assert [set(changes(user, run["id"])) for run in user.runs()] == [{"second"}, set(), {"first"}]


def test_the_mirror_follows_every_kind_of_change(user):
    for script in ["mkdir -p a/b a-b ro; echo 1 | tee a/b/c a.txt ro/x; chmod 555 ro",
                   "echo 4 > a/b/c; chmod 700 a; ln -s a link; chmod 755 a.txt",
                   "rm -r a; echo 5 > a; rm a.txt; mkdir a.txt; echo 6 > a.txt/z",
                   "echo 7 > ro/x; ln -sfn nowhere link; rmdir a-b",
                   "touch -r ro/x was; echo 8 > ro/x; touch -r was ro/x; rm was",
                   "chmod 755 ro; rm -r ./*"]:
        user.host("sh", "-ec", script)
        settle()
        assert user.sh(LIST).stdout == user.host("sh", "-c", LIST).stdout, script


def test_only_what_changed_is_copied_again(user):
    user.write("same", "1")
    user.write("edited", "1")
    settle()
    user.sh("true")
    (mirror,) = mirrors(user)

    def times():
        names = "tree/same", "tree/edited", "index"
        return [(mirror / name).stat().st_ctime_ns for name in names]
    first = times()
    settle()
    user.sh("true")
    assert times() == first
    user.write("edited", "2")
    user.sh("true")
    assert [old == new for old, new in zip(first, times())] == [True, False, False]


@pytest.mark.parametrize("damage", ["missing", "cut", "zeroed", "reboot"])
def test_a_damaged_mirror_is_made_again(user, damage):
    for name in "abcdef":
        user.write(name, name)
    settle()
    whole = input_hash(user)
    (mirror,) = mirrors(user)
    index = (mirror / "index").read_bytes()
    (mirror / "tree/a").write_text("?")
    with open("/proc/sys/kernel/random/boot_id", "rb") as file:
        boot = file.read(36)
    (mirror / "index").unlink()
    if damage != "missing":
        (mirror / "index").write_bytes({"cut": index[:-200], "zeroed": index[:-400] + bytes(400),
                                        "reboot": index.replace(boot, b"0" * 36)}[damage])
    assert user.sh("cat *").stdout == "abcdef"
    assert input_hash(user) == whole


def test_the_input_hash_is_as_documented(user):
    user.write("d/f", "text", mode=0o640)
    (user.work / "d").chmod(0o750)
    (user.work / "d.link").symlink_to("d/f")

    def sha(text):
        return hashlib.sha256(text.encode()).hexdigest()
    lines = f"dir 750 - d\0file 640 {sha('text')} d/f\0symlink 000 {sha('d/f')} d.link\0"
    assert input_hash(user) == sha(lines)
    (inputs,) = user.events("inputs")
    assert (inputs["basis"], inputs["files"], inputs["bytes"]) == ("content", 2, 7)
    os.utime(user.work / "d/f", (1, 1))
    assert input_hash(user) == sha(lines)
    assert user.sh("stat -c %Y d/f").stdout == "1\n"
    user.write("d/f", "test")
    assert input_hash(user) != sha(lines)


def test_the_box_sees_what_was_hashed_though_files_come_and_go(user):
    churn = subprocess.Popen(["python3", "-c", CHURN], **user.options())
    user.started.append(churn)
    churn.stdout.readline()
    for _ in range(15):
        assert user.python(HASH_OWN_INPUTS).stdout.strip() == user.events("inputs")[0]["hash"]
    assert churn.poll() is None


def test_special_files_are_skipped_and_sparse_ones_stay_sparse(user):
    os.mkfifo(user.work / "fifo")
    os.truncate(user.write("sparse", "start"), 64 << 20)
    assert user.sh("ls; stat -c %s sparse; mkfifo another").stdout == f"sparse\n{64 << 20}\n"
    assert (mirrors(user)[0] / "tree/sparse").stat().st_blocks < 2048
    assert changes(user) == {}


@pytest.mark.ordinary
def test_unreadable_files_are_counted(user):
    user.write("shut", mode=0)
    user.write("closed/file").parent.chmod(0)
    user.write("open")
    done = user.sh("ls")
    assert done.stdout == "open\n" and "lacks 2 paths" in done.stderr


def test_the_state_folder_is_not_copied(user):
    user.write("other/file")
    assert user.sh("ls", env={"MOTTE_STATE_DIR": str(user.work / "state")}).stdout == "other\n"


def test_a_granted_folder_is_not_copied(user):
    user.write("out/old", "old\n")
    assert user.sh("cat out/old; echo new > out/new", "--write", "out").stdout == "old\n"
    assert (user.work / "out/new").exists() and changes(user) == {}
    assert list((mirrors(user)[0] / "tree/out").iterdir()) == []


def test_each_change_is_recorded_and_a_touch_is_none(user):
    for name in "edit", "drop", "move", "chmod", "touch":
        user.write(name, name, mode=0o644)
    done = user.sh("printf new > edit; rm drop; mv move moved; chmod 755 chmod; touch touch;"
                   "ln -s edit link")
    found = changes(user)
    assert {path: event["change"] for path, event in found.items()} == {
        "edit": "modified", "drop": "deleted", "moved": "renamed", "chmod": "mode", "link": "added"}
    assert found["edit"]["hash"] == hashlib.sha256(b"new").hexdigest()
    assert (found["moved"]["from"], found["link"]["target"]) == ("move", "edit")
    assert "move -> moved" in done.stderr and pending(user) == [5]


def test_the_summary_fits_a_screen_and_leads_with_what_is_sensitive(user):
    lines = user.sh("touch $(seq 500); mkdir z; touch z/.envrc").stderr.splitlines()
    assert len(lines) < 24 and "501 changes" in lines[0] and "z/.envrc" in lines[1]


def test_what_is_past_the_limits_is_left_out_but_kept(user):
    done = user.python("import os\n"
                       "open('plain', 'w').write('x'); open('giant', 'w').truncate(1 << 40)\n"
                       "for _ in range(300): os.mkdir('d'); os.chdir('d')\n"
                       "open('bottom', 'w').write('deep')")
    assert "left out" in done.stderr
    assert "left out: giant" in user.motte("apply", "last", status=125).stderr
    assert (user.work / "plain").exists() and not (user.work / "giant").exists()
    user.motte("gc", "--older-than", "0")
    (kept,) = user.state.glob("runs/*/left-out")
    assert (kept / ("d/" * 300 + "bottom")).read_text() == "deep"
    user.motte("discard", "last")
    assert not kept.exists()


def test_a_killed_motte_keeps_its_changes(user):
    user.write("data", "old\n")
    box = user.start(f"echo work >> data; {PAUSE}")
    box.kill()
    box.communicate()
    user.write("other", "later")
    wait_for(lambda: pending(user) == [1])
    killed = user.runs()[0]["id"]
    assert killed in user.sh("true").stderr
    user.motte("apply", killed)
    assert (user.work / "data").read_text() == "old\nwork\n"


def test_from_goes_on_from_pending_changes(user):
    user.write("data", "0\n")
    user.write("old/file", "x")
    user.sh("echo 1 >> data; rm -r old; mkdir new; echo x > new/.envrc; echo y > undone")
    assert user.sh("cat data; ls -A . new; echo 2 >> data; rm undone", "--from", "last").stdout == (
        "0\n1\n.:\ndata\nnew\nundone\n\nnew:\n.envrc\n")
    assert user.sh("cat data").stdout == "0\n"
    user.motte("apply", user.runs()[1]["id"], "--sensitive")
    assert set(snapshot(user.work)) == {"data", "new", "new/.envrc"}
    assert (user.work / "data").read_text() == "0\n1\n2\n"
    assert pending(user) == [0, 0, 0]


def test_from_inherits_what_was_hidden_and_nothing_else(user):
    user.write(".env", "secret")
    granted = user.write(user.home / "granted")
    user.sh(f"cat {granted} /etc/services > /dev/null && touch a", "--read", granted)
    assert user.sh("cat .env", "--from", "last").stdout == "secret"
    user.sh("touch a", "--hide", ".env", "--hide", "/etc/services", "--read", granted)
    for _ in range(2):
        assert user.sh(f"cat .env /etc/services; ls {granted} a", "--from", "last",
                       status=2).stdout == "a\n"
    assert ".env" in user.motte("log", "last").stdout.split("hide ")[1].splitlines()[0]


def test_from_merges_with_the_users_edits_or_refuses(user):
    user.write("data", "top\n\n0\n")
    user.sh("echo 1 >> data")
    first = user.runs()[0]["id"]
    user.write("data", "top\n\n0\nmine\n")
    done = user.sh("echo ran", "--from", first, status=125)
    assert "conflict: data: you changed the same lines" in done.stderr and done.stdout == ""
    assert "copy_in" in user.sh("true", "--from", first, "--inputs", "direct", status=125).stderr
    user.write("data", "mine\n\n0\n")
    assert user.sh("cat data", "--from", first).stdout == "mine\n\n0\n1\n"
    user.motte("apply", "last")
    assert (user.work / "data").read_text() == "mine\n\n0\n1\n" and pending(user) == [0, 0]


def test_discard_drops_the_changes_and_keeps_the_record(user):
    user.sh("echo new > file")
    user.motte("discard", "last")
    assert "no pending changes" in user.motte("apply", "last").stderr
    assert snapshot(user.work) == {} and list(user.state.glob("runs/*/changeset")) == []
    assert set(changes(user)) == {"file"}


def test_discard_takes_several_runs_or_all_of_this_folder(user):
    other = user.write(user.home / "other/file").parent
    user.sh("touch new", cwd=other)
    for _ in range(4):
        user.sh("touch new")
    ids = [run["id"] for run in user.runs()]
    user.motte("discard", status=125)
    user.motte("discard", ids[0], "--all", status=125)
    user.motte("discard", ids[0], "nonsense", ids[2], status=125)
    assert pending(user) == [0, 1, 0, 1]
    box = user.start(f"touch new; {PAUSE}")
    user.motte("discard", "--all")
    resume(box)
    assert pending(user) == [1, 0, 0, 0, 0]
    assert "new" in user.motte("diff", "last", cwd=other).stdout


@pytest.mark.parametrize("words", ["diff last", "apply last", "discard last",
                                   "run --from last true"])
def test_an_idle_last_run_points_at_the_one_with_changes(user, words):
    user.sh("touch new")
    first = user.runs()[0]["id"]
    user.sh("true")
    assert f"pending in run {first}" in user.motte(*words.split()).stderr
    user.sh("touch other")
    assert first not in user.motte(*words.split()).stderr


def test_last_is_found_from_a_subfolder(user):
    deep = user.write("sub/deep/file").parent
    user.sh("true", "--inputs", "none", cwd=user.home)
    user.motte("diff", "last", cwd=deep, status=125)
    user.sh("touch outer sub/deep/new")
    assert f"in {user.work}\n" in user.motte("apply", "last", "new", cwd=deep).stderr
    assert (deep / "new").exists() and pending(user) == [1]
    user.sh("true", "--from", "last", cwd=deep, status=125)
    user.sh("touch inner", cwd=deep.parent)
    assert user.motte("diff", "last", "--stat", cwd=deep).stdout.split() == ["added", "inner"]


def test_a_leading_slash_also_hides_at_the_top_of_the_workspace(user):
    user.write(".env", "top\n")
    user.write("sub/.env", "deep\n")
    assert user.sh("cat .env sub/.env").stdout == "top\ndeep\n"
    done = user.sh("cat .env sub/.env", "--hide", "/.env", status=1)
    assert done.stdout == "deep\n" and "nothing was hidden" not in done.stderr


@pytest.mark.parametrize("inputs", ["copy_in", "live", "read_only"])
def test_patterns_that_hide_nothing_are_named(user, inputs):
    user.write(".env/file")
    granted = user.write(user.home / "data/key").parent
    flags = ["--inputs", inputs, "--read", granted, "--hide=.env", "--hide=.e*",
             "--hide=~/data/key"]
    assert user.sh("true", *flags).stderr == ""
    flags += ["--hide=.env ", "--hide=.env,d.csv", "--hide=.evn"]
    (line,) = user.sh("true", *flags).stderr.splitlines()
    assert "nothing was hidden by '.env ', '.env,d.csv', '.evn';" in line
    assert user.sh("true", "-q", *flags).stderr == ""


def test_gc_keeps_what_is_pending_or_running(user):
    user.sh("true")
    user.sh("echo work > file")
    box = user.start(PAUSE)
    half_made = user.state / "runs/0123456789ab"
    half_made.mkdir()
    os.utime(half_made, (1, 1))
    user.motte("gc")
    assert pending(user) == [0, 1, 0] and not half_made.exists()
    assert "kept 1 run with pending" in user.motte("gc", "--older-than", "0").stderr
    assert pending(user) == [0, 1] and len(mirrors(user)) == 1
    resume(box)
    user.motte("gc", "--older-than", "0")
    assert mirrors(user) == [] and "+work" in user.motte("diff", "last").stdout
    user.motte("gc", "--older-than", "0", "--pending")
    assert {path.parent.name for path in user.state.glob("*/*")} == {"reserve"}


def test_a_run_that_cannot_be_sealed_goes_only_when_asked(user):
    box = user.start(f"echo work > file; {PAUSE}")
    box.kill()
    box.communicate()
    next(user.state.glob("runs/*/plan.json")).write_text("{}")
    assert "damaged" in user.motte("gc", "--older-than", "0", status=125).stderr
    assert next(user.state.glob("runs/*/upper/file")).read_text() == "work\n"
    user.motte("gc", "--older-than", "0", "--pending")
    assert {path.parent.name for path in user.state.glob("*/*")} == {"reserve"}


def test_a_kept_home_lasts_in_its_own_workspace_until_reset(user):
    kept = user.policy(filesystem={"home": "agent"})
    user.sh("echo note > ~/memory", *kept)
    assert user.sh("cat ~/memory", *kept).stdout == "note\n"
    user.sh("cat ~/memory", status=1)
    user.sh("cat ~/memory", *kept, status=1, cwd=user.write(user.home / "other/file").parent)
    box = user.start(PAUSE, *kept)
    assert [(row["id"], row["in_use"]) for row in json.loads(user.motte("homes", "--json").stdout)
            ] == [("agent", True)]
    assert "in use" in user.motte("homes", "reset", "agent", status=125).stderr
    resume(box)
    user.motte("gc", "--older-than", "0")
    user.sh("cat ~/memory", *kept)
    user.motte("homes", "reset", "..", status=125)
    user.motte("homes", "reset", "agent")
    user.sh("cat ~/memory", *kept, status=1)
