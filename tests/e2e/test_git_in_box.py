"""git inside a box, on repositories as people have them."""
import os
import shutil

import pytest

from conftest import need
from folders import changes
from gits import current_git, install_git
from microvm import make_ready

ADA = "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n"
FIRST = "echo one >a; echo two >b; echo three >c; git add -A; git commit -qm first"
SECOND = "echo more >>a; git commit -qam second; git log --format=%s"
LFS = "git lfs install >/dev/null; git lfs track '*.bin' >/dev/null"


def host(user, script, **options):
    return user.host("sh", "-ec", script, **options).stdout


def box(user, script, *flags, **options):
    return user.sh("set -e; " + script, *flags, **options).stdout


def hiding(user, *patterns):
    return user.policy(filesystem={"hide": list(map(str, patterns))})


@pytest.fixture
def ada(user):
    """Has a name, and none of this machine's settings."""
    need("git")
    user.write(user.home / ".gitconfig", ADA)
    user.env["GIT_CONFIG_NOSYSTEM"] = "1"
    return user


@pytest.fixture(params=["system", "current"])
def anyone(ada, request):
    """Has one git or the other."""
    need("git-lfs")
    if request.param == "current":
        current_git(ada)
    return ada


@pytest.mark.parametrize("flags", ["", "--read {}", "--inputs direct", "-p git", "-p git --read {}",
                                   "--boundary process", "--boundary gvisor", "microvm"])
def test_a_git_with_its_own_prefix_works_on_what_it_made(ada, flags):
    if "gvisor" in flags:
        need("runsc")
    if flags == "microvm":
        flags = " ".join(make_ready(ada))
    prefix = current_git(ada)
    ada.write(ada.home / ".config/git/ignore", "*.log\n")
    host(ada, f"git init -q --ref-format=reftable; {FIRST}")
    ada.host("/usr/bin/git", "log", status=128)
    assert box(ada, f"touch x.log; git status -s; {SECOND}; git log -1 --format=%ae; git gc -q; "
               "git submodule status; git --version", *flags.format(prefix).split()) == (
        "second\nfirst\nada@example.com\n" + host(ada, "git --version"))


def test_nothing_else_beneath_that_prefix_shows(ada):
    prefix = ada.home / "conda"
    install_git(prefix)
    ada.env["PATH"] = f"{prefix}/bin:{ada.env['PATH']}"
    del ada.env["GIT_CONFIG_NOSYSTEM"]
    ada.write(prefix / "etc/gitconfig", "[core]\neol = crlf\n[http]\nextraHeader = made-up-token\n")
    for name in ".condarc", "bin/deploy", "lib/token", "share/git-core/private":
        ada.write(prefix / name, "made-up-token")
    host(ada, "git init -q")
    search = f"git config core.eol; grep -rlsI made-up-token {prefix} /etc/git* | wc -l"
    flags = ada.policy(filesystem={"hide": [f"{prefix}/**/private"], "home": "kept"})
    for _ in "first run", "with what that left in the home":
        assert box(ada, search, *flags) == "crlf\n0\n"
    assert box(ada, search, "--read", prefix) == "crlf\n5\n"


def test_that_git_stays_out_where_it_is_hidden_or_not_needed(ada):
    prefix = current_git(ada)
    look = f"test -e {prefix}/bin/git"
    ada.sh(look, status=1)
    ada.sh(look, *ada.policy(filesystem={"installed": ["git"]}))
    host(ada, "git init -q")
    ada.sh(look)
    ada.sh(look, *hiding(ada, prefix), status=1)
    ada.sh(look, "--inputs", "none", status=1)


def test_lfs_files_are_pointers_in_commits_and_whole_in_a_checkout(anyone):
    host(anyone, f"""git init -q; {LFS}; seq 10000 >old.bin; git add -A; git commit -qm old
        seq 20000 >old.bin; git commit -qam longer""")
    assert box(anyone, """touch old.bin; git status -s; seq 30000 >new.bin; git add -A
        git commit -qm new; git cat-file -p HEAD:new.bin | head -1
        git checkout -q HEAD~2; wc -l <old.bin; git lfs version""") == (
        "version https://git-lfs.github.com/spec/v1\n10000\n" + host(anyone, "git lfs version"))


