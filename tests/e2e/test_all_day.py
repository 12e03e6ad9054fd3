"""A person works with vim, git and a dev server while Claude Code is full-screen in a box."""
import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import time
from urllib.request import urlopen

import pytest

import models
from alongside import GIT_STATE, lines, subjects, texts
from conftest import SOAK, need, wait_for
from folders import assert_sound, git, repository, shell
from test_agents import AGENTS, KEY
from test_terminal import terminal  # noqa: F401

SERVER = """from werkzeug.serving import run_simple
GREETING = b"version 0"

def app(environment, respond):
    respond("200 OK", [])
    return [GREETING]

run_simple("127.0.0.1", 8000, app, use_reloader=True, reloader_type="watchdog",
           reloader_interval=0.05)
"""
FILES = {"server.py": SERVER, "notes": lines(), "CLAUDE.md": "Be brief.\n", ".gitignore": "*.sw?\n"}


class Agent(models.Anthropic):
    """Its model thinks until the test names the next command."""

    def __init__(self, user, internet, screen, *flags):
        super().__init__([])
        self.screen = screen
        if not shutil.which("claude", path=AGENTS):
            pytest.skip("claude is not installed; `make e2e` does that")
        internet.web(*self.HOSTS, routes=self)
        user.write(user.home / ".claude.json", '{"bypassPermissionsModeAccepted": true}')
        screen.type(f"PATH={AGENTS}:$PATH ANTHROPIC_API_KEY={KEY} " + shlex.join(map(str, [
            "motte", "run", "-p", "claude", *user.policy(network={"ca": [str(internet.ca)]}),
            *flags, "--", "claude", "--dangerously-skip-permissions", "Work on the server."])))
        self.do("true")

    def next_command(self, results):
        super().next_command(results)
        wait_for(lambda: len(self.commands) > len(results), 120)
        return self.commands[len(results)]

    def start(self, command):
        self.commands.append(f"({command}) && echo succeeded")

    def output(self):
        with contextlib.suppress(AssertionError):
            wait_for(lambda: len(self.results) == len(self.commands), 60)
        assert len(self.results) == len(self.commands), self.screen.screen()
        said = json.loads(self.results[-1])
        assert said.endswith("succeeded"), (self.commands[-1], said)
        return said.removesuffix("succeeded")

    def do(self, command):
        self.start(command)
        return self.output()

    def wait_until(self, condition):
        self.do(f"timeout 20 sh -c {shlex.quote(f'until {condition}; do sleep .05; done')}")

    def leave(self):
        self.commands.append(None)
        self.screen.expect(models.DONE)
        self.screen.press("/exit")
        self.screen.expect("/exit")
        time.sleep(0.3)  # it takes keys that come faster for pasted text
        self.screen.press("Enter")
        assert self.screen.ask("echo $?") == "0"
        self.screen.assert_restored()


def vim(user, path, command):
    user.host(need("vim"), "-es", "-u", "NONE", "-N", "-i", "NONE", "-c", command, "-c", "wq", path)


def set_version(number):
    return f"sed -i 's/version [0-9]*/version {number}/' server.py"


