"""`motte mcp` as a server: the protocol, its limits, and the life of its box."""
import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from conftest import MOTTE, SOURCE, need_node_20, wait_for
from mcp_clients import ByHand, Official, text_of

AGENTS = os.environ["MOTTE_TEST_AGENTS"]


def has_ended(user):
    return list(user.state.glob("runs/*/end.json"))


def test_versions_and_bad_messages(user):
    box = ByHand(user, version="2024-11-05")
    assert box.hello["protocolVersion"] == "2024-11-05"
    assert box.ask("initialize", protocolVersion="2999-01-01")["result"][
        "protocolVersion"] == "2025-11-25"
    assert box.ask("resources/list")["error"]["code"] == -32601
    for line, code, number in [("{", -32700, None), ("[]", -32600, None), ('{"id": 7}', -32600, 7),
                               ('{"params": {"a": "\\ud800"}, "id": "x"}', -32700, "x")]:
        box.send_line(line)
        reply = box.receive()
        assert (reply["error"]["code"], reply["id"]) == (code, number)
    box.send_line("\r")
    box.notify("notifications/unheard-of")
    box.notify("tools/call", name="write_file", arguments={"path": "unasked", "content": ""})
    assert "nested" in box.ask("ping", a=json.loads("[" * 70 + "]" * 70))["error"]["message"]
    large = box.ask("tools/call", name="write_file",
                    arguments={"path": "large", "content": "x" * (8 << 20)})
    assert "larger than 8" in large["error"]["message"]
    assert "needs the argument `command`" in box.error("run_command")
    assert "NUL" in box.error("run_command", command="true\0; false")
    assert "python, javascript, shell" in box.error("run_code", language="perl", code="")
    assert box.sh("ls", directory=None)["stdout"] == ""
    assert box.close() == ""


