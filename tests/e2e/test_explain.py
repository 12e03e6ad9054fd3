"""motte explain: the profile of a policy, what leaks, and advice that works when it is followed."""
import json
import os
import socket

import pytest

import microvm
from conftest import MOTTE, need

AXES = ["enforcement", "granularity", "escape", "authority", "egress", "protection", "persistence",
        "change"]
THREATS = ["accident", "untrusted-code", "confused-deputy", "multi-tenant"]
ALWAYS = {"escape", "output", "changes", "soft-limit", "sockets-beneath", "gaps"}
SECRET = {"from": "env:API_TOKEN", "hosts": ["api.example.com"]}


def explain(user, *flags, **options):
    return json.loads(user.motte("explain", *flags, "--json", **options).stdout)


def leaks(user, *flags, box="agent"):
    [found] = [each for each in explain(user, *flags)["boxes"] if each["id"] == box]
    return {leak["id"]: leak["subjects"] for leak in found["leaks"] if leak["id"] not in ALWAYS}


def allowing(*rules, **more):
    return {"network": {"allow": list(rules), **more}}


def with_secret(*rules, **more):
    return {**allowing(*rules, **more), "credentials": {"secrets": {"api": SECRET}}}


def test_the_default_has_eight_axes_and_only_the_leaks_of_any_box(user):
    [box] = explain(user)["boxes"]
    assert [axis["id"] for axis in box["axes"]] == AXES and box["refusals"] == []
    assert leaks(user) == {} and {"escape", "changes", "output"} <= {x["id"] for x in box["leaks"]}
    text = user.motte("explain").stdout
    assert len(text.split("\n")) < 32 and all(axis["title"] in text for axis in box["axes"])
    assert not user.state.exists()


def test_it_describes_what_a_run_then_records(user):
    user.sh("true")
    layers, profile = user.events("run.start")[0]["layers"], explain(user)
    assert profile["machine"]["landlock"] == layers["landlock"]
    for key, limit in layers["limits"].items():
        assert profile["machine"]["limits"][key] == limit["by"]
    found = {leak["id"] for leak in profile["boxes"][0]["leaks"]}
    assert ("soft-limit" in found) == layers["limits"]["memory_mb"]["soft"]


def test_each_wall_has_its_own_way_out(user):
    microvm.make_ready(user)
    flags = [["--boundary", name]
             for name in ("container", "process", "gvisor", "microvm", "wasm", "vm")]
    boxes = [explain(user, *each)["boxes"][0] for each in [*flags, [*flags[3], "--emulate"]]]
    assert len({box["leaks"][0]["text"] for box in boxes}) == len(boxes)
    assert "names" in leaks(user, *flags[1]) and "names" not in leaks(user, *flags[0])
    assert "no hardware isolation" in boxes[-1]["axes"][0]["text"] and not boxes[-1]["refusals"]


def test_an_old_landlock_leaves_sockets_beneath_grants(user, capped):
    def found(version):
        fault = f"-einject=landlock_create_ruleset:retval={version}"
        strace = [need("strace"), "-o/dev/null", fault]
        done = user.host(*strace, capped(9), "explain", "--read", "/usr/share", "--json")
        return {leak["id"] for leak in json.loads(done.stdout)["boxes"][0]["leaks"]}
    assert found(8) - found(9) == {"sockets-beneath"}


@pytest.mark.parametrize("flags, reason", [
    (["--boundary", "process", "--publish", "3000"], "network.publish"),
    (["--boundary", "wasm"], "install wasmer"),
    (["--boundary", "microvm", "--emulate"], "motte prepare microvm"),
    (["--read", "/no/such/path"], "/no/such/path"),
])
def test_what_a_run_would_refuse_is_said_first(user, flags, reason):
    assert reason in json.dumps(explain(user, *flags)["boxes"][0]["refusals"])
    assert "WOULD NOT START" in user.motte("explain", *flags).stdout.split("\n")[1]
    assert reason in user.sh("true", *flags, status=125).stderr


HOST = "api.example.com"
READS = {"host": HOST, "methods": ["GET"]}
TUNNEL = {"host": HOST, "tunnel": True}
WRITES = ["POST", "PUT", "PATCH", "DELETE"]

