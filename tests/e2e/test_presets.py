"""Presets by name, and the keys that they rest on: `installed` and `etc`."""
import json

import jsonschema
import pytest
import yaml

from conftest import SOURCE

NAMES = sorted(path.stem for path in (SOURCE / "presets").glob("*.yaml"))
KEY = "made-up-key-31f6b2a90c7e"
SCRIPT = '#!/bin/sh\necho "$(basename "$0") %s"\n'


def resolved(user, *policies, **options):
    return json.loads(user.motte("check", "--json", *policies, **options).stdout)["sandbox"]


def install(user, path, link=None, text=SCRIPT % "runs"):
    """Puts a program in the home, and returns a PATH that finds it."""
    program = user.write(user.home / path, text, 0o755)
    if link:
        link = user.home / link
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(program)
    return {"PATH": f"{(link or program).parent}:/usr/bin:/bin"}


def test_presets_are_listed(user):
    assert [row["id"] for row in json.loads(user.motte("presets", "--json").stdout)] == NAMES
    assert "Claude Code" in user.motte("presets").stdout


@pytest.mark.parametrize("name", NAMES)
def test_a_preset_is_an_ordinary_policy(user, name):
    text = user.motte("presets", name).stdout
    assert text == (SOURCE / f"presets/{name}.yaml").read_text()
    jsonschema.validate({**yaml.safe_load(text), "extends": [name]},
                        json.loads(user.motte("check", "--schema").stdout))
    assert (resolved(user, name) == resolved(user, user.write("copy.yaml", text))
            == resolved(user, user.write("mine.yaml", f"extends: [{name}]")))
    user.motte("check", "--strict", name)
    user.sh("true", "-p", name)


def test_no_file_stands_in_for_a_preset(user):
    for name in ("node", "node.yaml", "presets/node.yaml", "other"):
        user.write(name, "sandbox: {network: {allow: [example.com]}}")
    assert not resolved(user, "node")["network"]["allow"]
    assert not resolved(user, user.write("mine.yaml", "extends: [node]"))["network"]["allow"]
    assert resolved(user, "./node")["network"]["allow"]
    refusal = user.sh("true", "-p", "other", status=125).stderr
    assert ", ".join(NAMES) in refusal and "./other" in refusal


@pytest.mark.parametrize("program, link, granted", [
    (".local/bin/claude", None, ".local/bin/claude"),
    (".local/share/claude/versions/1.0", ".local/bin/claude", ".local/share/claude/versions/1.0"),
    (".npm-global/lib/node_modules/@acme/agent/bin/cli", ".npm-global/bin/claude",
     ".npm-global/lib/node_modules/@acme/agent"),
    (".npm-global/lib/node_modules/agent/cli", ".npm-global/bin/claude",
     ".npm-global/lib/node_modules/agent"),
    (".bun/install/global/node_modules/agent/cli", ".bun/bin/claude",
     ".bun/install/global/node_modules")])
def test_an_agent_is_found_and_nothing_beside_it(user, program, link, granted):
    env = install(user, program, link)
    for path in (".local/bin/other", ".local/share/claude/token", ".npm-global/etc/npmrc",
                 ".claude/.credentials.json", ".npmrc"):
        user.write(user.home / path, KEY)
    assert resolved(user, "claude", env=env)["filesystem"]["read"] == [str(user.home / granted)]
    done = user.motte("run", "-p", "claude", "--", "claude", env=env)
    assert (done.stdout, done.stderr) == ("claude runs\n", "")
    user.sh(f"! grep -r {KEY} ~", "-p", "claude", env=env)
    user.motte("run", "--", "claude", env=env, status=127)


def test_a_script_brings_its_interpreter(user):
    prefix = ".nvm/versions/node/v22"
    install(user, f"{prefix}/bin/node")
    env = install(user, f"{prefix}/lib/node_modules/agent/cli.js", f"{prefix}/bin/codex",
                  "#!/usr/bin/env -S node --flag\n")
    assert user.motte("run", "-p", "codex", "--", "codex", env=env).stdout == "node runs\n"


def test_an_upgrade_reaches_a_kept_home(user):
    for version in "12":
        env = install(user, f".local/share/claude/versions/{version}", ".local/bin/claude",
                      SCRIPT % version)
        assert user.sh("claude", "-p", "claude", env=env).stdout == f"claude {version}\n"


def test_a_missing_agent_is_named(user):
    done = user.motte("run", "-p", "gemini", "--", "gemini", env={"PATH": "/nowhere"}, status=127)
    assert "gemini: command not found" in done.stderr