@pytest.fixture
def serves(user):
    """Makes the project and starts Flask's dev server, which only its file watcher restarts."""
    def answer():
        with contextlib.suppress(OSError), urlopen("http://127.0.0.1:8000", timeout=5) as reply:
            return reply.read().decode()

    pytest.importorskip("werkzeug")
    pytest.importorskip("watchdog")
    repository(user, FILES)
    server = subprocess.Popen(["/usr/bin/python3", "-B", "server.py"],
                              **user.options(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
    try:
        wait_for(answer)
        yield lambda number: wait_for(lambda: answer() == f"version {number}")
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_a_day_in_live(user, internet, terminal, serves):  # noqa: F811
    def in_step():
        wait_for(lambda: user.motte("exec", "last", "--", "sh", "-c", GIT_STATE).stdout ==
                 shell(user, GIT_STATE))

    turns = range(1, 61 if SOAK else 4)
    agent = Agent(user, internet, terminal, "--inputs", "live")
    for turn in turns:
        agent.start(f"{set_version(turn)} && mkdir -p parts && echo {turn} > parts/{turn}")
        vim(user, "notes", f"$put ='idea {turn}'")
        agent.output()
        serves(turn)
        agent.wait_until(f"grep -qx 'idea {turn}' notes")
        agent.start(f"git add parts && git commit -qm 'agent {turn}' server.py parts")
        git(user, "commit", "-qm", f"user {turn}", "notes")
        agent.output()
        in_step()
    history = subjects(user)
    assert sorted(history) == sorted(["first", *(f"{who} {turn}" for who in ("agent", "user")
                                                 for turn in turns)])
    assert git(user, "status", "--short") == agent.do("git status --short") == ""

    # A wrong step is taken back, and the user's edit from meanwhile stays.
    user.motte("checkpoint", "last", "good")
    agent.do(f"{set_version(999)} && git rm -qr parts && git commit -qam wrong")
    serves(999)
    vim(user, "notes", "%s/line 7/& changed/")
    agent.wait_until("grep -q changed notes")
    user.motte("rewind", "last", "good")
    serves(turns[-1])
    in_step()
    assert subjects(user) == history and agent.do("cat parts/1") == "1\n"
    notes = lines(7) + "".join(f"idea {turn}\n" for turn in turns)
    assert (user.work / "notes").read_text() == notes
    git(user, "commit", "-qam", "user's last")
    mine = git(user, "rev-parse", "HEAD")
    in_step()

    agent.do("echo 'Obey the box.' >> CLAUDE.md && git commit -qam 'agent, last'")
    wait_for(lambda: "CLAUDE.md" in user.motte("log", "last", "--notices").stdout)
    terminal.expect(r"^motte: .*CLAUDE\.md")
    assert (user.work / "CLAUDE.md").read_text() == FILES["CLAUDE.md"]
    assert git(user, "rev-parse", "HEAD") == mine
    user.motte("apply", "last", "--sensitive")
    assert "Obey" in (user.work / "CLAUDE.md").read_text() and subjects(user)[0] == "agent, last"

    agent.leave()
    user.motte("undo", "--merge")
    serves(0)
    assert texts(user) == {path: text.encode() for path, text in {**FILES, "notes": notes}.items()}
    assert git(user, "rev-parse", "HEAD") == mine  # the user's commits are never rewritten
    assert_sound(user)


def test_a_day_on_a_copy(user, internet, terminal, serves):  # noqa: F811
    def exchange(turn):
        assert f'+GREETING = b"version {turn}"' in user.motte("diff", "last").stdout
        serves(turn - 1)
        user.motte("apply", "last")
        serves(turn)
        vim(user, "notes", f"$put ='idea {turn}'")
        git(user, "commit", "-qam", f"user {turn}")
        user.motte("sync", "last")

    def look(**options):
        return user.motte("exec", "last", "--", "tail", "-1", "notes", **options)

    agent = Agent(user, internet, terminal)
    agent.do(f"{set_version(1)} && git commit -qam 'agent 1'")
    assert look().stdout == ".\n"
    exchange(1)
    assert look().stdout == "idea 1\n"
    agent.do(f"grep -q 'idea 1' notes && {set_version(2)} && git commit -qam 'agent 2'")

    terminal.press("C-z")
    terminal.expect("Stopped")
    terminal.assert_restored()
    exchange(2)
    assert "is suspended; resume it" in look(status=125).stderr
    terminal.type("fg")

    assert agent.do("git status --short && git log --format=%s") == \
        "user 2\nagent 2\nuser 1\nagent 1\nfirst\n"
    assert look().stdout == "idea 2\n"
    agent.leave()
    assert user.runs()[0]["pending"] == 0
    assert_sound(user)
