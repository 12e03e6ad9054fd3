"""Names, links, renames and hidden files."""
import os

import pytest
from conftest import MOTTE
from folders import changes, snapshot

ODD_NAMES = ["a b", "-rf", "new\nline", "back\\slash", "co:lon,comma", "*", "ünï", "\udcff\udcfe",
             "x" * 255, ".wh.file", "\uef80"]


def hiding(user, *patterns):
    return user.policy(filesystem={"hide": list(patterns)})


def test_any_legal_name_goes_in_and_comes_back(user):
    for name in ODD_NAMES:
        user.write(f"{name}/{name}", "old")
    user.python("import os\n"
                "for n in os.listdir():\n"
                "    open(f'{n}/{n}', 'a').write('+'); os.mkdir(n + '/new')\n"
                "    os.symlink(n, f'{n}/new/{n}')")
    assert user.motte("diff", "last").stdout.count("+old+") == len(ODD_NAMES)
    user.motte("apply", "last")
    for name in ODD_NAMES:
        assert (user.work / name / name).read_text() == "old+"
        assert os.readlink(user.work / name / "new" / name) == name


@pytest.mark.parametrize("name", ["a b,c:d\\e", "[x]*\udcff"])
def test_the_workspace_and_the_state_folder_may_have_any_name(user, name):
    work = user.write(user.home / name / "key.pem").parent
    done = user.sh("ls; touch made", "--apply", *hiding(user, "*.pem"), cwd=work,
                   env={"MOTTE_STATE_DIR": str(user.top / name)})
    assert done.stdout == "" and (work / "made").exists()


def test_a_folder_can_be_renamed_with_a_bare_rename(user):
    user.write("old/sub/file", "text")
    user.write("old/other", "more")
    before = snapshot(user.work / "old")
    user.python("import os; os.rename('old', 'new')")
    assert changes(user)["new/sub/file"]["from"] == "old/sub/file"
    user.motte("apply", "last")
    assert snapshot(user.work / "new") == before and not (user.work / "old").exists()


def test_folders_can_swap_names(user):
    user.write("a/one", "1")
    user.write("b/two", "2")
    user.python("import os; [os.rename(*pair) for pair in ('at', 'ba', 'tb')]", "--apply")
    assert set(snapshot(user.work)) == {"a", "b", "a/two", "b/one"}


@pytest.mark.parametrize("inputs", ["copy_in", "direct"])
def test_saving_by_write_then_rename(user, inputs):
    user.write("notes", "old")
    user.sh("printf new > notes.tmp; mv notes.tmp notes", "--inputs", inputs)
    assert {path: event["change"] for path, event in changes(user).items()} == {"notes": "modified"}
    user.motte("apply", "last")
    assert (user.work / "notes").read_text() == "new"


def test_dotfiles_that_are_links_stay_links(user):
    user.write("conf/tool", "inside\n")
    outside = user.write(user.home / "dotfiles/rc", "outside\n")
    (user.work / ".tool").symlink_to("conf/tool")
    (user.work / ".rc").symlink_to(outside)
    assert user.sh("cat .tool .rc", status=1).stdout == "inside\n"
    user.sh("cat .rc && echo more >> .tool", "--read", outside, "--apply")
    assert (user.work / ".tool").is_symlink()
    assert (user.work / "conf/tool").read_text() == "inside\nmore\n"


@pytest.mark.parametrize("inputs", ["copy_in", "read_only"])
def test_hidden_files_are_simply_absent(user, inputs):
    for name in ".env", "a/.env", "a/b/key.pem", "top/x", "a/top/x", "cache/x", "a/cache":
        user.write(name, "classified")
    script = "find . -type f | sort"
    assert len(user.sh(script, "--inputs", inputs).stdout.split()) == 7
    done = user.sh(script, "--inputs", inputs, *hiding(user, ".env", "**/*.pem", "top/x", "cache/"))
    assert done.stdout.split() == ["./a/cache", "./a/top/x"]
    assert user.events("inputs")[0]["hidden"] == 5


def test_a_hidden_file_is_not_overwritten(user):
    user.write(".env", "secret")
    user.sh("echo mine > .env", "--apply", *hiding(user, ".env"), status=125)
    assert (user.work / ".env").read_text() == "secret"
    assert "secret" not in user.motte("diff", "last").stdout


@pytest.mark.parametrize("inputs", ["copy_in", "read_only", "none"])
def test_thousands_of_files_can_be_hidden(user, inputs):
    for number in range(3000):
        user.write(f"d{number % 30}/{number}.pem", "secret\n")
    user.write("d0/plain", "plain\n")
    done = user.sh("cat d*/* 2>/dev/null; true", "--inputs", inputs, "--read", user.work,
                   *hiding(user, "*.pem"))
    assert done.stdout == "plain\n"


def test_patterns_reach_beneath_grants(user):
    data = user.write(user.home / "real/data/plain", "plain\n").parent
    user.write(data / "deep/key", "key\n")
    user.write("out/a.pem/x", "pem\n")
    (user.home / "li[n]k").symlink_to("real")
    run = [f"cat {data}/plain {data}/deep/key out/a.pem/x; true", "--read", data, "--write", "out"]
    assert user.sh(*run).stdout == "plain\nkey\npem\n"
    assert user.sh(*run, *hiding(user, r"~/li\[n]k/**/key", "*.pem")).stdout == "plain\n"


@pytest.mark.ordinary
def test_a_folder_that_cannot_be_searched_for_hidden_files_is_hidden_whole(user):
    key = user.write(user.home / "data/blind/key", "key")
    key.parent.chmod(0o100)
    run = [f"cat {key}", "--read", user.home / "data"]
    user.sh(*run)
    user.sh(*run, *hiding(user, str(key)), status=1)


@pytest.mark.parametrize("word, mend", [
    ("python3 a.py", "`sh -c 'python3 a.py'`"), ("a.py", "`python3 a.py`"),
    ("tool", "write ./tool"), ("FOO=1", "--env FOO=VALUE"), ("absent", "in the box\n")])
def test_a_word_that_is_no_command_gets_its_mend(user, word, mend):
    user.write("a.py")
    user.write("tool", mode=0o755)
    assert mend in user.motte("run", "--", word, status=127).stderr


def test_process_substitution_is_explained(user):
    done = user.host("bash", "-c", f"{MOTTE} run cat <(echo text)", status=1)
    assert "is not passed to the box" in done.stderr
    done = user.motte("run", "cat", "/dev/stdin", "/dev/fd/0", input="text")
    assert (done.stdout, done.stderr) == ("text", "")


def test_a_failure_beside_a_link_that_leads_out_suggests_its_target(user):
    (user.work / "data").symlink_to(user.write(user.home / "sets/a.csv").parent)
    (user.work / "keys").symlink_to(user.write(user.home / ".ssh/id").parent)
    (user.work / "home").symlink_to(user.home)
    (user.work / "inner").symlink_to(user.write("file"))
    said = user.sh("cat data/a.csv", status=1).stderr
    assert "add --read ~/sets\n" in said and said.count("--read") == 1
    assert user.sh("cat data/a.csv; false", "--read", "~/sets", status=1).stderr == ""
    assert user.sh("true").stderr == ""
