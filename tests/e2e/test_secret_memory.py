"""Only the supervisor and the one gateway that needs it hold a secret or a CA's key in memory."""
import base64
import re
from pathlib import Path

import pytest

from test_tools import API, get, script, secret, web

AGENTS, GHS, GITS = "agents-token-5c1e07b2a9", "ghs-token-81d4f06e3b77", "gits-token-0a9be3c4d215"
PASSWORD = "database-password-6f20c1"


def descendants(pid):
    children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
                for child in (task / "children").read_text().split()]
    return [pid, *(below for child in children for below in descendants(child))]


def name_of(pid):
    return Path(f"/proc/{pid}/comm").read_text().strip()


def memory_of(pid):
    """All that the process can have written."""
    ranges = re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.M)
    parts = []
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end in ranges:
            memory.seek(int(start, 16))
            parts.append(memory.read(int(end, 16) - int(start, 16)))
    return b"".join(parts)


def holders(memories, *needles):
    return sorted(name_of(pid) for pid, memory in memories.items()
                  if any(needle in memory for needle in needles))


def spellings(value):
    """A part will do, since malloc overwrites the start of what is freed."""
    raw = value.encode()
    return raw[-10:], raw.hex().encode()[-20:], base64.b64encode(raw[:18])[-16:]


def ca_key(gateway_memory):
    """A struct authority is a name of 32 bytes, the private key, and a point that starts with 4."""
    return re.search(rb"motte run \w{12}\0{10}(.{32})\x04", gateway_memory, re.S)[1]


@pytest.mark.root
def test_a_secret_and_a_key_reach_only_the_gateway_that_needs_them(user, internet):
    site = internet.web(API)
    user.write(".env", f"TOKEN={AGENTS}\nOTHER={GHS}\n")
    in_file = user.write(user.top / "gh-token", GHS)
    for_command = user.write(user.top / "git-token", GITS)
    body = get() + " >/dev/null; touch $1; sleep 600"
    tools = {**script(user, "gh", body, sandbox={**web(internet, API),
                                                 **secret(**{"from": f"file:{in_file}",
                                                             "env": "TOKEN"})}),
             **script(user, "git", body, sandbox={**web(internet, API), **secret(
                 **{"from": ["cat", str(for_command)], "env": "TOKEN"})})}
    flags = user.policy(tools=tools, **web(internet, API), **secret(),
                        data={"shop": {"from": "env:SHOP", "views": ["sales"]}})
    motte = user.start(
        get() + " >/dev/null; gh a & git b & until [ -e a ] && [ -e b ]; do sleep 0.02; done; "
        "echo; cat", *flags,
        env={"TOKEN": AGENTS, "SAME": AGENTS,
             "SHOP": f"postgresql://me:{PASSWORD}@db.example/shop"})
    assert sorted(seen.headers["Authorization"] for seen in site.requests) == [
        f"Bearer {token}" for token in (AGENTS, GHS, GITS)]

    user.write("new", AGENTS)
    user.motte("sync", "last")  # which searches that file for the secrets
    memories = {pid: memory_of(pid) for pid in descendants(motte.pid)}
    names = [name_of(pid) for pid in memories]
    assert [names.count(f"motte-{name}") for name in ("gateway", "tool", "watchdog")] == [3, 2, 3]
    assert "motte-workspace" in names
    for token in (AGENTS, GHS, GITS):
        assert holders(memories, *spellings(token)) == ["motte", "motte-gateway"], token
    assert holders(memories, *spellings(PASSWORD)) == ["motte"]
    for pid in memories:
        if name_of(pid) == "motte-gateway":
            key = ca_key(memories[pid])
            assert holders(memories, key[:16], key[:15:-1]) == ["motte-gateway"]


@pytest.mark.root
def test_the_init_of_a_box_without_namespaces_holds_no_secret(user, internet):
    internet.web(API)
    motte = user.start("reply=$(" + get() + "); echo; cat", "--boundary", "process",
                       *user.policy(**web(internet, API), **secret()), env={"TOKEN": AGENTS})
    memories = {pid: memory_of(pid) for pid in descendants(motte.pid)}
    assert "motte-init" in map(name_of, memories)
    assert holders(memories, *spellings(AGENTS)) == ["motte", "motte-gateway"]


