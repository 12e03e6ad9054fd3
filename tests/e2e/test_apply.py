"""motte apply and motte diff."""
import os
import shutil
import time

import pytest
from conftest import need
from folders import changes, pending, sensitive, snapshot

BEFORE = """mkdir -p dir/sub to-file old/deep read-only redone
for f in edit drop move chmod to-dir to-link dir/sub/f to-file/f old/deep/f read-only/f redone/f
do echo $f > $f; done
printf '\\0\\1' > binary; ln -s edit link; ln -s edit was-link; chmod 555 read-only"""

WORK = """echo more >> edit; rm drop; mv move dir/moved; chmod 700 chmod; printf '\\0\\2' > binary
ln -sfn drop link; rm was-link; echo file > was-link; ln -sf /nowhere to-link
rm to-dir; mkdir to-dir; echo in > to-dir/f; rm -r to-file; echo out > to-file
rm -r old; mkdir -p new/empty; echo x > new/f; ln new/f new/g; chmod 500 new; chmod 750 dir/sub
rm -r redone; mkdir redone; echo g > redone/g
chmod u+w read-only; echo y > read-only/g; chmod u-w read-only"""


def work_in_box_and_out(user):
    """Does WORK in a box, and returns what it gives without one."""
    user.host("sh", "-ec", BEFORE)
    twin = user.top / "twin"
    shutil.copytree(user.work, twin, symlinks=True)
    user.host("sh", "-ec", "umask 022\n" + WORK, cwd=twin)
    user.sh("set -e; umask 022\n" + WORK)
    return snapshot(twin)


def test_every_kind_of_change_comes_over(user):
    expected = work_in_box_and_out(user)
    user.motte("apply", "last")
    assert snapshot(user.work) == expected and pending(user) == [0]


def test_every_kind_of_change_can_be_gone_on_from(user):
    expected = work_in_box_and_out(user)
    user.sh("true", "--from", "last", "--apply")
    assert snapshot(user.work) == expected and pending(user) == [0, 0]


def test_damaged_content_is_not_applied(user):
    user.write("file", "old")
    user.sh("printf new > file")
    [content] = user.state.glob("runs/*/changeset/content/" + changes(user)["file"]["hash"])
    content.write_text("bad")
    assert "damaged" in user.motte("apply", "last", status=125).stderr
    assert [content for _, content in snapshot(user.work).values()] == [b"old"]


def test_what_the_user_changed_meanwhile_is_not_overwritten(user):
    for name in "both", "deleted", "removed", "alike", "calm":
        user.write(name, name)
    user.sh("rm deleted; for f in both removed alike calm added; do echo box > $f; done")
    for name in "both", "deleted", "added":
        user.write(name, "mine")
    user.write("alike", "box\n")
    (user.work / "removed").unlink()
    assert user.motte("apply", "last", status=125).stderr.count("conflict: ") == 4

    def texts():
        return {path.name: path.read_text() for path in user.work.iterdir()}
    assert texts() == dict(both="mine", deleted="mine", added="mine", alike="box\n", calm="calm")
    assert pending(user) == [6]
    user.motte("apply", "last", "--force")
    assert texts() == dict.fromkeys(["both", "removed", "alike", "calm", "added"], "box\n")


@pytest.mark.parametrize("taken", ["from", "to"])
def test_the_halves_of_a_rename_stay_together(user, taken):
    user.write("from", "text")
    user.sh("mv from to")
    user.write(taken, "mine")
    before = snapshot(user.work)
    user.motte("apply", "last", status=125)
    assert snapshot(user.work) == before


def test_a_deleted_folder_with_hidden_files_stays(user):
    user.write("app/conf/.env", "secret")
    user.write("app/code", "code")
    user.sh("rm -r app", *user.policy(filesystem={"hide": [".env"]}))
    assert "were kept" in user.motte("apply", "last").stderr
    assert set(snapshot(user.work)) == {"app", "app/conf", "app/conf/.env"}
    assert pending(user) == [0]