def test_the_first_use_of_lfs_changes_neither_config_nor_hooks(anyone):
    anyone.write(".gitattributes", "*.bin filter=lfs -text\n")
    host(anyone, f"git init -q; {FIRST}; git lfs install --skip-repo")
    assert box(anyone, """state() { cat .git/config; ls .git/hooks; }; state >/tmp/before
        seq 10000 >new.bin; git add -A; git commit -qm new; state | diff /tmp/before -
        git cat-file -p HEAD:new.bin | wc -l
        git clone -q . /tmp/clone; ls /tmp/clone/.git/hooks | grep -x pre-push
        """) == "3\npre-push\n"
    assert not [path for path in changes(anyone) if path.startswith((".git/config", ".git/hooks"))]


def test_without_git_lfs_nothing_is_stored_raw(ada):
    host(ada, f"git init -q; {LFS}; {FIRST}")
    script = "seq 10000 >new.bin; git add new.bin || echo failed; git ls-files '*.bin'"
    assert box(ada, script) == "new.bin\n"
    assert box(ada, script, *hiding(ada, need("git-lfs"))) == "failed\n"


def test_a_broken_repository_does_not_cost_the_filter(ada):
    host(ada, "git lfs install --skip-repo; git init -q; echo [broken >>.git/config")
    assert box(ada, "cd /tmp; git config filter.lfs.required") == "true\n"


def test_a_git_lfs_in_the_home_comes_along_alone(ada):
    ada.write(ada.home / ".local/bin/other", "made-up-token")
    shutil.copy(current_git(ada) / "bin/git-lfs", ada.home / ".local/bin")
    ada.env["PATH"] = f"{ada.home}/.local/bin:/usr/bin:/bin"
    host(ada, f"git init -q; {LFS}")
    version = host(ada, "git lfs version")
    assert box(ada, "git lfs version; ls ~/.local/bin") == version + "git-lfs\n"


@pytest.mark.parametrize("boundary", ["container", "process"])
def test_settings_that_change_what_is_stored_come_along(anyone, boundary):
    anyone.write(anyone.home / "rules", "*.id ident\n")
    host(anyone, """git config --global core.autocrlf input; git config --global alias.x '!made-up'
        git config --global core.attributesFile '~/rules'
        git config --global user.signingKey made-up
        git config --global url.https://made-up@example.com.insteadOf x; git init -q""")
    assert box(anyone, r"""printf 'a\r\n' >text; echo '$Id: 1 $' >x.id; git add -A
        git show :text :x.id; git show :text | wc -c
        git init -q new; git -C new branch --show-current
        git config -l | grep -c made-up || :""", "--boundary", boundary) == "a\n$Id$\n2\nmain\n0\n"


def test_a_repository_cannot_name_a_file_of_attributes(ada):
    ada.write(ada.home / "secret", "made-up-token\n")
    look = "cat /etc/git* | grep -c made-up-token || :"
    host(ada, "git init -q; git config core.attributesFile ~/secret")
    assert box(ada, look) == "0\n"
    host(ada, "git config --global core.attributesFile ~/secret")
    assert (box(ada, look), box(ada, look, *hiding(ada, "~/secret"))) == ("1\n", "0\n")


def test_only_the_workspace_is_a_safe_directory(anyone):
    status = "GIT_TEST_ASSUME_DIFFERENT_OWNER=1 git status -s; git config --get-all safe.directory"
    host(anyone, "git init -q; git config --global safe.directory /srv/other")
    anyone.sh("set -e; " + status, status=128)
    host(anyone, f"git config --global --add safe.directory {anyone.work}")
    assert box(anyone, status) == f"{anyone.work}\n"


