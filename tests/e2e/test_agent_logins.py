"""The real agents log in on a full screen, and no real token gets into a box."""
import contextlib
import os
import re
import shlex
import shutil
import time
from pathlib import Path

import pytest

from conftest import need, need_node_20
import models
from subscriptions import REAL, Claude, Codex, Gemini, holders, old_home
from test_agents import AGENTS, KEY, RUNS

PATH = {"PATH": f"{AGENTS}:/usr/bin:/bin"}
FORUM, GATEWAY = "forum.example.com", "gateway.example.com"
PLACEHOLDER = "motte-placeholder"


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
    trust_folder(screen)


def trust_folder(screen):
    screen.press("trust this folder", "Down", "Enter")
    screen.wait("for shortcuts|shift.tab")


def log_in_codex(screen):
    screen.press("Device Code", "2")
    screen.press("Signed in", "Enter")
    screen.press("Trust this folder", "Enter")
    screen.wait("Ask Codex")


def log_in_gemini(screen):
    screen.press("Sign in with Google", "Enter")
    screen.press("authorization code", "code", "Enter")
    screen.wait("Type your message")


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
    trust_folder(terminal)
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


def test_bedrocks_key(user, internet):
    bedrock = internet.web(*models.Bedrock.HOSTS, routes=models.Bedrock([]))
    assert answers(user, command(user, internet, "claude"), {
        "CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1",
        "AWS_BEARER_TOKEN_BEDROCK": REAL})
    assert {(seen.headers["Host"], seen.headers["Authorization"]) for seen in bedrock.requests} == {
        (host, f"Bearer {REAL}") for host in models.Bedrock.HOSTS}
    assert holders(user.top) == []