@pytest.mark.parametrize("mode, version", [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_newer_client(user, mode, version):
    """To choose a version it starts a server, terminates it, and starts another at once."""
    earlier = ByHand(user)
    earlier.sh("echo kept > a")
    earlier.close()
    box = Official(user, "--name", "mine", "--from", "last", "--allow", "docs.example.com",
                   env={"NEGOTIATION": json.dumps(mode)})
    assert box.use("getNegotiatedProtocolVersion") == {"result": version}
    assert box.use("getServerVersion")["result"]["name"] == "motte"
    assert "docs.example.com" in box.use("getInstructions")["result"]
    assert box.sh("cat a; echo more >> a")["stdout"] == "kept\n"
    assert "needs the argument" in box.error("run_command")
    assert "no tool" in box.use("callTool", {"name": "apply"})["thrown"]
    box.close()
    assert "+more" in user.motte("diff", "last").stdout


def test_requests_that_name_their_version(user):
    def meta(version="2026-07-28", capabilities={}):
        return {"io.modelcontextprotocol/protocolVersion": version,
                "io.modelcontextprotocol/clientCapabilities": capabilities}

    box = ByHand(user, version="2026-07-28")
    assert box.hello["protocolVersion"] == "2025-11-25"
    found = box.ask("server/discover", _meta=meta())["result"]
    assert found["supportedVersions"][:2] == ["2026-07-28", "2025-11-25"]
    listed = box.ask("tools/list", _meta=meta())["result"]
    called = box.ask("tools/call", name="list_files", _meta=meta())["result"]
    for result in found, listed:
        assert (result["ttlMs"], result["cacheScope"]) == (0, "private")
    for result in found, listed, called:
        assert result["resultType"] == "complete"
        assert result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "motte"
    assert box.ask("tools/list")["result"] == {"tools": listed["tools"]}

    touch = dict(name="run_command", arguments={"command": "touch a"})
    refused = box.ask("tools/call", **touch, _meta=meta("2999-01-01"))["error"]
    assert (refused["code"], refused["data"]) == (
        -32022, {"supported": found["supportedVersions"], "requested": "2999-01-01"})
    for wrong in meta(7), meta(capabilities=None):
        assert box.ask("tools/call", **touch, _meta=wrong)["error"]["code"] == -32602
    assert box.ask("server/discover")["error"]["code"] == -32602
    assert box.sh("ls")["stdout"] == ""
    box.ask("tools/call", **touch, _meta=meta())
    assert box.sh("ls")["stdout"] == "a\n"


def test_calls_overlap_up_to_a_limit_and_can_be_cancelled(user):
    box = ByHand(user)
    box.sh("mkfifo /tmp/pipe")
    waiting = box.begin("run_command", command="cat /tmp/pipe")
    assert box.ask("ping")["result"] == {}
    box.begin("run_command", command="echo across > /tmp/pipe")
    replies = {reply["id"]: reply["result"] for reply in (box.receive(), box.receive())}
    assert replies[waiting]["structuredContent"]["stdout"] == "across\n"

    def count():
        return box.sh("cat /proc/[0-9]*/comm | grep -c sleep")["stdout"]

    sleepers = [box.begin("run_command", command="sleep 60") for _ in range(15)]
    wait_for(lambda: count() == "15\n")
    sleepers.append(box.begin("run_command", command="sleep 60"))
    assert "16 calls" in box.error("run_command", command="true")
    for number in sleepers:
        box.notify("notifications/cancelled", requestId=number)
    wait_for(lambda: not box.call("list_files")["isError"])
    wait_for(lambda: count() == "0\n")
    assert box.close() == ""
    assert [event.get("error") for event in user.events("action")].count("cancelled") == 16


def test_a_long_call_tells_of_progress(user):
    box = ByHand(user)
    box.send("tools/call", name="run_command", arguments={"command": "sleep 60"},
             _meta={"progressToken": "t"})
    told = box.receive()
    assert (told["method"], told["params"]["progressToken"]) == ("notifications/progress", "t")


@pytest.mark.parametrize("how", ["closes", "terminates", "kills"])
def test_the_box_ends_with_its_client_and_the_changes_wait(user, how):
    box = ByHand(user)
    box.begin("run_command", command="echo kept > a; sleep 60")
    wait_for(lambda: box.fields("show_changes")["changes"])
    if how == "closes":
        box.close()
        assert has_ended(user) and "made 1 change" in box.log.read_text()
    else:
        os.killpg(box.process.pid, signal.SIGTERM if how == "terminates" else signal.SIGKILL)
        wait_for(lambda: has_ended(user))
    assert not user.events("run.end")[0].get("interrupted") and not (user.work / "a").exists()
    assert ByHand(user, "--from", "last").read("a") == ["kept\n"]


def test_the_deadline_is_final(user):
    box = ByHand(user, "--timeout", "2.5")
    assert "2.5 s" in box.hello["instructions"]
    assert "deadline" in box.error("run_command", command="echo kept > a; sleep 60")
    assert "deadline" in box.error("read_file", path="a")
    assert "+kept" in box.fields("show_changes")["changes"]
    box.close()
    assert len(user.runs()) == 1


def test_the_user_resets_and_stops_the_box(user):
    box = ByHand(user, "--name", "mine")
    box.sh("touch a")
    box.begin("run_command", command="touch b; sleep 60")
    wait_for(lambda: "b" in user.motte("exec", "mine", "--", "ls").stdout)
    user.motte("reset", "mine")
    assert "reset" in text_of(box.receive()["result"])
    after = box.sh("ls")
    assert after["stdout"] == "" and "reset" in after["notes"][0]
    assert "notes" not in box.sh("touch c")
    user.motte("stop", "mine")
    other = ByHand(user, "--name", "mine")
    assert "stopped" in box.error("run_command", command="touch d")
    assert other.sh("ls")["stdout"] == ""
    assert box.fields("show_changes", stat=True)["changes"].split() == ["added", "c"]


def test_a_server_that_cannot_start_names_the_mend(user):
    for folder in "/", user.home:
        refused = user.motte("mcp", cwd=folder, status=125)
        assert '"--workspace"' in refused.stderr and refused.stdout == ""
    user.write("a")
    assert ByHand(user, "--workspace", user.work, cwd="/").sh("ls")["stdout"] == "a\n"
    assert ByHand(user, "--inputs", "none", cwd=user.home).sh("ls")["stdout"] == ""
    refused = user.motte("mcp", "--read", "/no/such/folder", status=125)
    assert "/no/such/folder" in refused.stderr and refused.stdout == ""


@pytest.mark.parametrize("agent", ["claude", "gemini"])
def test_an_agent_connects_by_the_lines_in_the_manual(user, agent):
    if not shutil.which(agent, path=AGENTS):
        pytest.skip(f"{agent} is not installed; `make e2e` does that")
    if agent == "gemini":
        need_node_20(agent)
    page = (SOURCE / "docs/integrations/mcp.md").read_text()
    line = re.search(f"`({agent} mcp add .*?)`", page)[1]
    env = {"PATH": f"{os.path.dirname(MOTTE)}:{AGENTS}:/usr/bin:/bin",
           "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    user.host(*line.split(), env=env)
    assert "Connected" in user.host(agent, "mcp", "list", env=env, stderr=subprocess.STDOUT).stdout
    assert wait_for(lambda: has_ended(user))


def test_a_call_that_the_end_of_stdin_cancels_is_reported(user):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
            "params": {"name": "run_command", "arguments": {"command": "sleep 600"}}}
    assert "were cancelled" in user.motte("mcp", input=json.dumps(call) + "\n").stderr
    assert "were cancelled" not in user.motte("mcp", input="").stderr
