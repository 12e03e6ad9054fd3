"""Grants of single files: saved by rename on either side, and leaving nothing in a kept home."""
import os
import re
from pathlib import Path

import pytest

from conftest import need, wait_for
import microvm

SHELL = "echo; while read -r line; do eval \"$line\" 2>&1 </dev/null; echo \"ended $?\"; done"


class Shell:
    """A box that runs one line at a time."""

    def __init__(self, user, *flags):
        self.process = user.start(SHELL, *flags)

    def __call__(self, line, status=0):
        print(line, file=self.process.stdin, flush=True)
        output, lines = "", self.process.stdout
        while not (end := re.fullmatch(r"(.*)ended (\d+)\n", got := lines.readline())):
            assert got, self.process.stderr.read()
            output += got
        assert status is None or bool(int(end[2])) == bool(status), output
        return output + end[1]

    def sees(self, path, text):
        wait_for(lambda: self(f"cat {path}", None) == text)

    def end(self):
        errors = self.process.communicate()[1]
        assert self.process.returncode == 0, errors
        return errors


def save(path, text):
    path.with_name("saving").write_text(text)
    path.with_name("saving").replace(path)


def saving(path, text):
    return f"printf {text} > {path}.tmp && mv {path}.tmp {path}"


def kept(user):
    """All but the folders in the kept home."""
    home, = user.state.glob("workspaces/*/homes/*")
    return {str(path.relative_to(home)):
            os.readlink(path) if path.is_symlink() else path.read_text()
            for path in home.rglob("*") if path.is_symlink() or not path.is_dir()}


@pytest.mark.parametrize("boundary, home", [("container", "fresh"), ("container", "kept"),
                                            ("gvisor", "fresh"), ("microvm", "kept")])
def test_both_sides_save_by_rename(user, boundary, home):
    if boundary == "gvisor":
        need("runsc")
    flags = microvm.make_ready(user) if boundary == "microvm" else ["--boundary", boundary]
    in_home = user.write(user.home / "conf.json", "old")
    elsewhere = user.write(user.top / "a/conf", "old")
    read = user.write(user.home / "read.json", "old")
    for path in (in_home, elsewhere):
        user.write(path.with_name("neighbour"))
    box = Shell(user, *flags, *user.policy(filesystem={"home": home}), "--read", read,
                "--write", in_home, "--write", elsewhere)
    for path in (in_home, elsewhere):
        assert box(f"cat {path}") == "old"
        box(saving(path, "boxs"))
        wait_for(lambda: path.read_text() == "boxs")
        save(path, "the host's")
        box.sees(path, "the host's")
        box(f"printf + >> {path}")
        wait_for(lambda: path.read_text() == "the host's+")
        box(f"test -e {path.with_name('neighbour')}", 1)
    for text in ("a longer text", "new"):
        save(read, text)
        box.sees(read, text)
    for change in (f"echo > {read}", f"rm {read}", saving(read, "boxs")):
        box(change, 1)
    box(f"rm {read}.tmp")
    assert box(f"cat {read}") == "new"
    box(saving(in_home, "last"))
    assert "pending" not in box.end()
    assert (in_home.read_text(), read.read_text()) == ("last", "new")
    assert sorted(os.listdir(elsewhere.parent)) == ["conf", "neighbour"]
    assert home == "fresh" or kept(user) == {}


def test_the_hosts_file_keeps_its_mode_and_other_names(user):
    path = user.write(user.home / "conf.json", "old", 0o640)
    os.link(path, user.home / "same")
    user.sh(f"{saving(path, 'new')} && chmod 777 {path}", "--write", path)
    assert (user.home / "same").read_text() == "new" and path.stat().st_mode & 0o7777 == 0o640


@pytest.mark.parametrize("home", ["fresh", "kept"])
def test_a_dotfile_that_is_a_link(user, home):
    real, link = user.write(user.home / "dotfiles/conf", "old"), user.home / ".conf"
    link.symlink_to("dotfiles/conf")
    box = Shell(user, "--write", link, *user.policy(filesystem={"home": home}))
    for path, text in ((real, "target"), (link, "link")):
        box(saving(path, text))
        wait_for(lambda: real.read_text() == text)
    assert link.is_symlink()
    for path, text in ((real, "host's target"), (link, "host's link")):
        save(path, text)
        box.sees(link, text)
    box.end()
    assert home == "fresh" or kept(user) == {}


def test_no_link_is_followed_on_either_side(user):
    path, later = user.write(user.home / "conf", "old"), user.write(user.home / "later", "old")
    private = user.write(user.home / "private", "private")
    box = Shell(user, "--write", path, "--write", later, "--hide", private)

    def catch_up(text):
        save(later, text)
        box.sees(later, text)

    box(f"ln -sf {private} {path}")
    catch_up("1")
    assert path.read_text() == "old" and not path.is_symlink()
    box(saving(path, "control"))
    wait_for(lambda: path.read_text() == "control")

    path.unlink()
    path.symlink_to(private)
    catch_up("2")
    assert box(f"cat {path}") == "control"
    box(saving(path, "boxs"))
    assert "your file cannot be written" in box.end() and private.read_text() == "private"


