"""The files by which a client knows of a kept login, and the tokens that 0.1.0 left in them."""
import json
import signal

import pytest

from conftest import need
from subscriptions import ACCESS, OLD_FILES, REAL, REFRESH, Claude, Codex, Gemini, holders, old_home
from test_tokens import flags, kept, log_in, provider, start  # noqa: F401

FILE = ".claude/.credentials.json"
TEMPLATE = {"auth": {"token": "{{access_token}}", "ends": "{{expires_ms}}", "old": "{{none}}"},
            "who": "{{id_token email}}", "scopes": ["{{reply scope}}"], "mode": "login"}
FILES = {".app/auth.json": json.dumps(TEMPLATE)}


def move(user, name):
    user.work = user.write(f"../{name}/file").parent.resolve()


def stored_tokens(user, name="claude"):
    return json.loads((user.state / "logins" / name).read_text())["tokens"]


@pytest.fixture
def app(user, internet, provider):  # noqa: F811
    """The flags for a box with a kept home, whose login was made in another workspace."""
    box = start(user, internet, keep=True)
    log_in(box)
    box.end()
    move(user, "other")
    return [*flags(user, internet, keep=True, files=FILES),
            *user.policy(filesystem={"home": "app"})]


def test_a_template_is_filled_and_emptied_around_what_the_client_has(user, app):
    show = "test -O ~/.app -a -O ~/.app/auth.json; stat -c %a ~/.app/auth.json >&2; cat ~/.app/*"
    done = user.sh(f"set -e; {show}", *app)
    first = json.loads(done.stdout)
    assert (first["who"], first["scopes"], first["mode"]) == ("me@example.com", ["a", "b"], "login")
    assert first["auth"]["ends"] > 0 and done.stderr == "600\n"
    assert user.sh(f"curl -s https://api.example.com/me -H 'Authorization: Bearer "
                   f"{first['auth']['token']}'", *app).stdout == "me"

    user.sh("cat >~/.app/auth.json", *app, input=json.dumps(
        {"auth": {"plan": "max", "old": 1}, "who": "they", "mode": "key", "theme": "dark"}))
    assert json.loads(user.sh(show, *app).stdout) == {
        **first, "auth": {**first["auth"], "plan": "max"}, "mode": "key", "theme": "dark"}
    move(user, "third")
    assert json.loads(user.sh(show, *app).stdout) == first
    user.motte("logins", "forget", "example")
    user.sh("test ! -e ~/.app/auth.json", *app)
    move(user, "other")
    assert json.loads(user.sh(show, *app).stdout) == {"theme": "dark"}


@pytest.mark.parametrize("spoil, is_told", [
    ("ln -sf {outside}/auth.json ~/.app/auth.json", True),
    ("rm ~/.app/auth.json; mkfifo ~/.app/auth.json", True),
    ("rm -r ~/.app; ln -s {outside} ~/.app", False), ("echo '// mine' >~/.app/auth.json", False)])
def test_a_spoiled_file_stops_no_run_and_no_link_is_followed(user, app, spoil, is_told):
    outside = user.write(user.top / "outside/auth.json", '{"private": 1}')
    user.sh(spoil.format(outside=outside.parent), *app)
    done = user.sh("cat ~/.app/auth.json", *app, status=None)
    assert ("placeholder" in done.stdout, "may not know" in done.stderr) == (is_told, not is_told)
    assert outside.read_text() == '{"private": 1}' and "private" not in done.stdout


@pytest.mark.parametrize("files, why", [
    ({"../a.json": "{}"}, "not a plain path"), ({"/a.json": "{}"}, "not a plain path"),
    ({"a.json": "[]"}, "a JSON object"),
    ({"a.json": '{"a": "{{acess_token}}"}'}, "unknown substitution")])
def test_a_template_that_cannot_be_meant_is_refused(user, internet, files, why):
    assert why in user.motte("check", flags(user, internet, files=files)[1], status=125).stderr


