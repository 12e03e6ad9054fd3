"""What a box is given of the secrets that lie in the workspace."""
import json
import os
import re
import time

import pytest

from conftest import IS_ROOT, need
from desktops import Desktop
from folders import PAUSE, git, repository, resume
from mcp_clients import ByHand
from serving import Server
from test_microvm import vm  # noqa: F401
from test_serve import configured

TOKEN = "ghp_madeUpTokenValue1234567890abcdef"
PASSWORD = "made-up-Pa55word"
KEY = "-----BEGIN PRIVATE KEY-----\nbWFkZS11cA==\n-----END PRIVATE KEY-----\n"
ENV = f"PORT=8080\nAPI_TOKEN={TOKEN}\nDATABASE_URL=postgres://app:{PASSWORD}@db.example.com/app\n"
BROKERED = ["--secret", "TOK@api.example.com"]
PLACEHOLDER = re.compile("motte-placeholder-[0-9a-f]{24}")


def blanked(text):
    return PLACEHOLDER.sub("*", text)


def masked(text):
    return text.replace(TOKEN, "*").replace(PASSWORD, "*")


def holders(folder):
    """The files beneath a folder that hold a real value."""
    paths = (os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)
    return [path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)
            and re.search(f"{TOKEN}|{PASSWORD}".encode(), open(path, "rb").read())]


def save(path, text):
    """As an editor does."""
    draft = path.with_name("draft")
    draft.write_text(text)
    draft.rename(path)


@pytest.mark.parametrize("flags", [
    [], ["--inputs", "read_only"], ["--boundary", "process"], ["--boundary", "gvisor"],
    ["--boundary", "process", "--inputs", "read_only"]], ids=" ".join)
def test_settings_get_placeholders_and_keys_stay_out(user, flags):
    if "gvisor" in flags:
        need("runsc")
    user.write(".env", ENV)
    user.write("deploy/server", KEY)
    done = user.sh("cat .env; ls deploy", *flags)
    assert blanked(done.stdout) == masked(ENV)
    assert [line for line in done.stderr.splitlines() if "kept" in line] == [
        "motte: kept secrets out of the box: placeholders in .env; left out deploy/server; "
        "use --show PATTERN to let the box see a file"]
    assert user.events("inputs")[0]["kept_out"] == 2 and holders(user.state) == []
    done = user.sh("cat .env deploy/*", *flags, "--show", ".env",
                   *user.policy(filesystem={"show": ["deploy/"]}))
    assert done.stdout == ENV + KEY and "kept secrets" not in done.stderr


@pytest.mark.parametrize("boundary", ["container", "process"])
def test_a_grant_above_the_workspace_does_not_show_the_originals(user, boundary):
    files = user.write("../beside", "granted\n"), user.write(".env", ENV), user.write("h", "hid\n")
    run = [f"cat {' '.join(str(path.resolve()) for path in files)}; true", "--boundary", boundary,
           "--read", user.home]
    assert user.sh(*run, "--show", ".env").stdout == f"granted\n{ENV}hid\n"
    seen = user.sh(*run).stdout
    assert seen.startswith("granted\n") and masked(seen) == seen
    assert "hid" not in user.sh(*run, "--show", ".env", "--hide", "h").stdout


def test_behind_a_microvm(user, vm):  # noqa: F811
    user.write(".env", ENV)
    user.write("shown.env", ENV)
    done = user.sh("cat .env shown.env", *vm, "--show", "shown.env")
    assert blanked(done.stdout) == masked(ENV) + ENV


@pytest.mark.parametrize("shown", [[], ["--show", ".env"]])
def test_every_command_that_makes_a_box(user, shown):
    user.write(".env", ENV)
    expected = ENV if shown else masked(ENV)
    done = user.motte("start", "--name", "one", *shown)
    assert ("placeholders in .env" in done.stderr) != bool(shown)
    assert blanked(user.exec("cat .env", name="one").stdout) == expected
    assert blanked(ByHand(user, *shown).sh("cat .env")["stdout"]) == expected
    policy = user.policy(filesystem={"show": shown[1:]})[1]
    template = {"templates": {"base": {"policy": policy, "workspace": str(user.work)}}}
    box = Server(user, *configured(user, template)).create()
    assert (TOKEN in str(box.run(f"cat {user.work}/.env"))) == bool(shown)
    Desktop(user, "--inputs", "copy_in", *shown)
    assert blanked(user.exec("cat .env").stdout) == expected


