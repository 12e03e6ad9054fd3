"""The tools of `motte mcp`."""
import base64
import hashlib
import json
import os
import re

import pytest

import microvm
from conftest import MOTTE, need, wait_for
from mcp_clients import ByHand, Official, beside_the_sdk, text_of

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)) * 300


def test_a_session_with_the_official_client(user):
    user.write("notes.txt", "one\n")
    key = user.write("../private/key", "made-up secret")
    shared = user.write("../shared/data", "granted text").resolve()
    box = Official(user, "--read", shared.parent, "--allow", "docs.example.com")
    told = box.use("getInstructions")["result"]
    for part in str(user.work), str(shared.parent), "docs.example.com", "`motte apply`":
        assert part in told
    tools = {tool["name"]: tool for tool in box.use("listTools")["result"]["tools"]}
    assert "docs.example.com" in tools["run_command"]["description"]
    assert {name for name, tool in tools.items() if tool["annotations"]["readOnlyHint"]} == {
        "read_file", "list_files", "show_changes", "list_checkpoints"}
    assert box.use("ping") == {"result": {}}

    assert box.sh("echo two >> notes.txt; pwd; echo oops >&2; exit 3") == {
        "exit_code": 3, "timed_out": False, "stdout": f"{user.work}\n", "stderr": "oops\n"}
    assert box.fields("write_file", path="lib/sums.py", content="SIX = 6\n") == {"bytes": 8}
    assert box.fields("run_code", language="python", directory="lib",
                      code="import sums; print(sums.SIX * 7)")["stdout"] == "42\n"
    assert box.fields("run_code", language="javascript",
                      code="console.log(require('path').basename('a/b'))")["stdout"] == "b\n"
    box.sh("rm -rf lib/__pycache__; ln -s notes.txt link")
    assert box.fields("list_files", depth=2) == {"truncated": False, "entries": [
        {"name": "lib", "type": "directory"}, {"name": "lib/sums.py", "type": "file", "size": 8},
        {"name": "link", "type": "symlink", "target": "notes.txt"},
        {"name": "notes.txt", "type": "file", "size": 8}]}
    box.fields("write_file", path="/tmp/a.png", encoding="base64",
               content=base64.b64encode(PNG).decode())
    (image,) = box.read("/tmp/a.png")
    assert (image["mimeType"], base64.b64decode(image["data"])) == ("image/png", PNG)

    assert box.read(str(shared)) == ["granted text"]
    assert "No such file" in box.error("read_file", path=str(key))
    assert "Read-only" in box.error("write_file", path=str(shared), content="x")
    assert "+two" in box.fields("show_changes")["changes"]
    assert len(box.fields("show_changes", stat=True)["changes"].splitlines()) == 3
    assert box.fields("request_access", kind="host", target="no such host",
                      reason="To see.")["decision"] == "refused"
    late = box.call("run_command", command="echo begun; sleep 60", timeout_s=0.3)
    assert late["isError"] and late["structuredContent"]["timed_out"]
    assert "no tool" in box.use("callTool", {"name": "apply"})["thrown"]

    box.close()
    assert (user.work / "notes.txt").read_text() == "one\n"
    user.motte("verify", "last")
    user.motte("apply", "last")
    assert (user.work / "notes.txt").read_text() == "one\ntwo\n"


@pytest.mark.parametrize("boundary", ["process", "gvisor", "microvm"])
def test_the_other_boundaries(user, boundary):
    flags = microvm.make_ready(user) if boundary == "microvm" else ["--boundary", boundary]
    if boundary == "gvisor":
        need("runsc")
    box = ByHand(user, *flags)
    box.fields("write_file", path="a", content="one\n")
    assert box.sh("cat a; echo two >> a")["stdout"] == "one\n"
    assert box.read("a") == ["one\ntwo\n"]
    assert "+two" in box.fields("show_changes")["changes"]
    if boundary == "process":
        assert "motte grant" in box.error("request_access", kind="read", target="/srv", reason="?")
    box.close()
    assert "+two" in user.motte("diff", "last").stdout