def test_the_supervisors_environment_no_longer_shows_a_secret(user):
    motte = user.start("echo; cat", *user.policy(**secret(), network={"allow": [API]}),
                       env={"TOKEN": AGENTS, "PLAIN": "a-plain-value"})
    shown = Path(f"/proc/{motte.pid}/environ").read_text()
    assert "a-plain-value" in shown and AGENTS not in shown


def test_a_secrets_command_gets_the_variable_and_the_approver_does_not(user, internet):
    site = internet.web(API)
    seen = user.top / "seen"
    flags = user.policy(
        **web(internet, API),
        approvals={"command": ["sh", "-c", f'echo "$PLAIN $TOKEN" >{seen}']},
        credentials={"secrets": {
            "first": {"from": "env:TOKEN", "hosts": [API], "header": "X-First"},
            "made": {"from": ["sh", "-c", 'echo "$TOKEN-$$"'], "env": "MADE",
                     "hosts": [API], "refresh_s": 1}}})
    request = get().replace("$TOKEN", "$MADE")
    user.sh(f"motte-ask --allow other.example.com why; {request}; sleep 1.05; {request}", *flags,
            env={"TOKEN": AGENTS, "PLAIN": "plain"})
    sent = [request.headers["Authorization"] for request in site.requests]
    assert seen.read_text() == "plain \n"
    assert len(set(sent)) == 2 and all(each.startswith(f"Bearer {AGENTS}-") for each in sent)


def test_a_tools_secret_is_refreshed_and_kept_out_of_the_record(user, internet):
    site = internet.web(API)
    source = user.write(user.top / "token", GHS)
    sandbox = {**web(internet, API),
               **secret(**{"from": f"file:{source}", "env": "TOKEN", "refresh_s": 1})}
    motte = user.start(f"inbox '{get()}; read go; sleep 1.05; {get()}; /bin/echo {GITS}'",
                       *user.policy(tools=script(user, "inbox", sandbox=sandbox)))
    source.write_text(GITS)
    motte.communicate("\n")
    assert [seen.headers["Authorization"] for seen in site.requests] == [f"Bearer {GHS}",
                                                                         f"Bearer {GITS}"]
    assert ["/bin/echo", "${TOKEN}"] in [event["argv"] for event in user.events("exec")]


def test_a_runner_that_knows_no_secret_leaves_no_part_of_one_in_the_record(user):
    """Both a query and a cut would split it, and the supervisor finds only a whole secret."""
    hook = "https://hooks.example.com/services/made-up-part-31f7?key=1"
    calls = f"inbox true '{hook}'; inbox true {'x' * (65536 - 40)}'{hook[:-6]}'-tail\n"
    flags = user.policy(tools=script(user, "inbox"), network={"allow": [API]}, credentials={
        "secrets": {"hook": {"from": "env:HOOK", "hosts": [API]},
                    "long": {"from": "env:LONG", "hosts": [API]}}})
    user.sh("sh", *flags, input=calls, env={"HOOK": hook, "LONG": hook[:-6] + "-tail"})
    assert [event["argv"][2][-7:] for event in user.events("tool") if "argv" in event] == [
        "${HOOK}", "${LONG}"]
    assert "hooks.example" not in str(user.events("tool"))


@pytest.mark.parametrize("given", [{"pass": ["OTHER"]}, {"set": {"OTHER": "postgres-login-77c2"}}])
def test_a_variable_that_contains_a_short_password_is_redacted_whole(user, given):
    tools = script(user, "inbox", sandbox={"env": given})
    flags = user.policy(tools=tools, env=given,
                        data={"shop": {"from": "env:SHOP", "views": ["sales"]}})
    user.sh("""/bin/echo "$OTHER"; inbox '/bin/echo "$OTHER"'""", *flags,
            env={"SHOP": "postgresql://me:postgres@db.example/shop",
                 "OTHER": "postgres-login-77c2"})
    assert [event["argv"] for event in user.events("exec")].count(["/bin/echo", "${OTHER}"]) == 2


def test_a_runner_names_no_secret_in_what_its_tool_was_denied(user, internet):
    internet.web(API)
    tools = script(user, "inbox", get(f"{GHS}.example.com") + "; exit 1",
                   sandbox={**web(internet, API), **secret()})
    told = user.sh("inbox 2>&1; true", *user.policy(tools=tools), env={"TOKEN": GHS}).stdout
    assert "inbox was denied GET ${TOKEN}.example.com" in told
