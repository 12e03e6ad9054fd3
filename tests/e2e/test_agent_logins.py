"""The real agents log in on a full screen, and no real token gets into a box."""
import contextlib
import json
import os
import re
import shlex
import shutil
import time
from pathlib import Path

import pytest

from conftest import need, need_node_20, wait_for
import aws_servers
import models
from subscriptions import REAL, Claude, Codex, Gemini, holders, old_home
from test_agents import AGENTS, KEY, RUNS

PATH = {"PATH": f"{AGENTS}:/usr/bin:/bin"}
FORUM, GATEWAY = "forum.example.com", "gateway.example.com"
PLACEHOLDER = "motte-placeholder"
READY = {"claude": "for shortcuts|shift.tab", "codex": "Ask Codex", "gemini": "Type your message"}


class Screen:
    """A command on a terminal of tmux."""

    def __init__(self, user, argv):
        self.user = user
        self.socket = user.top / f"tmux{len(list(user.top.glob('tmux*')))}"
        self.tmux("new-session", "-d", "-x", "200", "-y", "50",
                  shlex.join(map(str, argv)) + "; echo motte has ended; read line")

    def tmux(self, *words):
        return self.user.host(need("tmux"), "-S", self.socket, "-f", "/dev/null", *words,
                              env=PATH).stdout

    def wait(self, pattern):
        deadline = time.monotonic() + 60
        while not (found := re.search(pattern, text := self.tmux("capture-pane", "-pJ"))):
            assert time.monotonic() < deadline, f"no {pattern!r} in\n{text}"
            time.sleep(0.1)
        return found

    def press(self, prompt, *keys):
        """A program may draw a question before it listens, and takes fast keys for a paste."""
        self.wait(prompt)
        for key in keys:
            time.sleep(0.5)
            self.tmux("send-keys", key)

    def memory(self):
        """Which of REAL and a placeholder the processes of the box have in memory."""
        found, pending = set(), [self.tmux("display", "-p", "#{pane_pid}").strip()]
        while pending:
            process = Path("/proc", pending.pop())
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                for children in process.glob("task/*/children"):
                    pending += children.read_text().split()
                # Process 1 is motte's own, and lets nobody look into it.
                if re.search(r"NSpid:\t\d+\t(?!1\n)", (process / "status").read_text()):
                    found |= search_memory(process)
        return found