def test_background_processes_last_and_a_timeout_ends_a_job(user):
    box = ByHand(user)
    count = "cat /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -o 'sleep 6[0-9]' | sort"
    box.sh("sleep 61 &")
    late = box.call("run_command", command="sleep 62 & echo begun; sleep 63", timeout_s=1.5)
    assert late["structuredContent"]["stdout"] == "begun\n" and "timeout_s" in text_of(late)
    wait_for(lambda: box.sh(count)["stdout"] == "sleep 61\n")
    flood = box.call("run_command", command="yes", timeout_s=1)["structuredContent"]
    assert flood["timed_out"] and flood["stdout_omitted_bytes"]
    assert box.sh("kill -TERM $$")["exit_code"] == 143
    assert "nowhere" in box.error("run_command", command="true", directory="nowhere")


def test_large_code_runs_and_is_kept_with_its_output(user):
    box = ByHand(user)
    filler = "x" * 300000
    programs = {"shell": f"# {filler}\ncat\necho done", "python": f"'{filler}'\nprint('done')",
                "javascript": f"'{filler}';\nconsole.log('done')"}
    for language, code in programs.items():
        assert box.fields("run_code", language=language, code=code)["stdout"] == "done\n"
    whole = "".join(f"{number}\n" for number in range(1, 100001))
    result = box.sh("seq 100000")
    head, cut, tail = re.split(r"\n\[motte: (\d+) of \d+ bytes were cut here\]\n", result["stdout"])
    assert whole.startswith(head) and whole.endswith(tail) and len(result["stdout"]) < 25000
    assert int(cut) == result["stdout_omitted_bytes"] == len(whole) - len(head) - len(tail)
    assert box.sh(r"printf 'é\377\0\033[2J'")["stdout"] == r"é\xff\x00\x1b[2J"
    box.fields("write_file", path="a", content="written text")
    box.close()

    events = user.events()
    kept = [(event["seq"], name, file["hash"]) for event in events if event.get("via") == "mcp"
            for name, file in event.get("kept", {}).items()]
    expected = [*(("code", code) for code in programs.values()), ("stdout", whole),
                ("content", "written text")]
    for name, text in expected:
        digest = hashlib.sha256(text.encode()).hexdigest()
        assert (name, digest) in [each[1:] for each in kept]
        assert next(user.state.glob(f"runs/*/kept/{digest}")).read_text() == text
    assert kept[0][0] < next(each["seq"] for each in events if "bash" in each.get("argv", []))


def test_reading_files(user):
    lines = [f"line {number}\n" for number in range(1, 20001)]
    saved = "\ufeffé\r\n\uef80 no newline"
    for name, content in {"long": "".join(lines), "wide": "é" * 99999, "saved": saved, "empty": "",
                          "latin": b"caf\xe9\n", "binary": b"\x7fELF\0\1",
                          "gif": "GIF89a, a format", "large.png": PNG * 50}.items():
        user.write(name, content)
    box = ByHand(user)
    assert box.read("saved") == [saved] and box.read("gif") == ["GIF89a, a format"]
    text, note = box.read("long", first_line=7, line_count=2)
    assert text == "line 7\nline 8\n" and "first_line 9" in note
    assert box.read("long", first_line=20000, line_count=1) == ["line 20000\n"]
    assert "only 20000 lines" in box.read("long", first_line=20001)[0]
    pages = [box.read("long")]
    while len(pages[-1]) > 1:
        pages.append(box.read("long", first_line=int(re.search(r"(\d+)\]", pages[-1][1])[1])))
    assert len(pages) > 3 and "".join(page[0] for page in pages) == "".join(lines)
    text, note = box.read("wide")
    assert set(text) == {"é"} and "line 1 was cut" in note
    assert "empty" in box.read("empty")[0]
    text, note = box.read("latin")
    assert text == "caf\\xe9\n" and "UTF-8" in note
    assert "7f 45 4c 46 00 01" in box.read("binary")[0]
    assert "larger than 3" in box.error("read_file", path="large.png")
    assert "directory" in box.error("read_file", path=".")
    assert "/dev/zero" in box.error("read_file", path="/dev/zero")