@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_apply_follows_no_link(user, flags):
    outside = user.write(user.top / "outside/file", "old").parent
    user.write(outside / "drop", "drop")
    shutil.copytree(outside, user.work / "dir")
    user.write("plain", "old")
    user.sh("echo new > dir/file; echo new > dir/added; rm dir/drop; echo new > plain")
    shutil.rmtree(user.work / "dir")
    (user.work / "dir").symlink_to(outside)
    (user.work / "plain").unlink()
    (user.work / "plain").symlink_to(outside / "file")
    before = snapshot(outside)
    user.motte("apply", "last", *flags, status=125)
    assert (user.work / "plain").is_symlink()
    user.motte("apply", "last", "plain", *flags, status=0 if flags else 125)
    assert snapshot(outside) == before
    assert (user.work / "plain").is_symlink() == (not flags)


def test_the_boxs_links_are_never_followed(user):
    outside = user.write(user.top / "outside/file", "private").parent
    (user.work / "was-link").symlink_to(outside)
    user.write("was-dir/file", "text")
    user.sh(f"rm -r was-*; mkdir was-link; echo box > was-link/file; ln -s {outside} was-dir;"
            f"ln -s {outside}/file peek")
    assert "private" not in user.motte("diff", "last").stdout
    user.motte("apply", "last")
    user.motte("gc", "--older-than", "0")
    assert (outside / "file").read_text() == "private"
    assert (user.work / "was-link/file").read_text() == "box\n"


def test_locked_files_come_over_and_setuid_does_not(user):
    user.sh("mkdir shut; echo in > shut/f; ln shut/f twin; chmod 0 shut/f shut;"
            "echo x > tool; chmod 755 tool; chmod ug+s tool; chmod 0 .")
    user.motte("apply", "last")
    modes = [(user.work / name).stat().st_mode & 0o7777 for name in ("shut", "twin", "tool")]
    assert modes == [0, 0, 0o755]
    user.host("chmod", "-R", "u+rX", "shut")
    assert (user.work / "shut/f").read_text() == "in\n"


def test_named_paths_are_applied_alone(user):
    user.sh("mkdir -p a/b; touch a/b/one a/two three .envrc")
    user.motte("apply", "last", "a/b/one")
    assert set(snapshot(user.work)) == {"a", "a/b", "a/b/one"}
    assert "no pending change" in user.motte("apply", "last", "three", "four", status=125).stderr
    user.motte("apply", "last", ".envrc", status=125)
    assert pending(user) == [3]


def test_sensitive_files_need_their_flag(user):
    names = {".envrc", ".vscode/tasks.json", "sub/CLAUDE.md", ".github/workflows/ci.yml",
             "motte.yaml", ".Claude/Settings.json", ".cargo/config.toml"}
    user.sh("".join(f"mkdir -p $(dirname {name}); : > {name};" for name in names) + ": > plain")
    assert names <= sensitive(user)
    assert "# sensitive (shell environment): .envrc" in user.motte("diff", "last").stdout
    assert "--sensitive" in user.motte("apply", "last").stderr
    assert set(snapshot(user.work)) == {"plain"}
    advice = user.motte("apply", "last", ".envrc", status=125).stderr.split("`")[-2]
    user.motte(*advice.split()[1:])
    assert set(snapshot(user.work)) == {"plain", ".envrc"}
    user.motte("apply", "last", "--sensitive")
    assert names <= set(snapshot(user.work))


def test_the_policy_in_use_and_the_targets_of_sensitive_links_are_sensitive(user):
    user.write("rules.yaml", "sandbox: {}\n")
    user.write("real/env", "old")
    (user.work / "hop").symlink_to("real")
    (user.work / ".envrc").symlink_to("hop/env")
    (user.work / "CLAUDE.md").symlink_to("notes/missing.md")
    user.sh("echo >> rules.yaml; echo new > real/env; : > real/other; ln -sfn . hop;"
            "ln -s real notes; ln -s real .github", "-p", "rules.yaml")
    assert sensitive(user) == {"rules.yaml", "real/env", "hop", "notes", ".github"}