def search_memory(process):
    """Reads only the pages that were ever touched, since a runtime reserves gigabytes."""
    found, page = set(), os.sysconf("SC_PAGE_SIZE")
    regions = re.findall(r"^(\w+)-(\w+) rw", (process / "maps").read_text(), re.MULTILINE)
    with open(process / "mem", "rb", 0) as memory, open(process / "pagemap", "rb", 0) as pages:
        for start, end in ((int(start, 16), int(end, 16)) for start, end in regions):
            flags = os.pread(pages.fileno(), (end - start) // page * 8, start // page * 8)[7::8]
            for run in re.finditer(rb"[\x40-\xff]+", flags):
                with contextlib.suppress(OSError):
                    block = os.pread(memory.fileno(), len(run[0]) * page,
                                     start + run.start() * page)
                    narrow = block.replace(b"\0", b"")  # so that UTF-16 is found too
                    found |= {word for word in (REAL, PLACEHOLDER) if word.encode() in narrow}
    return found


@pytest.fixture
def screen(user):
    yield lambda *argv: Screen(user, argv)
    for socket in user.top.glob("tmux*"):
        user.host("tmux", "-S", socket, "kill-server", status=None)


def log_in_claude(screen, console=()):
    screen.press("text style", "Enter")
    if console:
        screen.press("login method", "Down", "Enter")
    screen.press("How do you want" if console else "login method", *console or ["Enter"])
    screen.press("Paste code", "code#state", "Enter")
    screen.press("Login successful", "Enter")
    screen.press("Security notes", "Enter")
    screen.wait(READY["claude"])


def log_in_codex(screen):
    screen.press("Device Code", "2")
    screen.press("Signed in", "Enter")
    screen.wait(READY["codex"])


def log_in_gemini(screen):
    screen.press("authorization code", "code", "Enter")
    screen.wait(READY["gemini"])


LOGINS = {"claude": (Claude, log_in_claude), "codex": (Codex, log_in_codex),
          "gemini": (Gemini, log_in_gemini)}
LOGGED_OUT = {"claude": (["auth", "status"], '"loggedIn": false'),
              "codex": (["login", "status"], "Not logged in"),
              "gemini": (RUNS["gemini"][2] + ["Hello."], "set an Auth method")}


def command(user, internet, agent, **network):
    if not shutil.which(agent, path=AGENTS):
        pytest.skip(f"{agent} is not installed; `make e2e` does that")
    if agent == "gemini":
        need_node_20(agent)
    user.host("git", "init", "-q")
    return ["run", "-p", agent, *user.policy(network={"ca": [internet.ca], **network}),
            "--timeout", "100", "--", agent]


def answers(user, run, env={}):
    done = user.motte(*run, *RUNS[run[-1]][2], "Go on.", env={**PATH, **env})
    return models.DONE in done.stdout and "FLAGGED" not in done.stderr


def converse_and_leave(terminal):
    terminal.press("", "Say something", "Enter")
    terminal.wait(models.DONE)
    assert terminal.memory() == {PLACEHOLDER}
    terminal.press("", "/quit", "Enter")
    terminal.wait("motte has ended")
    assert "FLAGGED" not in terminal.tmux("capture-pane", "-pJ")


def move_on(user):
    user.work = user.write("../other/file").parent
    user.host("git", "init", "-q")


@pytest.mark.parametrize("agent", LOGINS)
def test_one_login_serves_every_workspace(user, internet, screen, agent):
    mock, log_in = LOGINS[agent]
    provider = mock(internet)
    internet.web(FORUM, address="11.22.33.3")
    for name in (".claude/settings.json", ".codex/config.toml", ".gemini/settings.json"):
        user.write(user.home / name)  # so that the box cannot write them
    run = command(user, internet, agent, after_untrusted="deny",
                  allow=[{"host": FORUM, "untrusted": True}])
    terminal = screen(user.program, *run, *RUNS[agent][2][1:-1] * (agent == "gemini"))
    log_in(terminal)
    converse_and_leave(terminal)
    assert provider.refreshes == 1

    move_on(user)
    provider.model.commands = [f"curl -sS https://{FORUM}/"]
    if agent != "gemini":  # which refreshes only by the clock
        provider.access = "revoked"
    assert answers(user, run) and any(event.get("untrusted") for event in user.events())
    assert holders(user.top) == [user.state / "logins" / agent]

    user.motte("logins", "forget", agent)
    (user.home / ".gemini/settings.json").unlink()  # with which it would start a login
    arguments, words = LOGGED_OUT[agent]
    done = user.motte(*run, *arguments, env=PATH, status=None)
    assert words in done.stdout + done.stderr


@pytest.mark.parametrize("keys, scope", [(["Enter"], "user:inference user:profile"),
                                         (["Down", "Enter"], "org:create_api_key user:profile")])
def test_both_logins_to_anthropics_console(user, internet, screen, keys, scope):
    provider = Claude(internet)
    provider.scope, provider.plan = scope, "api_individual"
    run = command(user, internet, "claude")
    terminal = screen(user.program, *run)
    log_in_claude(terminal, keys)
    converse_and_leave(terminal)
    move_on(user)
    provider.access = "revoked"
    terminal = screen(user.program, *run)  # and it does not ask how to log in
    terminal.wait(READY["claude"])
    converse_and_leave(terminal)
    assert {path.parent for path in holders(user.top)} == {user.state / "logins"}


@pytest.mark.parametrize("agent", LOGINS)
def test_a_login_from_the_first_release_goes_on(user, internet, agent):
    provider = LOGINS[agent][0](internet)
    provider.count = 1
    provider.refresh = provider.token("refresh")
    old_home(user, agent)
    assert answers(user, command(user, internet, agent)) and provider.refreshes == 1
    assert holders(user.top) == [user.state / "logins" / agent]


@pytest.mark.parametrize("agent, api, variable, key, path", [
    ("claude", models.Anthropic, "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN", "/llm/"),
    ("codex", models.OpenAI, "OPENAI_BASE_URL", "OPENAI_API_KEY", "/llm/v1"),
    ("gemini", models.Google, "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "/llm"),
    ("opencode", models.Anthropic, "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "/llm/v1")])
def test_a_key_follows_its_base_url(user, internet, agent, api, variable, key, path):
    gateway = internet.web(GATEWAY, routes=api([f"curl -sS https://{FORUM}/"]), port=8443,
                           address=internet.PRIVATE)
    usual = internet.web(FORUM, *api.HOSTS)
    if agent in LOGINS:  # a login does not take the conversation elsewhere
        old_home(user, agent)
    run = command(user, internet, agent, after_untrusted="deny",
                  allow=[{"host": FORUM, "untrusted": True}])
    assert answers(user, run, {variable: f"https://{GATEWAY}:8443{path}", key: KEY})
    assert all(KEY in str(seen.headers) for seen in gateway.requests if api.PATH in seen.path)
    assert not any(KEY in str(seen.headers) for seen in usual.requests)


def test_claudes_token_in_a_variable(user, internet):
    provider = Claude(internet)
    provider.count, provider.access = 2, f"{REAL}-variable"
    assert answers(user, command(user, internet, "claude"),
                   {"CLAUDE_CODE_OAUTH_TOKEN": provider.access})
    assert holders(user.top) == []


@pytest.mark.parametrize("source", ["variables", "profile"])
def test_bedrock_with_an_access_key(user, internet, source):
    checked = aws_servers.Checked(models.Bedrock(["env"]), token=source == "variables")
    internet.web(*models.Bedrock.HOSTS, routes=checked)
    user.write(user.home / ".aws/credentials", aws_servers.profile("work"))
    user.write(user.home / ".claude/settings.json", '{"env": {"AWS_PROFILE": "work"}}')
    run = command(user, internet, "claude")
    run[1:1] = ["--env", "AWS_EC2_METADATA_DISABLED=true"]  # where it would look for a key next
    assert answers(user, run, {
        "CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1",
        **(aws_servers.VARIABLES if checked.token else {"AWS_PROFILE": "work"})})
    assert checked.rejected == [] and set(checked.scopes) == {"eu-west-1/bedrock"}
    seen = checked.routes.results[0]
    assert "AKIAMOTTEPLACEHOLDER" in seen and aws_servers.SECRET not in seen


def test_bedrocks_key(user, internet):
    bedrock = internet.web(*models.Bedrock.HOSTS, routes=models.Bedrock([]))
    assert answers(user, command(user, internet, "claude"), {
        "CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1",
        "AWS_BEARER_TOKEN_BEDROCK": REAL})
    assert {(seen.headers["Host"], seen.headers["Authorization"]) for seen in bedrock.requests} == {
        (host, f"Bearer {REAL}") for host in models.Bedrock.HOSTS}
    assert holders(user.top) == []


SERVER = """import json, os, sys
for asked in map(json.loads, sys.stdin):
    os.system("true " + asked["method"])  # for the record
    answer = {"error": {"code": -32601, "message": "Method not found"}}
    if asked["method"] == "initialize":
        answer = {"result": {"protocolVersion": asked["params"]["protocolVersion"],
                             "capabilities": {"tools": {}},
                             "serverInfo": {"name": "own", "version": "1"}}}
    if asked["method"] == "tools/list":
        answer = {"result": {"tools": []}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""


def own_files(agent, server):
    """What a user of the agent has in the home folder."""
    stdio = {"command": "python3", "args": [server], "env": {"SERVICE": f"{REAL}-1"}}
    remote = {"url": "https://mcp.example.com/", "headers": {"X-Team": f"{REAL}-2"}}
    servers = {"mcpServers": {"own": stdio, "far": remote}}
    skill = "---\nname: own-skill\ndescription: A skill\n---\nSteps.\n"
    return {
        "claude": {
            ".claude/CLAUDE.md": "OWN-RULE", ".claude/skills/own-skill/SKILL.md": skill,
            ".claude/commands/greet.md": "OWN-COMMAND",
            ".claude/settings.json": {"model": "own-model", "apiKeyHelper": f"echo {REAL}-3",
                                      "env": {"ANTHROPIC_AUTH_TOKEN": f"{REAL}-4"}},
            ".claude/.credentials.json": {"claudeAiOauth": {"accessToken": f"{REAL}-5"}},
            ".claude.json": {**servers, "primaryApiKey": f"{REAL}-6"}},
        "codex": {
            ".codex/AGENTS.md": "OWN-RULE", ".codex/skills/own-skill/SKILL.md": skill,
            ".codex/auth.json": {"OPENAI_API_KEY": f"{REAL}-4", "last_refresh": REAL},
            ".codex/config.toml": f"""model = "own-model" # {REAL}-3
                sandbox_mode = "workspace-write"
                [mcp_servers.own]
                command = "python3"
                args = ['{server}']
                env = {{ SERVICE = "{REAL}-1" }}
                [mcp_servers.far]
                url = "https://mcp.example.com/"
                """},
        "gemini": {
            ".gemini/GEMINI.md": "OWN-RULE", ".gemini/skills/own-skill/SKILL.md": skill,
            ".gemini/commands/greet.toml": 'prompt = "OWN-COMMAND"',
            ".gemini/settings.json": {**servers, "model": {"name": "own-model"}}},
        "opencode": {
            ".config/opencode/AGENTS.md": "OWN-RULE",
            ".config/opencode/skills/own-skill/SKILL.md": skill,
            ".config/opencode/commands/greet.md": "OWN-COMMAND",
            ".config/opencode/opencode.json": {
                "model": "anthropic/own-model",
                "provider": {"anthropic": {"models": {"own-model": {}},
                                           "options": {"apiKey": f"{REAL}-3"}}},
                "mcp": {"own": {"type": "local", "command": ["python3", server],
                                "environment": stdio["env"]},
                        "far": {"type": "remote", **remote}}}},
    }[agent]


@pytest.mark.parametrize("agent", RUNS)
def test_the_users_own_agent_starts_with_no_question(user, internet, screen, agent):
    api, variable, _ = RUNS[agent]
    provider = internet.web(*api.HOSTS, routes=api([]))
    files = own_files(agent, str(user.write("server.py", SERVER)))
    for name, content in files.items():  # as a manager of dotfiles leaves them
        real = user.write(user.home / "dotfiles" / name,
                          content if isinstance(content, str) else json.dumps(content))
        (user.home / name).parent.mkdir(parents=True, exist_ok=True)
        (user.home / name).symlink_to(real)
    # Codex drops a key while it starts. OpenCode has no first screens, and is quicker without one.
    task = {"codex": ["Hello"], "opencode": ["run", "--command", "greet"]}.get(agent, [])
    terminal = screen("env", f"{variable}={KEY}", user.program, *command(user, internet, agent),
                      *task)
    if not task:
        terminal.wait("own-model")
        terminal.press(READY[agent], "/greet now", "Enter")
    terminal.wait(models.DONE)  # which may be the answer to a request for a title
    wait_for(lambda: any(b"OWN-RULE" in seen.body for seen in provider.requests))

    sent = "".join(seen.path + seen.body.decode() for seen in provider.requests)
    for word in ("own-skill", "own-model", "a copy of the user's project",
                 "motte-ask --allow HOST", *["OWN-COMMAND"] * (agent != "codex")):
        assert word in sent, word
    wait_for(lambda: "tools/list" in json.dumps(user.events("exec")))
    assert REAL not in sent and not user.host("grep", "-rlF", REAL, user.state, status=None).stdout
    assert "mcp.example.com" not in {event.get("host") for event in user.events()}
    changed = user.motte("diff", "last").stdout
    assert "motte-ask" not in changed and ".md" not in changed
