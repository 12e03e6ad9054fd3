"""How a box's changes come back to files whose secrets it never had."""
import pytest

from folders import git, repository, sensitive
from test_workspace_secrets import (BROKERED, ENV, KEY, PASSWORD, PLACEHOLDER, TOKEN, blanked,
                                    holders, masked, save)

ROTATED = "made-up-Rotated9"


@pytest.fixture
def env(user):
    repository(user, {".gitignore": ".env\n"})
    return user.write(".env", ENV, 0o600)


@pytest.mark.parametrize("script", [
    "sed -i s/8080/9090/ .env",
    "echo MORE=1 >> .env",
    "sort -r .env > new; mv new .env",
    "sed -i 's/^API_TOKEN=.*/API_TOKEN=its-own/' .env",
    "sed -i /^API_TOKEN/d .env",
    "sed -i 's/^DATABASE/# &/' .env",
    r"""sed -i 's/^\(.*\)=\(.*\)/export \1="\2"/' .env""",
    "sed -i 's,postgres:,postgresql+asyncpg:,; s,/app$,/test?ssl=1,' .env",
    r"sed -i 's/$/\r/' .env"])
@pytest.mark.parametrize("password", [PASSWORD, ROTATED])
def test_an_edit_lands_as_if_it_were_made_on_the_real_file(user, env, script, password):
    user.sh(script, *BROKERED, env={"TOK": TOKEN})
    mine = ENV.replace(PASSWORD, password)
    env.write_text(mine)
    user.write("../model/.env", mine)
    user.host("sh", "-c", script, cwd=user.home / "model")
    done = user.motte("apply", "last")
    assert env.read_bytes() == (user.home / "model/.env").read_bytes()
    assert env.stat().st_mode & 0o777 == 0o600
    assert (("your secret (`motte undo` restores it) under API_TOKEN" in done.stderr)
            == ("API_TOKEN" in script))
    user.motte("undo")
    assert env.read_text() == mine
    seen = user.motte("diff", "last").stdout
    assert "a/.env" in seen and masked(seen) == seen and ROTATED not in seen


def test_it_merges_with_your_own_edits(user, env):
    env.write_text(f"{ENV}\nA=1\n")
    user.sh("sed -i s/8080/9090/ .env")
    mine = env.read_text().replace(PASSWORD, ROTATED) + "NEW_SECRET=made-up\n"
    save(env, mine)
    user.motte("apply", "last")
    assert env.read_text() == mine.replace("8080", "9090")
    user.motte("undo")
    env.write_text(mine.replace("8080", "1"))
    assert "same lines" in user.motte("apply", "last", status=125).stderr
    user.motte("apply", "last", "--merge")
    assert "<<<<<<<" in env.read_text() and not PLACEHOLDER.search(env.read_text())
    user.motte("undo")
    user.motte("apply", "last", "--force")
    assert env.read_text() == f"{ENV}\nA=1\n".replace("8080", "9090").replace(PASSWORD, ROTATED)


@pytest.mark.parametrize("script", [
    "sed -i s/^API_TOKEN/PUBLIC_NAME/ .env",
    "sed -i s/db.example.com/other.example.com/ .env",
    "sed -i 's,^DATABASE_URL=,&https://other.example.com/?,' .env",
    "sed -i 's,^API_TOKEN=,&https://other.example.com/,' .env",
    "cp .env.other .env",
    "ln -sf .env.other .env"])
def test_a_placeholder_that_was_moved_never_replaces_a_value(user, env, script):
    user.write(".env.other", ENV)
    user.sh(script)
    for flags in [], ["--force"]:
        error = user.motte("apply", "last", ".env", *flags, status=125).stderr
        assert "would lose a secret" in error and "--force" not in error
    user.motte("apply", "last", ".env", "--merge")
    assert env.read_text() == ENV and not env.is_symlink()
    assert all(path.is_symlink() or masked(path.read_text()) == path.read_text()
               for path in user.work.glob(".env.box-*"))


