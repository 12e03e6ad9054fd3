"""`filesystem.dotfiles`, and what the agent presets bring in with it. No real agent runs here."""
import json
import tomllib

import pytest

from conftest import need
import microvm

SECRET = "made-up-5c1e"
TOKEN = "ghp_" + "madeUp01" * 4
CLAUDE = ["-p", "claude"]


def have(user, files):
    for name, content in files.items():
        user.write(user.home / name, content if isinstance(content, str) else json.dumps(content))


def link(user, name, target):
    (user.home / name).parent.mkdir(parents=True, exist_ok=True)
    (user.home / name).symlink_to(target)


def read_json(user, name, *flags, **options):
    done = user.sh(f"cat ~/{name}", *flags, **options)
    return json.loads(done.stdout), done.stderr


@pytest.mark.parametrize("boundary, home", [("container", "claude"), ("container", "fresh"),
                                            ("gvisor", "claude"), ("microvm", "claude")])
def test_the_users_files_come_in_read_only(user, boundary, home):
    if boundary == "gvisor":
        need("runsc")
    flags = microvm.make_ready(user) if boundary == "microvm" else ["--boundary", boundary]
    have(user, {".claude/CLAUDE.md": "rule\n", ".claude/commands/a/b.md": "command\n",
                ".claude/settings.json": {"model": "own"}, ".claude/.credentials.json": SECRET,
                ".claude/history.jsonl": SECRET, ".claude.json": {"theme": "light", "x": SECRET}})
    user.write(user.home / ".claude/skills/own/run", "#!/bin/sh\necho skill\n", 0o700)
    done = user.sh(f"""set -e; cd ~/.claude
        cat CLAUDE.md commands/a/b.md; skills/own/run
        grep -q own settings.json; grep -q light ../.claude.json
        for file in CLAUDE.md settings.json commands/a/b.md skills/new; do
            if (echo >> $file) 2>/dev/null; then exit 1; fi
        done
        echo >> ../.claude.json; touch own; grep -q motte-ask /etc/claude-code/CLAUDE.md
        ! grep -r {SECRET} ~""", *CLAUDE, *flags, *user.policy(filesystem={"home": home}))
    assert (done.stdout, done.stderr) == ("rule\ncommand\nskill\n", "")
    if home != "fresh":
        left = user.sh("cd ~/.claude; find . ! -type d", *user.policy(filesystem={"home": home}))
        assert left.stdout == "./own\n"


def test_credentials_stay_out_of_settings(user):
    plain = {"model": "own", "permissions": {"allow": ["Bash(gh auth:*)"]}, "cleanupPeriodDays": 7,
             "bindings": [{"key": "ctrl+enter"}, {"key": "f2"}], "env_key": "MY_API_KEY"}
    variables = {"EDITOR": "vim", "TIMEOUT_MS": "60000", "FROM": "${OTHER}"}
    hook = f"notify --token {SECRET}-h https://u:{SECRET}-u@example.com/ {TOKEN} done"
    have(user, {".claude/settings.json": {
        **plain, "apiKeyHelper": f"echo {SECRET}", "awsAuthRefresh": "aws sso login",
        "deep": [{"apiKey": f"{SECRET}-k", "command": hook}], TOKEN: True, "key": SECRET,
        "env": {**variables, "GH_TOKEN": "word",
                "HARMLESS_NAME": f"{SECRET}-e", "DB_PASSWORD": 7}}})
    seen, said = read_json(user, ".claude/settings.json", *CLAUDE)
    assert seen == {**plain, "env": variables, "deep": [{"command": (
        "notify --token motte-left-out https://u:motte-left-out@example.com/ "
        "motte-left-out done")}]}
    for name in ("apiKeyHelper", "awsAuthRefresh", "deep.apiKey", "deep.command", "env.GH_TOKEN",
                 "env.HARMLESS_NAME", "env.DB_PASSWORD"):
        assert name in said
    assert SECRET not in said and TOKEN not in said

    seen, _ = read_json(user, ".claude/settings.json", *CLAUDE, "--env", "HARMLESS_NAME=a-1",
                        "--secret", "GH_TOKEN@api.example.com", env={"GH_TOKEN": f"{SECRET}-k"})
    assert seen["env"]["HARMLESS_NAME"] == "a-1"
    assert seen["env"]["GH_TOKEN"] == seen["deep"][0]["apiKey"] != f"{SECRET}-k"

    seen, _ = read_json(user, ".claude/settings.json", *CLAUDE, "--show", "~/.claude/settings.json")
    assert seen["deep"][0] == {"apiKey": f"{SECRET}-k", "command": hook}