@pytest.mark.ordinary
def test_tokens_move_out_of_an_old_home_with_their_copies(user):
    home = old_home(user, "claude")
    user.write(home / ".claude.json", json.dumps({
        "primaryApiKey": Claude.KEY, "numStartups": 3,
        "customApiKeyResponses": {"approved": [Claude.KEY[-20:]]}}))
    user.write(home / ".claude/backups/.claude.json.backup.1",
               json.dumps({"primaryApiKey": f"{REAL}-earlier-key"}), 0o400)
    chat = user.write(home / ".claude/projects/chat.jsonl", "a" * ((1 << 20) - 5) + ACCESS + "\n")
    outside = user.write(user.top / "outside", ACCESS)
    (home / "link").symlink_to(outside)

    done = user.sh(f"cat ~/{FILE}; ! grep -r 'made-up-rea[l]' ~", "-p", "claude")
    assert "moved the login 'claude' " in done.stderr and "'claude-key'" in done.stderr
    held = json.loads(done.stdout)["claudeAiOauth"]
    assert held == {**OLD_FILES["claude"][FILE]["claudeAiOauth"],
                    "accessToken": held["accessToken"], "refreshToken": held["refreshToken"]}
    assert stored_tokens(user) == {"access_token": ACCESS, "refresh_token": REFRESH}
    assert stored_tokens(user, "claude-key") == {"raw_key": Claude.KEY}
    assert holders(home) == [] and outside.read_text() == ACCESS
    assert chat.read_text().endswith("a" + "*" * len(ACCESS) + "\n")
    assert user.sh("grep -q numStartups ~/.claude.json", "-p", "claude").stderr == ""


@pytest.mark.ordinary
def test_an_old_home_replaces_no_kept_login(user):
    old_home(user, "claude")
    user.sh("true", "-p", "claude")
    move(user, "other")
    file = old_home(user, "claude") / FILE
    file.write_text(file.read_text().replace("-1", "-other"))
    said = user.sh("true", "-q", "-p", "claude").stderr
    [aside] = {row["name"] for row in kept(user)} - {"claude"}
    assert f"saved it as '{aside}'" in said and REAL not in file.read_text()
    assert (stored_tokens(user)["access_token"], stored_tokens(user, aside)["access_token"]) == (
        ACCESS, f"{REAL}-access-other")


@pytest.mark.ordinary
def test_an_old_console_login_stays_one(user):
    file = ".config/anthropic/credentials/default.json"
    user.write(old_home(user, "claude") / file, json.dumps(
        {"access_token": ACCESS, "refresh_token": REFRESH, "expires_at": 1700000000}))
    next(user.state.rglob(".credentials.json")).unlink()
    user.sh("true", "-p", "claude")
    move(user, "other")
    held = json.loads(user.sh(f"cat ~/{file}; test ! -e ~/{FILE}", "-p", "claude").stdout)
    assert held["expires_at"] == 1700000000 and holders(user.top) == [user.state / "logins/claude"]


@pytest.mark.parametrize("with_preset", [True, False])
def test_tokens_that_a_box_plants_are_not_kept(user, with_preset):
    first = ["-p", "claude"] if with_preset else user.policy(filesystem={"home": "claude"})
    for _ in range(2):
        user.sh(f"mkdir -p ~/.claude; cat >~/{FILE}", *first,
                input=json.dumps(OLD_FILES["claude"][FILE]))
        assert "they are not kept" in user.sh(f"test ! -e ~/{FILE}", "-p", "claude").stderr
        assert kept(user) == []
        user.motte("homes", "reset", "claude")


@pytest.mark.ordinary
def test_an_old_home_that_cannot_be_cleared_is_not_used(user):
    file = old_home(user, "claude") / FILE
    whole = file.read_text()
    file.write_text(whole[:-1])
    assert "motte homes reset claude" in user.sh("true", "-p", "claude", status=125).stderr
    file.write_text(whole)
    assert "moved the login" in user.sh("true", "-p", "claude").stderr