# A leak, its subject, a sandbox that has it, and a like one that does not.
CASES = [
    ("upload", HOST, allowing(HOST), allowing(READS)),
    ("upload", HOST, allowing({"host": HOST, "confirm": ["POST"]}),
     allowing(HOST, {"host": HOST, "confirm": WRITES})),
    ("upload", HOST, allowing(HOST, deny=[{"host": HOST, "paths": ["/x"]}]),
     allowing(HOST, deny=[{"host": "*.example.com", "methods": WRITES}])),
    ("request", HOST, allowing(READS), allowing({**READS, "expires": "2020-01-01"})),
    ("tunnel", HOST, allowing(TUNNEL), allowing(HOST)),
    ("tunnel", HOST, {**allowing(TUNNEL), "credentials": {"secrets": {"api": {
        **SECRET, "optional": True}}}}, with_secret(HOST)),
    ("raw-port", f"{HOST}:22", allowing(f"{HOST}:22"), allowing(f"{HOST}:22", deny=[HOST])),
    ("open-host", "gist.github.com", allowing("gist.github.com"), allowing("notgithub.com")),
    ("open-host", "s3.amazonaws.com", allowing("s3.amazonaws.com"), allowing("a.s3.amazonaws.com")),
    ("wildcard", "*.example.com", allowing("*.example.com"), allowing(HOST)),
    ("shared-wildcard", "*.github.io", allowing("*.github.io"), allowing("*.acme.github.io")),
    ("localhost", "localhost:11434", allowing("localhost:11434"), allowing(f"{HOST}:11434")),
    ("localhost", HOST, allowing({"host": HOST, "address": "127.0.0.1"}),
     allowing({"host": HOST, "address": "11.22.33.1"})),
    ("inside-address", HOST, allowing({"host": HOST, "private": True}), allowing(HOST)),
    ("inside-address", "10.22.33.1", allowing("10.22.33.1"), allowing("11.22.33.1")),
    ("published-port", "3000", allowing(publish=[3000]), {}),
    ("ask", "any host", allowing(egress="ask"), {}),
    ("secret-host", HOST, with_secret(READS), allowing(READS)),
    ("secret-write", HOST, with_secret(HOST), with_secret(READS)),
    ("graphql", HOST, with_secret({"host": HOST, "paths": ["/graphql"]}),
     with_secret({"host": HOST, "paths": ["/graphql"], "confirm": ["POST"]})),
    ("graphql", "api.github.com", allowing("api.github.com"),
     allowing({"host": "api.github.com", "paths": ["/repos/**"]})),
    ("unwary", "after_untrusted: allow", with_secret(HOST, after_untrusted="allow"),
     with_secret(HOST)),
    ("live-workspace", "~/work", {"filesystem": {"inputs": "live"}},
     {"filesystem": {"inputs": "read_only"}}),
    ("direct-workspace", "~/work", {"filesystem": {"inputs": "direct"}},
     {"filesystem": {"inputs": "live"}}),
    ("write-grant", "~/data", {"filesystem": {"write": ["~/data"]}},
     {"filesystem": {"read": ["~/data"]}}),
    ("socket-grant", "~/socket", {"filesystem": {"write": ["~/socket"]}},
     {"filesystem": {"write": ["~/data"]}}),
    ("kept-home", "mine", {"filesystem": {"home": "mine"}}, {}),
    ("kept-cache", "~/.npm", {"filesystem": {"caches": ["~/.npm"]}}, {}),
    ("setup", HOST, {"setup": {"dockerfile": "Dockerfile", "allow": [HOST]}},
     {"setup": {"dockerfile": "Dockerfile"}}),
    ("variable", "EDITOR", {"env": {"pass": ["EDITOR"]}}, {"env": {"set": {"EDITOR": "vi"}}}),
    ("raw-credential", "AWS_SECRET_ACCESS_KEY", {"env": {"pass": ["AWS_SECRET_ACCESS_KEY"]}},
     {"env": {"pass": ["TOKENIZERS_PARALLELISM"]}}),
    ("credential-file", "~/.config/gh", {"filesystem": {"read": ["~/settings"]}},
     {"filesystem": {"read": ["~/settings"], "hide": ["~/.config/gh"]}}),
]


@pytest.fixture
def furnished(user):
    (user.home / "data").mkdir()
    user.write(user.home / ".config/gh/hosts.yml", "made up")
    (user.home / "settings").symlink_to(".config")
    with socket.socket(socket.AF_UNIX) as server:
        folder = os.open(user.home, os.O_PATH)
        server.bind(f"/proc/self/fd/{folder}/socket")
        os.close(folder)
    return user


def test_each_leak_follows_from_the_policy(furnished):
    for leak, subject, leaky, tight in CASES:
        assert leaks(furnished, *furnished.policy(**leaky)).get(leak) == [subject], leaky
        assert leak not in leaks(furnished, *furnished.policy(**tight)), tight
    furnished.write(".env", "made up")
    assert leaks(furnished) == {}
    assert leaks(furnished, "--show", ".env") == {"credential-file": ["~/work/.env"]}
    furnished.host("sh", "-c", "git init -q; git add .env")
    assert leaks(furnished) == {"credential-file": ["~/work/.env"]}
    assert leaks(furnished, "--hide", ".env*") == {}