def test_each_kind_of_file(user):
    settings = {
        "app/.env.local": f"\ufeffexport A_SECRET='{PASSWORD}' # mine\r\n# OLD_KEY={TOKEN}\r\n",
        ".npmrc": f"save-exact=true\n//npm.example.com/:_authToken={PASSWORD}\n",
        ".netrc": f"machine a.example.com login ada password {PASSWORD}\n",
        ".pypirc": f"[own]\nusername = ada\npassword = {PASSWORD}\n",
        "prod.env": f"HOOK=https://a.example.com/x?token={PASSWORD}&page=2\n"}
    left_out = {
        "id_ed25519": KEY, "tls/site.pem": KEY, "store.p12": "binary", ".git-credentials": TOKEN,
        "project-12.json": json.dumps({"type": "service_account", "private_key": KEY}),
        ".aws/credentials": f"[default]\naws_secret_access_key = {PASSWORD}\n",
        ".env.windows": ENV.encode("utf-16")}
    plain = {"tls/chain.pem": KEY.replace("PRIVATE KEY", "CERTIFICATE"), ".env.plain": "PORT=1\n",
             "node_modules/tls/test.key": KEY, "package.json": json.dumps({"name": "x" * 40})}
    for name, content in {**settings, **left_out, **plain}.items():
        user.write(name, content)
    seen = json.loads(user.python("""if True:
        import json, pathlib
        files = (path for path in pathlib.Path().rglob("*") if path.is_file())
        print(json.dumps({str(path): path.read_bytes().decode() for path in files}))""").stdout)
    assert {name: blanked(text) for name, text in seen.items()} == {
        **{name: masked(text) for name, text in settings.items()}, **plain}


@pytest.mark.parametrize("index", ["--index-version=2", "--index-version=4", "--split-index",
                                   "sha256"])
def test_a_file_enters_unchanged_for_as_long_as_git_tracks_it(user, index):
    if index == "sha256":
        user.env["GIT_DEFAULT_HASH"] = "sha256"
    repository(user, {".env.example": ENV, "tests/key.pem": KEY, "tests/keys.env": ENV})
    if index != "sha256":
        git(user, "update-index", index)
    user.write(".env", ENV)
    look = "cat .env .env.example tests/key.pem tests/keys.env"
    assert blanked(user.sh(look).stdout) == masked(ENV) + ENV + KEY + ENV
    git(user, "add", ".env")
    assert user.sh(look).stdout == ENV + ENV + KEY + ENV
    git(user, "rm", "--cached", ".env", "tests/key.pem")
    assert blanked(user.sh(look, status=1).stdout) == masked(ENV) + ENV + ENV


def test_git_is_not_started_to_learn_what_it_tracks(user):
    repository(user, {".env.example": ENV})
    user.write(".env", ENV)
    user.sh("true")
    done = user.host(need("strace"), "-e", "trace=%process", "-f", user.program, "run", "true")
    assert "placeholders in .env;" in done.stderr and "ls-files" not in done.stderr


def test_runs_with_different_policies_share_no_values(user):
    user.write(".env", ENV)
    shown = user.start(f"{PAUSE}; cat .env", "--show", ".env")
    hidden = user.start(f"{PAUSE}; cat .env; grep -rs -e {TOKEN[4:20]} . /tmp ~; true")
    assert user.sh("cat .env", "--show", ".env").stdout == ENV == resume(shown)
    assert blanked(resume(hidden)) == masked(ENV) == blanked(user.sh("cat .env").stdout)