def test_credentials_stay_out_of_skills(user):
    example = 'Set api_key="your-api-key", or use postgres://user:password@localhost.\n'
    have(user, {f".claude/skills/own/{name}": content for name, content in {
        "SKILL.md": example, ".env": f"API_TOKEN={SECRET}\n", "credentials.json": SECRET,
        "run.py": f'PASSWORD = "{SECRET}-p"\nlogin("{TOKEN}")\n', "notes": f"{SECRET}-brokered",
        "data": f"\0{SECRET}-brokered", "node_modules/a": "",
        "key": f"-----BEGIN PRIVATE KEY-----\nAAAA{SECRET}\n"}.items()})
    look = f"cd ~/.claude/skills/own; cat SKILL.md; grep -rl -e {SECRET} -e {TOKEN} . | sort"
    flags, env = [*CLAUDE, "--secret", "KEY@api.example.com"], {"KEY": f"{SECRET}-brokered"}
    done = user.sh(look, *flags, env=env)
    assert done.stdout == example
    assert "parts of ~/.claude/skills/own/.env" in done.stderr and "node_modules" in done.stderr
    shown = user.sh(look, *flags, "--show", "~/.claude/skills", env=env)
    assert shown.stdout == example + "./.env\n./credentials.json\n./key\n./run.py\n"


def test_which_links_are_followed(user):
    have(user, {"dotfiles/claude/CLAUDE.md": "a", "shared/one/SKILL.md": "b", "private/diary": "x",
                "stow/two/SKILL.md": "c", "work/planted/SKILL.md": "x",
                ".netrc": f"password {SECRET}"})
    link(user, ".claude", "dotfiles/claude")
    for name, target in {"one": "shared/one", "two/SKILL.md": "stow/two/SKILL.md",
                         "one/alias": "shared/one/SKILL.md", "one/diary": "private/diary",
                         "one/loop": "shared/one", "planted": "work/planted", "gone": "gone",
                         "netrc": ".netrc", "state": ".local/state/motte"}.items():
        link(user, f".claude/skills/{name}", user.home / target)
    done = user.sh("cd ~/.claude; cat CLAUDE.md; cd skills; cat one/* two/*; echo; ls; "
                   f"! grep {SECRET} netrc", *CLAUDE)
    assert done.stdout.split() == ["abbc", "netrc", "one", "two"]
    assert "one/diary" in done.stderr and "planted, which the workspace" in done.stderr
    link(user, ".codex/skills/one", user.home / "shared/one")
    assert user.sh("ls ~/.codex/skills/one", "-p", "codex").stdout == "SKILL.md\nalias\n"
    user.sh("test -e ~/.claude/skills/planted/SKILL.md", *CLAUDE, cwd=user.home / "private")


def test_hide_and_grants_come_first(user):
    have(user, {".claude/skills/a/SKILL.md": "", ".claude/skills/b/SKILL.md": "",
                ".claude/settings.json": {"apiKeyHelper": "own"}})
    done = user.sh("ls ~/.claude/skills", *CLAUDE, "--hide", "~/.claude/skills/a",
                   "--hide", "~/.claude/settings.json")
    assert (done.stdout, done.stderr) == ("b\n", "")
    user.sh("test ! -e ~/.claude/skills/b", *CLAUDE, "--hide", "~/.claude")
    user.sh("grep Helper ~/.claude/settings.json", *CLAUDE, "--read", "~/.claude/settings.json")
    user.sh("touch ~/.claude/skills/new", *CLAUDE, "--write", "~/.claude")


def test_servers_come_where_the_policy_lets_them_run(user):
    script = user.write(user.home / "servers/server.py")
    for name in ("own-server", "npx"):
        user.write(user.home / "bin" / name, "", 0o755)
    servers = {
        "plain": {"command": "python3", "args": ["-m", "server"]},
        "script": {"command": "python3", "args": [str(script)]},
        "program": {"command": "own-server"},
        "package": {"command": "npx", "args": ["-y", "a-server"]},
        "far": {"url": "https://mcp.example.com/mcp", "headers": {"X-Team": SECRET}},
        "local": {"url": "http://localhost:3845/mcp"},
        "keyed": {"command": "python3", "args": ["--api-key", SECRET]},
        "query": {"url": f"https://mcp.example.com/mcp?token={SECRET}"}}
    have(user, {".claude.json": {"mcpServers": servers, "projects": {
        str(user.work): {"mcpServers": {"here": servers["plain"]}},
        "/elsewhere": {"mcpServers": {"there": servers["plain"]}}}}})
    env = {"PATH": f"{user.home}/bin:/usr/bin:/bin"}

    def run(*flags, installed=("npx",)):
        seen, said = read_json(user, ".claude.json", *CLAUDE, *flags,
                               *user.policy(filesystem={"installed": installed}), env=env)
        assert SECRET not in json.dumps(seen) + said and "there" not in json.dumps(seen)
        assert list(seen["projects"][str(user.work)]["mcpServers"]) == ["here"]
        return set(seen["mcpServers"]), said

    names, said = run()
    assert names == {"plain"}
    for fix in (f"--read {script}", "own-server to `filesystem.installed`", "motte init",
                "--allow mcp.example.com\n", "--allow localhost:3845",
                "mcpServers.far.headers.X-Team"):
        assert fix in said
    names, said = run("--read", script, "--allow", "mcp.example.com", "--allow", "localhost:3845",
                      installed=["npx", "own-server"])
    assert names == set(servers) - {"keyed", "query"} and "'keyed'" in said and "'query'" in said

    add = "sed -i '0,/\"plain\"/s//\"boxs\": {}, &/' ~/.claude.json"
    user.sh(add, *CLAUDE, env=env)
    assert run()[0] == {"plain", "boxs"}