@pytest.mark.ordinary
@pytest.mark.parametrize("call, count", [("pwrite64", 1), ("pwrite64", 2), ("pwrite64", 3),
                                         ("fdatasync", 1)])
def test_a_move_that_is_killed_is_finished_by_the_next_run(user, call, count):
    home = old_home(user, "claude")
    user.write(home / "notes", REFRESH)
    user.host(need("strace"), "-o", "/dev/null", f"-einject={call}:signal=KILL:when={count}",
              user.program, "run", "-p", "claude", "--", "true", status=-signal.SIGKILL)
    assert holders(home)
    user.sh(f"grep -q placeholder ~/{FILE}", "-p", "claude")
    assert holders(home) == [] and [row["name"] for row in kept(user)] == ["claude"]
    assert stored_tokens(user) == {"access_token": ACCESS, "refresh_token": REFRESH}


@pytest.mark.parametrize("agent, mock, others", [
    ("claude", Claude, ["api.anthropic.com/api/oauth/token", "platform.claude.com/v1/oauth/other"]),
    ("codex", Codex, ["auth.openai.com/api/accounts/oauth/token", "chatgpt.com/api/auth/session"]),
    ("gemini", Gemini, ["www.googleapis.com/oauth2/v4/token", "oauth2.googleapis.com/v1/token"])])
def test_a_code_is_spent_only_at_a_token_url(user, internet, agent, mock, others):
    site = mock(internet).site
    urls = [*others, mock.HOSTS[0] + mock.TOKEN_PATH]
    done = user.sh("; ".join(f"curl -s -d grant_type=code https://{url}" for url in urls),
                   "-p", agent, *user.policy(network={"ca": [internet.ca]}))
    assert [seen.headers["Host"] + seen.path for seen in site.requests] == urls[-1:]
    assert "placeholder" in done.stdout and REAL not in done.stdout


def test_a_key_brings_no_second_account(user, internet):
    Claude(internet)
    post = "curl -s -H X-Api-Key:$ANTHROPIC_API_KEY -d grant_type=code https://api.anthropic.com"
    for env, names in [({"ANTHROPIC_API_KEY": "made-up-key"}, []), ({}, ["claude"])]:
        user.sh(post + Claude.TOKEN_PATH, "-p", "claude",
                *user.policy(network={"ca": [internet.ca]}, approvals={"command": ["false"]}),
                env=env)
        assert [row["name"] for row in kept(user)] == names


@pytest.mark.ordinary
def test_codex_cannot_exchange_its_token_for_a_key(user, internet):
    site = Codex(internet).site
    old_home(user, "codex")
    post = "curl -s https://auth.openai.com/oauth/token -d"
    user.sh(f"""token() {{ sed -n "s/.*\\"$1\\": \\"\\(.*\\)\\".*/\\1/p" ~/.codex/auth.json; }}
        {post} "grant_type=exchange&requested_token=key&subject_token=$(token id_token)"
        {post} "grant_type=refresh_token&refresh_token=$(token refresh_token)" """,
            "-p", "codex", *user.policy(network={"ca": [internet.ca]}))
    assert [seen.body.decode() for seen in site.requests] == [
        f"grant_type=refresh_token&refresh_token={REFRESH}"]


def test_what_tells_of_secrets_tells_of_logins(user, internet):
    mine = flags(user, internet, keep=True)
    explained = " ".join(user.motte("explain", *mine).stdout.split())
    assert "Uses the login 'example' (kept)" in explained
    user.sh("true", *mine)
    assert "kept login example for api.example.com" in user.motte("log", "last").stdout
    shared = flags(user, internet, hosts=["*.github.io"],
                   network={"allow": ["auth.example.com", "*.github.io"]})
    assert "could get the login 'example'" in user.motte("check", shared[1]).stderr
    assert "credentials.logins" in user.motte("check", mine[1], user.policy(boundary="vm")[1],
                                              status=125).stderr