def test_a_hidden_file_stays_hidden(user):
    path, other = user.write(user.home / "conf", "old"), user.write(user.home / "other", "old")
    box = Shell(user, "--read", path, "--read", other, "--hide", path)
    for each in (path, other):
        save(each, "new")
    box.sees(other, "new")
    box(f"grep . {path}", 1)


def test_neither_version_is_lost_when_both_change(user):
    path = user.write(user.home / "conf", "old")
    box = Shell(user, "--write", path)
    path.unlink()
    box(saving(path, "boxs"))
    save(path, "host's")
    box.sees(path, "host's")
    place = re.search(r"changed at the same time; it is in (.*)", box.end())[1]
    assert (path.read_text(), Path(place).read_text()) == ("host's", "boxs")


def test_a_file_that_grows_large_arrives(user):
    path = user.write(user.home / "out")
    user.sh(f"truncate -s 40M {path}; echo end >> {path}", "--write", path)
    assert path.stat().st_size == (40 << 20) + 4 and path.read_bytes().endswith(b"\0end\n")


@pytest.mark.parametrize("name, text, mode, is_itself", [
    ("a.conf", "text", 0o644, False), ("a.lock", "", 0o644, True), ("a.log", "text", 0o644, True),
    ("data", "SQLite format 3\0", 0o644, True), ("script", "text", 0o755, True),
    pytest.param("large", "x" * (2 << 20), 0o644, True, id="large")])
def test_what_programs_share_in_place_is_mounted(user, name, text, mode, is_itself):
    path = user.write(user.home / name, text, mode)
    seen = user.sh(f"stat -c %d.%i {path}", "--write", path).stdout
    assert (seen == f"{path.stat().st_dev}.{path.stat().st_ino}\n") == is_itself


@pytest.mark.parametrize("flag", ["--read", "--write"])
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_kept_home_is_left_as_it_was(user, flag, is_killed):
    home = user.policy(filesystem={"home": "kept"})
    paths = [user.write(user.home / name, "host's") for name in (".own", ".new/deep", "a.log")]
    user.sh("printf own > ~/.own", *home)
    box = Shell(user, *home, *(word for path in paths for word in (flag, path)))
    assert box("cat ~/.own ~/.new/deep ~/a.log") == "host's" * 3
    if is_killed:
        box.process.kill()
        box.process.communicate()
        assert user.sh("cat ~/.own; find ~/.new ~/a.log ! -type d; true", *home).stdout == "own"
    else:
        box.end()
    assert kept(user) == {".own": "own"}


@pytest.mark.parametrize("home", ["fresh", "kept"])
def test_a_grant_to_a_running_box(user, home):
    read, written, ended = (user.write(user.home / name, "old") for name in ("a", "b/c", "d"))
    box = Shell(user, *user.policy(filesystem={"home": home}),
                "--write", user.write(user.top / "e/f"))
    for flag, path in (("--read", read), ("--write", written), ("--write", ended)):
        user.motte("grant", "last", flag, path)
        assert box(f"cat {path}") == "old"
        save(path, "new")
        box.sees(path, "new")
    box(f"{saving(written, 'boxs')}; {saving(ended, 'boxs')}")
    for path in (read, ended):
        user.motte("revoke", "last", "--write" if path == ended else "--read", path)
        box(f"cat {path}", 1)
    assert ended.read_text() == "boxs"
    box(f"{saving(ended, 'late')}; cat {ended}; {saving(written, 'last')}")
    wait_for(lambda: written.read_text() == "last")
    box(f"rm {ended}")
    assert "pending" not in box.end() and ended.read_text() == "boxs"
    assert home == "fresh" or kept(user) == {}


def test_boxes_that_share_a_kept_home(user):
    home, path = user.policy(filesystem={"home": "kept"}), user.write(user.home / ".conf", "host's")
    first, second = Shell(user, *home, "--read", path), Shell(user, *home, "--read", path)
    user.sh("test ! -e ~/.conf", *home)
    first.end()
    assert second("cat ~/.conf") == "host's"
    done = user.sh("printf + >> ~/.conf", *home, "--write", path)
    assert "only in place" in done.stderr and path.read_text() == "host's+"
    second.end()

    writer = Shell(user, *home, "--write", path)
    assert "another run is using the home" in user.sh("true", *home, status=125).stderr
    writer.end()
    user.sh("test ! -e ~/.conf", *home)


def test_stubs_of_an_earlier_motte_are_removed_once(user):
    home = user.policy(filesystem={"home": "kept"})
    for name in (".claude.json", ".config/a", ".written"):
        user.write(user.home / name, "host's")
    (user.home / ".link").symlink_to(".written")
    make = "cd; umask 22; mkdir -p .config; touch .claude.json .config/a .own; ln -s .written .link"
    user.sh(make + "; printf own > .written", *home)
    user.sh("test -e ~/.claude.json", *home)
    next(user.state.glob("workspaces/*/home-kept.stubs")).unlink()
    assert "removed the empty file ~/.claude.json" in user.sh("true", *home).stderr
    assert kept(user) == {".own": "", ".written": "own"}