def test_a_copy_of_a_placeholder_stays_one(user, env):
    user.sh("cp .env notes.txt; cp .env .env.copy; . ./.env; echo SHOWN=$API_TOKEN >> .env")
    said = user.motte("apply", "last").stderr
    assert "now a placeholder under SHOWN" in said and "new .env.copy contains place" in said
    assert blanked(env.read_text()) == ENV + "SHOWN=*\n" and holders(user.work) == [str(env)]


def test_a_placeholder_does_not_replace_a_value_that_the_box_saw(user, env):
    user.sh('sed -i "s/^API_TOKEN=.*/API_TOKEN=$TOK/" .env', "--show", ".env", *BROKERED,
            env={"TOK": ROTATED})
    user.motte("apply", "last", ".env", "--force", status=125)
    assert env.read_text() == ENV


def test_a_value_keeps_the_quotes_that_it_needs(user, env):
    text = f'A_PASSWORD="a b#c"\nPRIVATE_KEY="{KEY}"\n'
    env.write_text(text)
    user.sh("""tr -d '"' < .env > new; echo B=1 >> new; mv new .env""", "--apply")
    assert env.read_text() == text + "B=1\n"


def test_a_numeric_placeholder_comes_back_too(user, env):
    env.write_text("PIN=480913\n")
    policy = user.policy(network={"allow": ["a.example.com"]}, credentials={"secrets": {
        "pin": {"from": "env:PIN", "hosts": ["a.example.com"], "field": "pin"}}})
    done = user.sh("grep -x PIN=$PIN .env && echo B=1 >> .env", "--apply", *policy,
                   env={"PIN": "480913"})
    assert "480913" not in done.stdout and env.read_text() == "PIN=480913\nB=1\n"


def test_runs_that_go_on_from_each_other(user, env):
    user.sh("echo A=1 >> .env")
    first = user.runs()[0]["id"]
    user.sh("echo B=2 >> .env", "--from", "last")
    user.motte("apply", first)
    user.motte("apply", "last")
    assert env.read_text() == ENV + "A=1\nB=2\n"


@pytest.mark.parametrize("script", ["rm -r app", "mv app moved"])
def test_a_deletion_leaves_your_secrets(user, script):
    files = {user.write("app/.env", ENV): ENV, user.write("app/id_rsa", KEY): KEY}
    user.write("app/main.py", "print()")
    user.sh(script)
    assert "your app/.env was kept" in user.motte("apply", "last").stderr
    assert {path: path.read_text() for path in (user.work / "app").iterdir()} == files
    user.motte("undo")
    user.motte("apply", "last", "--force")
    assert {path: path.read_text() for path in (user.work / "app").iterdir()} == files


def test_a_file_that_was_left_out_is_overwritten_only_by_force(user):
    key = user.write("id_rsa", KEY)
    user.sh("echo new > id_rsa")
    assert "was kept out of the box" in user.motte("apply", "last", status=125).stderr
    user.motte("apply", "last", "--merge")
    assert key.read_text() == KEY
    user.motte("undo")
    assert "now been overwritten" in user.motte("apply", "last", "--force", "-q").stderr
    assert key.read_text() == "new\n"
    user.motte("undo")
    assert key.read_text() == KEY


def test_gits_config_keeps_its_credentials_for_their_own_hosts(user):
    repository(user)
    url = f"https://ada:{PASSWORD}@git.example.com/a.git"
    git(user, "remote", "add", "origin", url)
    git(user, "config", "http.https://git.example.com/.extraheader", f"Authorization: {TOKEN}")
    user.sh("git remote add second $(git remote get-url origin); git config pull.rebase true")
    git(user, "remote", "set-url", "origin", url.replace(PASSWORD, ROTATED))
    user.motte("apply", "last", "--sensitive")
    assert git(user, "config", "--get-regexp", "url|header|rebase").splitlines() == [
        f"remote.origin.url {url.replace(PASSWORD, ROTATED)}",
        f"http.https://git.example.com/.extraheader Authorization: {TOKEN}",
        "remote.second.url https://git.example.com/a.git", "pull.rebase true"]
    user.sh("git remote set-url origin https://other.example.com/a.git")
    assert "removed your secret" in user.motte("apply", "last", "--sensitive").stderr
    assert git(user, "remote", "get-url", "origin") == "https://other.example.com/a.git"