def test_apply_from_run_is_all_or_nothing(user):
    user.sh("touch plain .envrc", "--apply", status=125)
    assert snapshot(user.work) == {} and pending(user) == [2]
    user.sh("touch plain", "--apply")
    assert set(snapshot(user.work)) == {"plain"}


@pytest.mark.root
def test_root_leaves_files_with_their_owners(user):
    os.chown(user.write("theirs", "old"), 4001, 4002)
    os.chown(user.work, 4003, 4004)
    user.sh("echo new > theirs; mkdir dir; touch dir/new", "--apply")
    owners = [(user.work / name).stat()[4:6] for name in ("theirs", "dir", "dir/new")]
    assert owners == [(4001, 4002), (4003, 4004), (4003, 4004)]


def test_git_takes_the_raw_diff(user):
    for name in "edit", "drop", "move", "chmod", "to-link", "a space", 'a"\tb', "crlf":
        user.write(name, f"{name}\r\nsecond\n", mode=0o644)
    twin = user.top / "twin"
    shutil.copytree(user.work, twin)
    user.sh("umask 022; for f in edit a* crlf; do printf more >> \"$f\"; done; rm drop; : > empty;"
            "mv move moved; chmod 755 chmod; ln -sf edit to-link; echo x > .envrc")
    with open(user.top / "patch", "w") as patch:
        user.motte("diff", "last", "--raw", stdout=patch)
    user.host(need("git"), "apply", user.top / "patch", cwd=twin, umask=0o022)
    user.motte("apply", "last", "--sensitive")
    assert snapshot(twin) == snapshot(user.work)


def test_what_git_would_not_take_is_left_out_of_the_raw_diff_and_named(user):
    user.host(need("git"), "init", "-q")
    user.sh(r"echo text > a; printf '\0\1' > b.png;"
            "mkdir -p .git/hooks; echo x > .git/hooks/update")
    done = user.motte("diff", "last", "--raw")
    assert "include b.png" in done.stderr and "include .git/hooks/update" in done.stderr
    user.host("git", "apply", input=done.stdout)
    assert (user.work / "a").read_text() == "text\n" and not (user.work / "b.png").exists()


def test_nothing_from_the_box_reaches_the_terminal_unescaped(user):
    summary = user.python(r"open('a\x1b[2J\nb', 'w').write('x\x1b]0;title\x07\r\n');"
                          r"open('data', 'w').write('\0'); open('.envrc', 'w').write('\0run')")
    diff = user.motte("diff", "last").stdout
    for text in summary.stderr, diff, user.motte("diff", "last", "--stat").stdout:
        assert "\x1b" not in text and "\nb" not in text
    assert r"+x\x1b]0;title\x07\r" in diff and r"+\x00run" in diff
    assert "Binary files /dev/null and b/data differ" in diff
    assert "\x1b]0;" in user.motte("diff", "last", "--raw").stdout


EDIT = "sleep .05; sed -i s/1/2/ source; sleep .05"


def project(user, built=False):
    user.write("Makefile", "product: source other\n\tcat source other > product\n")
    user.write("source", "1\n")
    user.write("other", "a\n")
    if built:
        user.host("sh", "-c", f"{need('make')}; sleep .05; echo b > other")


@pytest.mark.parametrize("built", [False, True])
@pytest.mark.parametrize("script, stale", [(f"make; {EDIT}", 1), (f"{EDIT}; make", 0)])
def test_make_judges_the_boxs_files_as_it_did_in_the_box(user, built, script, stale):
    project(user, built)
    user.sh(script)
    user.sh("make -q", "--from", "last", status=stale)
    assert "given the current time" not in user.motte("apply", "last").stderr
    user.host("make", "-q", status=stale)