TOML = r'''# A comment
title = "a \"b\" \u00e9 \U0001F600 \\" # another
'quoted key'.dotted = 'C:\path'
numbers = [1_000, -2, 0x1f, 0o17, 0b11, 1.5, 2e3, true, ]
lines = """
one \
   two ""three"""""
raw = """a'b"""
[table."a.b"]
inline = { a = { b = [[1], ["x"]] }, c.d = 1 }
[[list]]
a = 1
[list.inner]
b = ''
[[list]]
'''


def test_settings_keep_their_meaning(user):
    have(user, {"a.toml": TOML, "a.jsonc": '{"a": "//\\"/*", /* b */ "c": [1,], // d\n}',
                "bad.toml": f"a = 1\nb = {SECRET}", "bad.json": f'{{"{SECRET}'})
    names = dict.fromkeys(["a.toml", "a.jsonc", "bad.toml", "bad.json"])
    flags = user.policy(filesystem={"dotfiles": names})
    assert tomllib.loads(user.sh("cat ~/a.toml", *flags).stdout) == tomllib.loads(TOML)
    assert read_json(user, "a.jsonc", *flags)[0] == {"a": '//"/*', "c": [1]}
    done = user.sh("! ls ~/bad.*", *flags)
    assert "~/bad.toml: line 2" in done.stderr and "~/bad.json: line 1" in done.stderr
    assert SECRET not in done.stderr


@pytest.mark.parametrize("inputs, words", [
    ("copy_in", "only after they review"), ("live", "synced with their folder"),
    ("direct", "own project folder"), ("read_only", "cannot change it"), ("none", "none of")])
def test_the_briefing_fits_the_mode(user, inputs, words):
    have(user, {".codex/AGENTS.md": "unused", ".codex/AGENTS.override.md": "rule"})
    text = user.sh("cat ~/.codex/AGENTS.md", "-p", "codex", "--inputs", inputs).stdout
    assert text.startswith("rule\n") and words in text and "motte-ask" in text
    assert ("a copy" in text) == (inputs in ("copy_in", "live"))
    assert list(user.work.iterdir()) == [] and not user.runs()[0].get("pending")


def test_any_folder_name_is_trusted_as_itself(user):
    work = user.write(user.home / 'a "b\\.{{briefing}}/file').parent
    settings = tomllib.loads(user.sh("cat /etc/codex/config.toml", "-p", "codex", cwd=work).stdout)
    state, _ = read_json(user, ".claude.json", *CLAUDE, cwd=work)
    assert list(settings["projects"]) == list(state["projects"]) == [str(work)]


def test_a_boundary_without_mounts_names_what_it_lacks(user):
    have(user, {".gemini/GEMINI.md": "rule"})
    done = user.sh("test ! -e ~/.gemini/GEMINI.md", "-p", "gemini", "--boundary", "process")
    assert "left out ~/.gemini/GEMINI.md, which this boundary cannot" in done.stderr


def test_an_agents_preset_is_suggested(user):
    user.write(user.home / "bin/claude", "#!/bin/sh\n", 0o755)
    env = {"PATH": f"{user.home}/bin:/usr/bin:/bin"}
    said = user.motte("run", "--", "claude", env=env, status=127).stderr
    assert "`motte run -p claude -- claude`" in said and "--read" not in said
    assert "add -p claude" in user.motte("run", "-q", "--", "claude", env=env, status=127).stderr
    assert "-p claude" in user.motte("run", "--read", "~/bin", "--", "claude", env=env).stderr
    assert user.motte("run", *CLAUDE, "--", "claude", env=env).stderr == ""
    assert user.motte("run", "--", "git", "--version").stderr == ""


@pytest.mark.parametrize("dotfiles, fix", [
    ({"~/.a": None}, "not a plain path"), ({"a": {"from": "../b"}}, "not a plain path"),
    ({"a.md": {"omit": ["b"]}}, "ends in .json"), ({"a.toml": {"merge": ["b"]}}, "ends in .json"),
    ({"a.json": {"defaults": "[]"}}, "JSON object"), ({"a.json": {"append": "b"}}, "appended"),
    ({"*.md": {"append": "b"}}, "with no *"), ({"a.json": {"omit": ["a..b"]}}, "empty name")])
def test_bad_entries_are_refused(user, dotfiles, fix):
    policy = user.policy(filesystem={"dotfiles": dotfiles})
    assert fix in user.sh("true", *policy, status=125).stderr


def test_a_tool_has_no_dotfiles(user):
    policy = user.policy(tools={"cat": {"sandbox": {"filesystem": {"dotfiles": {"a": None}}}}})
    assert "a tool cannot have `dotfiles`" in user.sh("true", *policy, status=125).stderr