def test_a_tool_has_leaks_of_its_own(user):
    def of_tool(ssh_agent=False, **sandbox):
        tools = {"make": {"program": "/usr/bin/env", "ssh_agent": ssh_agent, "sandbox": sandbox}}
        assert leaks(user, *user.policy(tools=tools)) == {}
        return leaks(user, *user.policy(tools=tools), box="make")
    assert of_tool() == {}
    assert of_tool(**with_secret(READS))["tool-hijack"] == ["its secrets", "its network"]
    assert set(of_tool(True)) == {"ssh-agent", "tool-hijack"}
    assert set(of_tool(True, filesystem={"execute": ["env"]})) == {"ssh-agent"}
    assert explain(user, *user.policy(tools={"no-such": {}}))["missing_tools"] == ["no-such"]


def follow(policy, changes):
    """Makes the edits to a resolved policy, as a person would."""
    for change in changes:
        tool = policy["sandbox"].get("tools", {}).get(change["box"])
        sandbox = (tool or policy)["sandbox"]
        rules = sandbox["network"]["allow"]
        for edit in change["edits"]:
            if "rule" in edit and "key" not in edit:
                rules[edit["rule"]["index"]] = None
                continue
            *sections, key = edit["key"].split(".")
            holder = tool if key == "ssh_agent" else sandbox
            if "rule" in edit:
                holder = rules[index := edit["rule"]["index"]]
                holder = rules[index] = {"host": holder} if isinstance(holder, str) else holder
            for section in sections:
                holder = holder[section]
            if edit["do"] == "set":
                holder[key] = edit["value"]
            elif edit["do"] == "add":
                holder[key] = holder.get(key, []) + edit["value"]
            elif "value" not in edit:
                del holder[key]
            elif isinstance(holder[key], dict):
                del holder[key][edit["value"]]
            else:
                holder[key].remove(edit["value"])
    for box in [policy, *policy["sandbox"].get("tools", {}).values()]:
        network = box["sandbox"]["network"]
        network["allow"] = [rule for rule in network["allow"] if rule]
    return policy


def careless_policies(user):
    two_hosts = {**SECRET, "hosts": [HOST, "localhost:8443"]}
    everything = {
        "filesystem": {"inputs": "direct", "read": ["~/settings", "~/.config/gh", "~/gone"],
                       "write": ["~/data", "~/socket"], "home": "mine"},
        "env": {"pass": ["GH_TOKEN"], "set": {"DB_PASSWORD": "made up"}},
        **allowing(HOST, "localhost:8443", "*.github.io", {"host": "github.com", "tunnel": True},
                   "db.example.com:5432",
                   egress="ask", publish=[3000], after_untrusted="allow"),
        "credentials": {"secrets": {"api": two_hosts}},
    }
    of_tool = {**everything, "filesystem": {"write": ["~/data"], "home": "its"},
               **allowing(HOST, "localhost:8443"), "boundary": "gvisor"}
    tools = {"lender": {"program": "/usr/bin/env", "ssh_agent": True, "sandbox": of_tool},
             "installer": {"program": "/usr/bin/env", "sandbox": allowing("github.com")},
             "light": {"program": "/usr/bin/env", "sandbox": {"boundary": "process"}}}
    yield from (user.policy(**leaky) for _, _, leaky, _ in CASES)
    yield user.policy(**everything, tools=tools, boundary="process")
    yield user.policy(filesystem={"execute": ["sh"]}, limits={"cpu": 0.5})
    yield from (["-p", preset] for preset in ("claude", "codex", "gh"))


@pytest.mark.parametrize("threat", THREATS)
def test_following_the_advice_makes_a_policy_fit(furnished, threat):
    user, followed = furnished, 0
    need("runsc")
    for flags in careless_policies(user):
        done = user.motte("explain", *flags, "--threat", threat, "--json", status=None)
        verdict = json.loads(done.stdout)["threat"]
        assert done.returncode == bool(verdict["changes"]) == (not verdict["fits"])
        if verdict["fits"]:
            continue
        resolved = json.loads(user.motte("check", flags[1], "--json", status=None).stdout)
        mended = user.policy(**follow(resolved, verdict["changes"])["sandbox"])
        left = explain(user, *mended, "--threat", threat, status=None)["threat"]["changes"]
        # What only a better machine can give is all that may be left, and was said before.
        assert not any(change["edits"] for change in left), (flags, left)
        assert ([change["needs"] for change in left] ==
                [change["needs"] for change in verdict["changes"] if "needs" in change])
        assert bool(left) == (threat == "multi-tenant"), (flags, left)
        followed += 1
    assert followed >= 5