@pytest.mark.parametrize("edits", [0, 1])
def test_a_build_from_the_box_is_older_than_the_users_later_edit(user, edits):
    project(user)
    user.sh("make; sleep .05")
    if edits:
        user.write("source", "2\n")
    user.motte("apply", "last")
    user.host("make", "-q", status=edits)


def test_a_replaced_program_is_older_than_the_users_later_edit(user):
    project(user, built=True)
    user.sh("cp /bin/true product; sleep .05")
    user.write("source", "2\n")
    user.motte("apply", "last")
    user.host("make", "-q", status=1)


def test_a_source_from_the_box_is_newer_than_the_users_later_build(user):
    project(user)
    user.sh(f"echo b > other; {EDIT}")
    user.host("sh", "-c", "make; sleep .05")
    first = user.runs()[0]["id"]
    user.sh("make -q", "--from", first, status=1)
    assert "is newer" not in user.motte("apply", first).stderr
    user.host("make", "-q", status=1)
    user.host("test", "other", "-ot", "source")


def test_a_program_that_lands_older_than_its_source_is_told_of(user):
    project(user)
    user.sh(f"{EDIT}; cp /bin/true program")
    user.host("sh", "-c", "make; sleep .05")
    assert "your product is newer" in user.motte("apply", "last").stderr


def test_times_come_over_but_never_from_the_future(user):
    user.sh("touch -d @1000.5 old; ln -s old link; touch -hd @2000 link; touch -d 2300-01-01 late",
            "--apply")
    times = [(user.work / name).lstat().st_mtime for name in ("old", "link", "late")]
    assert times[:2] == [1000.5, 2000] and time.time() - 60 < times[2] <= time.time()


def test_pythons_caches_stay_valid(user):
    user.sh("echo x = 1 > lib.py; touch -d '1 hour ago' lib.py; python3 -c 'import lib'", "--apply")
    assert (user.work / "__pycache__").exists()
    user.python("import lib")
    assert changes(user) == {}


@pytest.mark.parametrize("meddles", [False, True])
@pytest.mark.parametrize("is_removed", [False, True])
def test_runs_that_went_on_from_each_other_apply_in_turn(user, meddles, is_removed):
    user.write("data", "top\n\n0\n")
    user.write("back", "0\n")
    user.sh("echo 1 | tee -a data added; rm back")
    user.sh("echo 2 | tee -a data added", "--from", "last")
    user.sh("echo 3 | tee -a data added back", "--from", "last")
    third, _, first = [run["id"] for run in user.runs()]
    user.motte("apply", first)
    if is_removed:
        user.motte("gc", "--older-than", "0")
    if meddles:
        user.write("data", "mine\n\n0\n1\n")
    if meddles and is_removed:
        assert "conflict: data" in user.motte("apply", third, status=125).stderr
        return
    user.motte("apply", third)
    assert [(user.work / name).read_text() for name in ("data", "added", "back")] == [
        ("mine" if meddles else "top") + "\n\n0\n1\n2\n3\n", "1\n2\n3\n", "3\n"]
    assert set(pending(user)) == {0}


@pytest.mark.parametrize("in_turn", [False, True])
def test_what_a_later_run_undid_is_shown_and_undone(user, in_turn):
    user.sh("echo text > draft")
    user.sh("mv draft final", "--from", "last")
    if in_turn:
        user.motte("apply", user.runs()[1]["id"])
    assert ("deleted   draft" in user.motte("diff", "last", "--stat").stdout) == in_turn
    user.motte("apply", "last")
    assert set(snapshot(user.work)) == {"final"}


def test_apply_says_what_to_do_if_the_folder_was_moved(user):
    user.sh("touch new")
    run = user.runs()[0]["id"]
    moved = user.work.rename(user.home / "moved")
    assert "move it back" in user.motte("apply", run, cwd=moved, status=125).stderr
    moved.rename(user.work)
    user.motte("apply", run)
    assert (user.work / "new").exists()