def test_a_filter_that_the_box_lacks_fails_and_is_not_passed_over(anyone):
    anyone.write(".gitattributes", '*.nb filter=a"b.c\n')
    program = anyone.write(anyone.home / "bin/strip", "#!/bin/sh\ntr -d x\n", 0o755)
    add = "echo axb >n.nb; git add n.nb || echo failed; git ls-files n.nb"
    host(anyone, f"git init -q; git config --global 'filter.a\"b.c.clean' '{program} made-up'")
    done = anyone.sh(add + "; cat /etc/git*")
    assert done.stdout.startswith("failed\n[") and "made-up" not in done.stdout
    assert "set it in .git/config" in done.stderr
    host(anyone, f"git config --global --remove-section 'filter.a\"b.c'; "
         f"git config 'filter.a\"b.c.clean' {program}")
    assert box(anyone, add) == "failed\n"
    assert box(anyone, add + "; rm n.nb; git checkout -q n.nb; cat n.nb", "--read",
               program) == "n.nb\nab\n"


@pytest.mark.parametrize("scope", ["--local", "--global"])
def test_commits_and_tags_are_unsigned_and_the_key_stays_outside(anyone, scope):
    need("ssh-keygen")
    host(anyone, f"""git init -q; {FIRST}; git config {scope} gpg.format ssh
        git config {scope} user.signingKey ~/key; echo made-up >~/key
        for key in commit.gpgsign tag.gpgsign tag.forceSignAnnotated; do
            git config {scope} $key true; done""")
    anyone.host("git", "commit", "--allow-empty", "-m", "tries to sign", status=128)
    assert box(anyone, f"""{SECOND}; git tag -am one v1; git tag -m two v2; test ! -e ~/key
        git cat-file --batch --batch-all-objects | grep -ac SIGNATURE || :
        """) == "second\nfirst\n0\n"


def lender(user):
    """Makes ~/lender, and returns the id of a commit that only its branch `private` has."""
    return host(user, f"""git init -q lender; cd lender; {FIRST}; git checkout -qb private
        echo made-up-token >secret; git add -A; git commit -qm private; git rev-parse HEAD
        git checkout -q main""", cwd=user.home).strip()


CLONE = "git clone -q --single-branch"
BORROWERS = {
    "shared": f"{CLONE} --shared ../lender .",
    "reference": f"{CLONE} --reference ../lender file://$HOME/lender .",
    "relative": f"{CLONE} --shared ../lender .; "
                "echo ../../../lender/.git/objects >.git/objects/info/alternates",
    "link": f"{CLONE} --shared ../lender .; ln -s lender ../link; "
            "echo ~/link/.git/objects >.git/objects/info/alternates",
    "chain": f"{CLONE} --shared ../lender ../middle; {CLONE} --shared ../middle .",
    "worktree": f"{CLONE} --shared ../lender ../main; git -C ../main worktree add -q ../work",
}
ALL_OBJECTS = "git cat-file --batch --batch-all-objects | grep -ac made-up-token || :"


@pytest.mark.parametrize("kind", BORROWERS)
def test_the_box_has_the_borrowed_objects_that_the_repository_reaches(anyone, kind):
    lender(anyone)
    host(anyone, BORROWERS[kind])
    done = anyone.sh(f"set -e; {SECOND}; git fsck --no-progress; git gc -q; {ALL_OBJECTS}")
    assert done.stdout == "second\nfirst\n0\n" and "error" not in done.stderr
    assert host(anyone, ALL_OBJECTS) == "1\n"


def test_borrowed_objects_are_copied_once_and_follow_the_repository(anyone):
    private = lender(anyone)
    host(anyone, BORROWERS["shared"])
    assert "copying for the box the 5 objects" in anyone.sh("git show").stderr
    host(anyone, SECOND)
    assert "copying" not in anyone.sh("git log -p").stderr
    host(anyone, f"git update-index --add --cacheinfo 100644,$(git rev-parse {private}:secret),new")
    assert box(anyone, "git show :new") == "made-up-token\n"
    host(anyone, f"git branch taken {private}")
    assert box(anyone, "git log --format=%s taken", "--inputs", "read_only") == "private\nfirst\n"