def test_the_input_hash_and_the_review_show_only_placeholders(user):
    hashes = set()
    for text in ENV.replace(PASSWORD, "another"), ENV:
        user.write(".env", text)
        user.sh("echo MORE=1 >> .env; cp .env copy")
        hashes.add(user.events("inputs")[0]["hash"])
    assert len(hashes) == 1
    assert "API_TOKEN=motte-placeholder" in user.motte("diff", "last").stdout
    user.motte("report", "last", "-o", user.state / "report.html")
    assert blanked(user.sh("cat .env", "--from", "last").stdout) == masked(ENV) + "MORE=1\n"
    assert holders(user.state) == []


def test_credentials_in_gits_config(user):
    library = user.home / "library"
    repository(user, at=library)
    repository(user)
    git(user, "submodule", "add", library, "lib")
    git(user, "commit", "-m", "second")
    git(user, "remote", "add", "origin", f"https://ada:{PASSWORD}@git.example.com/a.git")
    git(user, "remote", "add", "named", "https://ada@git.example.com/a.git")
    git(user, "config", "http.https://git.example.com/.extraheader", f"Authorization: {TOKEN}")
    git(user, "config", f"url.https://{TOKEN}@git.example.com/.insteadOf", "work:")
    git(user, "-C", "lib", "remote", "set-url", "origin", f"https://{TOKEN}@git.example.com/l.git")
    git(user, "worktree", "add", "../other")
    look = "git remote get-url origin; git remote get-url named; git config -l; git status -s"
    for place in user.work, user.home / "other":
        seen = user.sh(f"{look}; git -C lib config -l", cwd=place).stdout
        assert seen.startswith("https://git.example.com/a.git\nhttps://ada@git.example.com/a.git\n")
        assert masked(seen) == seen
    assert holders(user.state) == []
    assert PASSWORD in user.sh(look, "--show", ".git/config").stdout


def test_a_brokered_value_becomes_its_working_placeholder(user):
    repository(user)
    git(user, "remote", "add", "origin", f"https://x:{PASSWORD}@api.example.com/a.git")
    user.write(".env", f"ANY={PASSWORD}\nHEADER='Bearer {PASSWORD}'\n# was {PASSWORD} once\n")
    own, seen = user.sh("echo $TOK; cat .env; git remote get-url origin", *BROKERED,
                        env={"TOK": PASSWORD}).stdout.split("\n", 1)
    assert seen == ((user.work / ".env").read_text()
                    + git(user, "remote", "get-url", "origin") + "\n").replace(PASSWORD, own)


@pytest.mark.parametrize("inputs", ["copy_in", "read_only", "live", "direct"])
@pytest.mark.parametrize("offset", [0, (128 << 10) - 9, 1 << 30])
def test_a_copy_of_a_brokered_value_stops_the_run(user, inputs, offset):
    if offset > 1 << 20 and inputs == "copy_in":
        offset = 1 << 24
    repository(user, {"notes/a.txt": "one\n"})
    flags = dict(env={"TOK": TOKEN})
    user.sh("true", *BROKERED, "--inputs", inputs, **flags)
    with open(user.work / "notes/a.txt", "r+") as file:
        file.seek(offset)
        file.write(TOKEN)
    for more in [], ["--show", "a.txt"]:
        done = user.sh("echo ran", *BROKERED, "--inputs", inputs, *more, status=125, **flags)
        assert "'TOK' is in notes/a.txt" in done.stderr and done.stdout == ""
    assert holders(user.state) == []
    user.sh("true", *BROKERED, "--inputs", inputs, "--hide", "notes", **flags,
            status=125 if inputs == "direct" else 0)


def test_a_tools_secret_and_an_earlier_runs_changes_are_searched_too(user):
    user.sh('echo "$COPY" > made', "--env", "COPY", env={"COPY": TOKEN})
    done = user.sh("true", *BROKERED, "--from", "last", env={"TOK": TOKEN}, status=125)
    assert "is in made as run" in done.stderr
    user.sh("true", *BROKERED, "--from", "last", env={"TOK": PASSWORD})
    tool = user.policy(tools={"id": {"sandbox": {
        "network": {"allow": ["api.example.com"]},
        "credentials": {"secrets": {"own": {"from": "env:TOK", "hosts": ["api.example.com"]}}}}}})
    user.sh("true", *tool, env={"TOK": TOKEN})
    user.write("notes", TOKEN)
    assert "'own' is in notes" in user.sh("true", *tool, env={"TOK": TOKEN}, status=125).stderr