def test_each_threat_asks_for_more(user):
    def unfit(*flags):
        return [threat for threat in THREATS
                if user.motte("explain", *flags, "--threat", threat, status=None).returncode]
    need("runsc")
    bounded = user.policy(limits={"wall_clock_s": 60, "disk_mb": 64})
    assert unfit() == unfit(*bounded) == unfit("-p", "claude", "-p", "gh") == THREATS[1::2]
    assert unfit(*bounded, "--boundary", "gvisor") == ["multi-tenant"]
    assert unfit(*bounded, *microvm.make_ready(user)) == THREATS[1::2]
    assert unfit("--inputs", "direct") == THREATS
    assert unfit("--inputs", "live") == unfit("--secret", f"API_TOKEN@{HOST}") == THREATS
    assert "choose accident" in user.motte("explain", "--threat", "x", status=125).stderr


def test_the_text_says_each_edit_and_is_safe_to_show(user):
    (odd := user.home / ("\x1b[2J" + "é" * 120)).mkdir()
    flags = ["--write", odd, "--tunnel", HOST, "--threat", "untrusted-code"]
    text = user.motte("explain", *flags, status=1).stdout
    assert "\x1b" not in text and "\\x1b[2J" in text and max(map(len, text.split("\n"))) <= 100
    assert text.encode()  # no character was cut in two
    for step in ("set `boundary: \"gvisor\"`", "from `filesystem.write`", "does not fit",
                 f"set `tunnel: false` in the rule for {HOST} (--tunnel)"):
        assert step in " ".join(text.split())


def test_it_reads_no_secret_and_uses_no_network(user):
    source = user.write(user.top / "token", "made-up-value")
    secrets = {name: {"from": origin, "env": name, "hosts": [HOST]} for name, origin in {
        "A": f"file:{source}", "B": "env:API_TOKEN", "C": ["touch", str(user.top / "ran")]}.items()}
    flags = user.policy(**allowing(HOST), credentials={"secrets": secrets},
                        env={"set": {"DB_PASSWORD": "made-up-value"}})
    log = user.top / "calls"
    strace = [need("strace"), "-f", "-o", log, "-etrace=open,openat,openat2,socket", MOTTE]
    done = user.host(*strace, "explain", *flags, "--json", env={"API_TOKEN": "made-up-value"})
    calls = log.read_text()
    assert flags[1] in calls and str(source) not in calls and "AF_INET" not in calls
    assert "made-up-value" not in done.stdout and not (user.top / "ran").exists()


def test_hiding_in_a_direct_workspace_is_foreseen(user):
    for inputs in "direct", "live":
        told = user.motte("explain", "--inputs", inputs, "--hide", "*.pem").stdout
        assert ("WOULD NOT START" in told) == (inputs == "direct")


def test_what_only_a_mount_could_give_is_foreseen(user):
    flags = ["--read", "README"]
    user.write("README")
    user.host("git", "init", "-q")
    for boundary, status in [("process", 125), ("container", 0)]:
        user.motte("run", *flags, "--boundary", boundary, "true", status=status)
        told = user.motte("explain", *flags, "--boundary", boundary).stdout
        assert ("WOULD NOT START" in told) == bool(status)


def test_it_lists_branches_and_deny_rules(user):
    flags = user.policy(**allowing(
        {"host": "git.example.com", "push": ["agent/**"], "private": True}, egress="public",
        deny=["paste.example.com", {"host": "git.example.com", "push": ["main"]}]))
    said = " ".join(user.motte("explain", *flags).stdout.split())
    assert "Allowed: pushes to agent/** on git.example.com." in said
    assert "Denied: paste.example.com; pushes to main on git.example.com." in said
    assert "lets it lead to a private address" in said and "It resolves" not in said


def test_it_says_which_requests_to_a_site_wait(user):
    def said(*rules):
        flags = user.policy(**allowing(*rules, sites=["https://api.example.com"]),
                            credentials={"secrets": {"api": SECRET}})
        return " ".join(user.motte("explain", *flags).stdout.split())

    login = {"host": "api.example.com", "methods": ["POST"], "paths": ["/login"]}
    assert "such as a write or a WebSocket, waits for approval" in said()
    assert "without approval" not in said()
    assert said(login).count(
        "without approval. This applies only to POST on api.example.com at /login.") == 2
    both = said(login, {**login, "confirm": ["POST"]})
    assert "Waits for approval: POST on api.example.com at /login." in both
    assert "without approval" not in both