def test_git_in_the_box_ignores_a_masked_file_whatever_the_rules_say(user, env):
    user.sh("echo build > .gitignore; echo new > new; git add -A; git commit -qm more", "--apply")
    assert git(user, "ls-files").split() == [".gitignore", "new"] and env.read_text() == ENV


@pytest.mark.parametrize("flags", [(), ("--branch", "work")])
def test_a_commit_of_a_masked_file_does_not_land(user, env, flags):
    user.sh("echo new > new; git add -f .env new; git commit -qm more")
    assert "a commit adds .env" in user.motte("apply", "last", "--sensitive", *flags,
                                              status=125).stderr
    user.sh("git rm -q --cached .env; git commit -q --amend --no-edit", "--from", "last")
    user.motte("apply", "last", *flags)
    assert git(user, "log", "--all", "--format=%s", "--", "new", ".env") == "more"
    assert env.read_text() == ENV and not git(user, "log", "--all", "--", ".env")


@pytest.mark.parametrize("script, why", [
    ("grep TOKEN .env > .env.local; sed -i /TOKEN/d .env", "of API_TOKEN to .env.local"),
    ("echo API_TOKEN=change-me > .env", "all of your secrets")])
def test_a_file_that_is_split_or_written_anew_waits(user, env, script, why):
    assert why in user.sh(script, "--apply", status=125).stderr and env.read_text() == ENV
    user.motte("apply", "last", "--force", status=125 if "local" in script else 0)


@pytest.mark.parametrize("edit", ["true", "seq 500000 >> .env", "ln -sf other .env"])
def test_cp_does_not_put_placeholders_over_your_values(user, env, edit):
    user.motte("start", "--name", "box")
    user.motte("exec", "box", "--", "sh", "-c", f"echo A=1 | tee -a .env > other; {edit}")
    assert "your ./.env was not replaced" in user.motte("cp", "box:.", ".", status=125).stderr
    assert env.read_text() == ENV and (user.work / "other").exists()
    user.motte("cp", "box:.env", "../copy.env")
    user.motte("stop", "box")


def test_what_ordinary_use_of_git_leaves_behind_stays_out(user):
    repository(user)
    user.write(".env", ENV)
    user.write("a.tfvars", f'db = {{ password = "{PASSWORD}" }}\n')
    git(user, "add", "-N", ".")
    git(user, "update-ref", "-m", f"pull https://ada:{PASSWORD}@git.example.com/a", "HEAD",
        git(user, "commit-tree", "-m", "pulled", "HEAD^{tree}"))
    search = f"grep -rl {PASSWORD} . | sort"
    assert user.sh(search).stdout == ""
    assert user.sh(search, "--show", "*").stdout.split() == [
        "./.env", "./.git/logs/HEAD", "./.git/logs/refs/heads/main", "./a.tfvars"]


def test_a_box_cannot_have_git_track_a_masked_file_unnoticed(user, env):
    user.sh("git add -f .env")
    assert sensitive(user)
    user.motte("apply", "last", status=None)
    assert blanked(user.sh("cat .env").stdout) == masked(ENV)
    user.motte("apply", user.runs()[1]["id"], "--sensitive")
    assert env.read_text() == ENV and PASSWORD not in git(user, "show", ":.env")


def test_a_branch_gets_no_masked_file(user, env):
    user.sh("echo A=1 >> .env; echo new > new")
    user.motte("apply", "last", "--branch", "work")
    assert git(user, "ls-tree", "--name-only", "work").split() == [".gitignore", "new"]
    user.motte("apply", "last", ".env")
    assert env.read_text() == ENV + "A=1\n"
