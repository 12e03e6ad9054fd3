"""What is installed beside the program: the manual page and the shells' completions."""
import re
from pathlib import Path

import pytest

from conftest import MOTTE, SOURCE, need
from test_terminal import Terminal

pytestmark = pytest.mark.ordinary

SHARE = Path(MOTTE).parents[1] / "share"
SHELLS = {
    "bash": f"source {SHARE}/bash-completion/completions/motte",
    "zsh": f"exec zsh -f\nfpath+=({SHARE}/zsh/vendor-completions); autoload compinit; compinit -uD",
    "fish": f"exec fish -N -C 'source {SHARE}/fish/vendor_completions.d/motte.fish'",
}


def commands(user):
    return re.findall(r"^  (\w+)  ?", user.motte("--help").stdout.split("examples")[0], re.M)


def test_the_manual_page_has_every_flag_and_no_warning(user):
    page = user.host(need("man"), "--warnings", "-l", SHARE / "man/man1/motte.1",
                     env={"MANWIDTH": "200"})
    assert page.stderr == "" and len(commands(user)) > 30
    for command in commands(user):
        section = page.stdout.split(f"\n   {command}\n")[1]
        flags = re.findall(r"^ .{5}(--[\w-]+)", user.motte(command, "--help").stdout, re.M)
        assert all(flag in section or flag in ("--quiet", "--help") for flag in flags)


def test_help_the_manual_page_and_completions_group_the_commands_alike(user):
    blocks = user.motte("--help").stdout.split("\n\nexamples:\n")[0].split("\n\n")[2:]
    assert all(re.fullmatch(r"\w[\w -]*:(\n  \w+  +\S.*)+", block) for block in blocks)
    groups = {block.split(":")[0]: re.findall(r"^  (\w+)", block, re.M) for block in blocks}
    rows = [(name, group) for group, names in groups.items() for name in names]
    assert len(groups) == len(blocks) > 5 and len(dict(rows)) == len(rows)
    assert "exec" in groups["long-lived boxes"] and "deny" in groups["approvals and grants"]
    assert user.motte("--complete-grouped", "").stdout.splitlines() == list(map("\t".join, rows))
    page = (SHARE / "man/man1/motte.1").read_text().replace("\\&", "").replace("\\-", "-")
    for name, group in rows:
        assert f".SS {name}\n" in page.split(f"\n.SH {group.upper()}\n")[1].split("\n.SH ")[0]
        assert f"  motte {name}" in user.motte(name, "--help").stdout


def test_each_command_in_the_manual_exists_with_its_flags(user):
    known = {name: user.motte(name, "--help").stdout for name in commands(user)}
    lines = [line for page in [SOURCE / "README.md", *SOURCE.glob("docs/**/*.md")]
             for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)
             for line in re.findall(r"(?:^|[($;&|] ?)motte ([^#\n|&;)]*)", block, re.M)]
    assert len(lines) > 50
    for line in lines:
        name, *words = line.split(" -- ")[0].split()
        for flag in filter(re.compile(r"--?[a-z][a-z-]*$").match, words):
            assert re.search(f" {flag}[ ,]", known[name]), line


def test_what_is_offered(user):
    user.box(name="dev")
    for words, offered in [(["app"], ["apply", "approve"]), (["run", "--bo"], ["--boundary"]),
                           (["run", "--inputs", "l"], ["live"]), (["run", "-p", "cl"], ["claude"]),
                           (["stop", ""], ["dev"]), (["exec", "dev", ""], []),
                           (["log", "--json", "l"], ["last"]), (["run", "ls", "--"], []),
                           (["run", "--read", ""], [])]:
        assert user.motte("--complete", *words).stdout.split() == offered


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes(user, shell):
    need(shell)
    terminal = Terminal(user)
    try:
        for line in SHELLS[shell].split("\n"):
            terminal.type(line)
        terminal.type("echo is-(echo ready)" if shell == "fish" else "echo is-$(echo ready)")
        terminal.expect("is-ready")
        terminal.tmux("send-keys", "-l", "motte run --boundary gv\t")
        terminal.expect("--boundary gvisor")
    finally:
        terminal.tmux("kill-server")