def test_an_ordinary_word_is_not_looked_for(user):
    user.write("README", "It needs postgres.\n")
    user.write(".env", "DB_USER=postgres\nDB_PASSWORD=postgres\n")
    done = user.sh("echo DB_PASSWORD=$TOK; cat .env", *BROKERED, env={"TOK": "postgres"})
    own, *seen = done.stdout.splitlines()
    assert seen == ["DB_USER=postgres", own] and "not scanned for it" in done.stderr


def test_only_what_changed_is_searched_again(user):
    def opened(value):
        done = user.host(need("strace"), "-e", "trace=openat2", user.program, "run", "--inputs",
                         "read_only", *BROKERED, "true", env={"TOK": value}, status=None)
        return done.returncode, set(re.findall(r'"(file-\w+)', done.stderr))

    user.write("file-a.txt", "one")
    user.write("file-b.txt", f"another-{TOKEN[::-1]}")
    time.sleep(0.1)  # a file that has only just changed is not remembered
    assert opened(TOKEN) == (0, {"file-a", "file-b"})
    assert opened(TOKEN) == (0, set())
    user.write("file-a.txt", "two")
    assert opened(TOKEN) == (0, {"file-a"})
    assert opened(TOKEN[::-1])[0] == 125
    # Nothing is stored that would let a short value be guessed.
    user.motte("gc")
    opened(PASSWORD)
    assert list(user.state.glob("workspaces/*/checked/*")) == []


def test_a_folder_that_the_box_writes_directly_cannot_keep_a_file_out(user):
    user.write("out/.env", ENV)
    for flags, advice in (["--inputs", "direct"], "copy_in"), (["--write", "out"], "`write` grant"):
        error = user.sh("true", *flags, status=125).stderr
        assert "secrets in out/.env" in error and advice in error and "--show" in error
        error = user.sh("true", *flags, "--hide", ".env", status=125).stderr
        assert "out/.env cannot be kept hidden" in error or "cannot hide '.env'" in error
        assert "copy_in" in error
        assert user.sh("cat out/.env", *flags, "--show", ".env").stdout == ENV
    assert user.sh("ls -A", "--write", "out", "--hide", "out").stdout == ""
    done = user.sh("ls -A out", "--read", "out")
    assert done.stdout == "" and "left out out/.env" in done.stderr


@pytest.mark.parametrize("boundary", ["container", "process", "gvisor"])
def test_what_is_hidden_beneath_a_read_grant_stays_hidden_when_it_is_saved(user, boundary):
    if boundary == "gvisor":
        need("runsc")
    names = "one.txt", "deep/er/two.txt", "side/three.txt"
    files = [user.write(user.home / "shared" / name, "old\n") for name in (*names, "open.txt")]
    flags = ["--boundary", boundary, "--read", user.home / "shared"]
    script = f"{PAUSE}; cat {' '.join(map(str, files))}; true"
    hiding = user.start(script, *flags, *(f"--hide={path}" for path in files[:3]))
    control = user.start(script, *flags)
    for path in files[:3]:
        save(path, "new\n")
    assert resume(hiding) == "old\n" and resume(control) == "new\n" * 3 + "old\n"


def test_a_file_cannot_be_hidden_in_a_folder_with_a_mount_beneath_it(user):
    hidden = user.write(user.home / "shared/secret", "made up")
    user.write(user.home / "shared/folder/secret", "made up")
    (user.home / "shared/a disk").mkdir()
    own, drop = ([], []) if IS_ROOT else (["-c", "--keep-caps"],
                                          ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"])

    def run(pattern, status):
        return user.host("unshare", "-m", *own, "sh", "-ec",
                         'mount -t tmpfs x ../shared/a*; exec "$@"', "sh", *drop,
                         user.program, "run", "--read", hidden.parent, "--hide", pattern,
                         "ls", hidden.parent / "folder", status=status)

    assert "shared/a disk is mounted inside" in run(hidden, 125).stderr
    assert run(hidden.parent / "folder", 0).stdout == ""
    assert run(hidden.parent / "folder/secret", 0).stdout == ""