@pytest.mark.parametrize("link, path, flags", [
    ("work/bin/claude", "{home}/work/bin", []),
    ("work/bin/claude", "bin", []),
    ("work/bin/claude", "{home}/door", []),
    ("work/bin/claude", "{home}/relay", []),
    ("work/bin/claude", "{home}/work/bin", ["--workspace", "part"]),
    ("shared/claude", "{home}/shared", ["--write", "~/shared"])])
def test_neither_a_repository_nor_a_box_chooses_the_grant(user, link, path, flags):
    own = install(user, "private/script", "bin/claude")
    install(user, "private/script", link)
    user.host("sh", "-ec", "git init -q; mkdir part ../relay; ln -s work/bin ../door\n"
              "ln -s ../work/bin/claude ../relay")
    look = "test -s ~/private/script"
    user.sh(look, "-p", "claude", *flags, env=own)
    user.sh(look, "-p", "claude", *flags, status=1,
            env={"PATH": path.format(home=user.home) + ":/usr/bin:/bin"})


def test_toolchains_are_granted_if_present(user):
    assert resolved(user, "python", "node")["filesystem"]["read"] == []
    env = install(user, ".pyenv/shims/python3")
    assert user.sh("python3", "-p", "python", env=env).stdout == "python3 runs\n"
    env = install(user, ".nvm/versions/node/v22/bin/node")
    assert user.sh("node", "-p", "node", env=env).stdout == "node runs\n"
    env = install(user, ".asdf/shims/node")
    assert resolved(user, "node", env=env)["filesystem"]["read"] == []


def test_a_home_is_kept_for_one_workspace_unless_it_is_shared(user):
    other = user.write("../other/file").parent
    user.sh("mkdir ~/.claude; touch ~/.claude/hook", "-p", "claude")
    user.sh("test -e ~/.claude/hook", "-p", "claude")
    user.sh("test ! -e ~/.claude/hook", "-p", "claude", cwd=other)
    user.sh("test ! -e ~/.claude/hook", "-p", "codex")
    assert not (user.home / ".claude").exists()

    (user.home / "shared").mkdir()
    shared = ["-p", "claude", "--write", "~/shared", f"--env=CLAUDE_CONFIG_DIR={user.home}/shared"]
    user.sh("touch $CLAUDE_CONFIG_DIR/login", *shared)
    user.sh("test -e $CLAUDE_CONFIG_DIR/login", *shared, cwd=other)


@pytest.mark.parametrize("env", [{}, {"ANTHROPIC_API_KEY": KEY}])
def test_a_strangers_login_is_refused_with_or_without_a_key(user, internet, env):
    provider = internet.web("api.anthropic.com")
    flags = ["-p", "claude", *user.policy(network={"ca": [internet.ca]})]
    call = "curl -fsS https://api.anthropic.com/v1/messages"
    user.sh(f"{call} -H 'Authorization: Bearer a-login'", *flags, env=env, status=22)
    assert not provider.requests
    user.sh(call, *flags, env=env)


def test_only_the_conversation_goes_on_after_untrusted_content(user, internet):
    provider = internet.web("api.anthropic.com", "forum.example.com")
    mine = user.policy(network={"ca": [internet.ca], "after_untrusted": "deny",
                                "allow": [{"host": "forum.example.com", "untrusted": True}]})
    user.sh("""post() {
            curl -d text -H "X-Api-Key: $ANTHROPIC_API_KEY" https://api.anthropic.com/v1/$1
        }
        post files; curl https://forum.example.com/; post files; post messages""",
            "-p", "claude", *mine, env={"ANTHROPIC_API_KEY": KEY})
    assert [seen.path for seen in provider.requests] == ["/v1/files", "/", "/v1/messages"]


def test_etc_makes_files_and_the_later_wins(user):
    mine = user.policy(filesystem={"etc": {"codex/config.toml": "a = 1\n"}})
    read = "cat /etc/codex/config.toml; ! echo 2>/dev/null >> /etc/codex/config.toml"
    assert "sandbox_mode" in user.sh(read, "-p", "codex").stdout
    assert user.sh(read, "-p", "codex", *mine).stdout == "a = 1\n"
    assert "already has /etc" in user.sh(read, *mine, "--read", "/etc", status=125).stderr


@pytest.mark.parametrize("filesystem, mend", [
    ({"installed": ["bin/tool"]}, "start a path with / or ~/"),
    ({"installed": ["~"]}, "a program's name cannot be"),
    ({"etc": {"passwd": ""}}, "must include a folder"),
    ({"etc": {"../x": ""}}, "a folder in etc cannot be"),
    ({"etc": {"a/../x": ""}}, "a file in etc cannot be"),
    ({"etc": {"a/b": "x" * 5000}}, "at most 4096 bytes")])
def test_bad_entries_are_refused(user, filesystem, mend):
    assert mend in user.sh("true", *user.policy(filesystem=filesystem), status=125).stderr