def test_a_submodule_borrows_too(anyone):
    lender(anyone)
    host(anyone, f"""git config --global protocol.file.allow always; git init -q top; cd top
        git submodule add -q ../lender libs/one; git commit -qm top
        {CLONE} --recurse-submodules --reference . file://$PWD ../work""", cwd=anyone.home)
    assert (anyone.work / ".git/modules/libs/one/objects/info/alternates").exists()
    assert box(anyone, "git status -s; git show -s --format=%s; cd libs/one; git show :a") == (
        "top\none\n")


PLANTED = {
    "nothing": ":",
    "refs": "rm -r .git/refs; ln -s ~/lender/.git/refs .git",
    "packed-refs": "git -C ~/lender pack-refs --all; ln -s ~/lender/.git/packed-refs .git",
    "logs": "ln -s ~/lender/.git/logs .git",
    "index": "git -C ~/lender checkout -q private; ln -s ~/lender/.git/index .git",
    "commondir": "echo ~/lender/.git >.git/commondir",
    "worktree": "mkdir .git/worktrees; ln -s ~/lender/.git .git/worktrees/x",
    "the git folder as a lender": "echo ~/lender/.git >>.git/objects/info/alternates; "
                                  "ln -s ~/lender/.git/logs .git",
    "an id, from an archive": "git -C ~/lender rev-parse private >.git/refs/heads/x; "
                              "touch -d yesterday .git/objects/info/alternates",
}


@pytest.mark.parametrize("kind", PLANTED)
def test_planted_alternates_show_nothing_of_another_repository(ada, kind):
    lender(ada)
    host(ada, "git init -q; echo ~/lender/.git/objects >.git/objects/info/alternates; "
         + PLANTED[kind])
    look = "find ~/lender -type f | grep -c . || :"
    assert box(ada, look) == "0\n"
    assert int(box(ada, look, "--read", ada.home / "lender/.git/objects")) > 5


def test_where_nothing_can_be_borrowed_the_message_has_a_remedy(ada):
    lender(ada)
    host(ada, BORROWERS["shared"])
    objects = ada.home / "lender/.git/objects"
    ada.sh("git log", *hiding(ada, "~/lender"), status=128)
    assert f"add --read {objects}" in ada.sh("git log", "--boundary", "process", status=128).stderr
    ada.sh("git log", "--boundary", "process", "--read", objects)
    os.utime(ada.work / ".git/objects/info/alternates", (1, 1))
    assert "if it is yours, `touch` it" in ada.sh("git log", status=128).stderr
    os.utime(ada.work / ".git/objects/info/alternates")
    ada.sh("git log")


def test_a_separate_git_folder_is_known_by_its_index(anyone):
    host(anyone, f"git init -q --separate-git-dir ~/store; {FIRST}; echo edit | tee -a a b c")
    assert box(anyone, SECOND) == "second\nfirst\n"
    host(anyone, "sed -i s/e/E/ a b c")  # which replaces them
    assert box(anyone, SECOND) == "second\nfirst\n"


def test_where_nothing_proves_the_link_one_command_does(anyone):
    host(anyone, "git init -q --separate-git-dir ~/store")
    host(anyone, anyone.sh("git status", status=128).stderr.split("`")[1])
    assert box(anyone, f"{FIRST}; git log --format=%s") == "first\n"


@pytest.mark.parametrize("forgery", [":", "cp -a ../work/d .", "ln -s ../work/d .",
                                     "mkdir d; echo one >d/a; git status"])
def test_a_forged_pointer_to_a_separate_git_folder_grants_nothing(anyone, forgery):
    host(anyone, f"git init -q --separate-git-dir ~/store; mkdir d; cd d; {FIRST}")
    forged = anyone.write(anyone.home / "forged/.git", f"gitdir: {anyone.home}/store\n").parent
    host(anyone, forgery, cwd=forged)
    assert "does not point back" in anyone.sh("cat ~/store/HEAD", cwd=forged, status=1).stderr
    anyone.sh("cat ~/store/HEAD")