def test_writing_and_listing(user):
    box = ByHand(user)
    content = "\ufeff\0\r\n\uef80" + "x" * (3 << 20)
    box.fields("write_file", path="~/a b/-c", content=content)
    assert hashlib.sha256(content.encode()).hexdigest() in box.sh("sha256sum ~/a*/-c")["stdout"]
    assert "not base64" in box.error("write_file", path="a", content="a!", encoding="base64")
    assert text_of(box.call("list_files")) == "The folder is empty."
    box.fields("write_file", path="a", content="")
    box.sh(r"printf odd > $'\xff\n'; mkdir many; cd many; touch $(seq 600)")
    assert text_of(box.call("list_files")) == "a (0 B)\nmany/\n\\xff\\n (3 B)"
    assert box.read(box.fields("list_files")["entries"][-1]["name"]) == ["odd"]
    many = box.fields("list_files", path="many")
    assert many["truncated"] and len(many["entries"]) == 500
    assert "truncated" in many["notes"][0]
    assert "Not a directory" in box.error("list_files", path="a")


def test_the_model_hears_of_denials_and_only_the_user_can_lift_them(user, internet):
    host = "docs.example.com"
    server = internet.web(host, port=80, tls=False)
    box = ByHand(user)
    assert "no network" in box.hello["instructions"]
    fetch = f"curl -fsS http://{host}/"
    denied = box.call("run_command", command=fetch)
    (note,) = denied["structuredContent"]["notes"]
    assert "denied" in note and host in note and note in text_of(denied)
    assert ":5432" in box.sh(f"echo > /dev/tcp/{host}/5432")["notes"][0]
    assert "notes" not in box.sh("true")

    wish = dict(kind="host", target=host, reason="For the manual.")
    assert "no argument `approve`" in box.error("request_access", **wish, approve=True)
    asked = box.fields("request_access", **wish, wait_s=1)
    (request,) = json.loads(user.motte("requests", "--json").stdout)
    assert asked["decision"] == "pending" and f"motte approve {request['id']}" in asked["notes"][0]
    assert request["reason"] == "For the manual."
    assert box.sh(f"{MOTTE} approve {request['id']} || {fetch}")["exit_code"]
    assert server.connections == 0
    user.motte("approve", request["id"])
    assert box.sh(fetch)["exit_code"] == 0 and server.connections == 1


def test_an_approver_decides(user):
    wanted, other = (user.write(f"../{name}/a", name) for name in ("wanted", "other"))
    box = ByHand(user, *user.policy(approvals={"command": ["/bin/grep", "-q", "wanted"]}))
    for path, decision in (wanted, "granted"), (other, "refused"):
        assert box.fields("request_access", kind="read", target=str(path.parent),
                          reason="To read it.")["decision"] == decision
    assert box.read(str(wanted)) == ["wanted"]
    box.error("read_file", path=str(other))


def test_the_example_agent(user, internet):
    user.write("adder.py", "def add(a, b):\n    return a - b\n")
    test = "python3 -Bc 'import adder; assert adder.add(2, 3) == 5' && env"
    script = [("run_command", {"command": test}), ("read_file", {"path": "adder.py"}),
              ("write_file", {"path": "adder.py", "content": "def add(a, b):\n    return a + b\n"}),
              ("run_command", {"command": test}), ("show_changes", {})]
    asked = []

    def model(request):
        asked.append(json.loads(request.body))
        parts = [{"type": "tool_use", "id": f"use_{len(asked)}", "name": name, "input": arguments}
                 for name, arguments in script[len(asked) - 1:len(asked)]]
        request.reply(json.dumps({"content": parts or [{"type": "text", "text": "Mended."}]}))

    internet.web("api.anthropic.com", routes={"/v1/messages": model})
    done = user.host(*beside_the_sdk(user, "examples/mcp/agent.mjs"), "Mend the sum.", env={
        "ANTHROPIC_API_KEY": "made-up-key", "MODEL": "scripted", "NODE_EXTRA_CA_CERTS": internet.ca,
        "PATH": f"{os.path.dirname(MOTTE)}:/usr/bin:/bin"})
    assert done.stdout == "Mended.\n" and "motte apply" in asked[0]["system"]
    failed, source, _, passed, changes = (text_of(message["content"][0])
                                          for message in asked[-1]["messages"][2::2])
    assert "AssertionError" in failed and "a - b" in source and "+    return a + b" in changes
    assert "[exit code 0]" in passed and "PATH=" in passed and "made-up-key" not in passed
    user.motte("apply", "last")
    user.host("sh", "-c", test)
