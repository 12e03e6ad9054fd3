"""motte init offers the settings of Claude Code's sandbox and of srt, and grants none of them."""
import json

import yaml

TOKEN = "ghp_" + "madeUp0123456789" * 2 + "abcd"


def offered(user, **options):
    """What it said, and the policy once the user has accepted every offer."""
    done = user.motte("init", "-", **options)
    assert TOKEN not in done.stdout + done.stderr
    as_written = user.motte("check", "--json", "/dev/stdin", input=done.stdout).stdout
    assert as_written == user.motte("check", "--json", "/dev/stdin", input="{}").stdout
    accepted = user.write(user.top / "accepted.yaml", done.stdout.replace(" # - ", " - "))
    user.motte("check", accepted)
    return done.stdout + done.stderr, yaml.safe_load(accepted.read_text())["sandbox"]


def test_claude_codes_settings(user):
    for name in ("../docs/a", "../cache/a", "../data/a", "../.claude/notes/a", ".env", "keys/a"):
        user.write(name, "there\n")
    user.write("../.claude/settings.json", json.dumps({
        "env": {"GH_TOKEN": TOKEN}, "apiKeyHelper": f"echo {TOKEN}",
        "sandbox": {
            "network": {"allowedDomains": ["*.example.com", "Example.org:8443", "localhost",
                                           f"https://{TOKEN}@example.net", f"{TOKEN}.example.net"],
                        "deniedDomains": ["uploads.example.com"]},
            "filesystem": {"allowWrite": ["~/cache/", "/tmp", "~/absent", "~"],
                           "allowRead": ["notes"], "denyRead": ["~/", "~/.aws/**", "~/{a,b}"],
                           "denyWrite": ["~/cache/a"]}},
        "permissions": {
            "additionalDirectories": [str(user.home / "docs")],
            "allow": ["WebFetch(domain:docs.example.org)", "WebFetch", f"Bash(curl -u {TOKEN})",
                      f"Read(/{user.home}/data/**)", "Edit(src/**)"],
            "deny": ["Read(.env)", "Read(./keys/**)", "Read(**)",
                     "WebFetch(domain:ads.example.org)", f"Read(~/{TOKEN})"]}}))
    said, sandbox = offered(user)
    assert sandbox["network"] == {
        "allow": ["*.example.com", "example.org:8443",
                  {"host": "docs.example.org", "methods": ["GET", "HEAD"]}],
        "deny": ["uploads.example.com", "ads.example.org"]}
    assert sandbox["filesystem"] == {
        "installed": None, "read": ["~/.claude/notes", "~/docs", "~/data"], "write": ["~/cache"],
        "hide": ["~/.aws", ".env", "./keys"]}
    assert "filesystem.denyWrite" in said and "network.allowedDomains" in said
    done = user.sh("cat ~/docs/a; echo new > ~/cache/a; ls -A", "-p", user.top / "accepted.yaml")
    assert done.stdout == "there\n" and (user.home / "cache/a").read_text() == "new\n"


def test_srts_settings(user):
    user.write("../other/a")
    user.write("../.srt-settings.json", json.dumps({
        "network": {"allowedDomains": ["example.com"], "deniedDomains": ["*"],
                    "parentProxy": {"https": f"http://ada:{TOKEN}@proxy.example.com"}},
        "filesystem": {"allowWrite": [".", "../other"], "denyRead": ["~/.ssh", "secrets"]},
        "credentials": {"files": [{"path": "~/.netrc", "mode": "deny"}]}}))
    said, sandbox = offered(user)
    assert sandbox["network"] == {"allow": ["example.com"]} and "Not all of" not in said
    assert sandbox["filesystem"]["write"] == ["~/other"]
    assert sandbox["filesystem"]["hide"] == ["~/.ssh", "./secrets", "~/.netrc"]


def test_the_projects_settings_offer_less(user):
    for name in ("../.ssh/a", "../shared/a"):
        user.write(name)
    settings = json.dumps({
        "sandbox": {"network": {"allowedDomains": ["example.com", "10.1.2.3", "localhost:2375"]}},
        "permissions": {"additionalDirectories": ["~/.ssh", "../shared"],
                        "deny": ['Read(/a"\n    write: [~/shared]\x1b)']}})
    user.write(".claude/settings.local.json", settings)
    said, sandbox = offered(user)
    assert sandbox["network"]["allow"] == ["example.com"] and "\x1b" not in said
    assert sandbox["filesystem"]["read"] == ["~/shared"] and "write" not in sandbox["filesystem"]
    assert "which the project may have written" in said
    user.write("../elsewhere/settings.json", settings)
    _, sandbox = offered(user, env={"CLAUDE_CONFIG_DIR": str(user.home / "elsewhere")})
    assert len(sandbox["network"]["allow"]) == 3 and "~/.ssh" in sandbox["filesystem"]["read"]


def test_a_broken_file_is_named_and_not_quoted(user):
    user.write("../.claude/settings.json", '{"env": {"A":\n' + TOKEN)
    assert "~/.claude/settings.json is left out: line 2" in offered(user)[0]
