"""The record holds no secret of the run, and with `content: false` no content."""
import base64
import hashlib
import html
import json
import os
import shlex
import signal
import socket
import struct
import urllib.parse
from pathlib import Path

import pytest

from browsers import Browser
from conftest import wait_for
from desktops import POST, Desktop, Png
from mcp_clients import ByHand
from reports import read_report
from serving import Server, output
from test_approvals import API, waiting
from test_report import document
from test_tools import get, script, web

SECRET = "Made-up/se+cret&7"
NO_CONTENT = {"record": {"content": False}}


def with_secret(user, value=SECRET, **sandbox):
    user.env["TOKEN"] = value
    return flags_of(user, network={"allow": [API]}, **sandbox,
                    credentials={"secrets": {"api": {"from": "env:TOKEN", "hosts": [API]}}})


def flags_of(user, **sandbox):
    return ["-p", user.write(user.top / "recording.json", json.dumps({"sandbox": sandbox}))]


def folder(user):
    return user.state / "runs" / user.runs()[0]["id"]


def stored(user):
    """The names and the bytes of all in the run's folder but its pending changes."""
    top = folder(user)
    paths = [path for entry in top.iterdir() if entry.name in ("kept", "arriving", "waiting")
             for path in entry.iterdir()] + list(top.iterdir())
    assert top / "events.jsonl" in paths
    return b"\n".join(bytes(path) + path.read_bytes() for path in paths if path.is_file())


def assert_nowhere(user, *texts):
    everything = (stored(user) + json.dumps(document(user)).encode()).lower()
    assert [text for text in texts if text.lower().encode() in everything] == []
    user.motte("verify", "last")


def kept(user, name):
    return [event["kept"][name] for event in user.events("action") if name in event.get("kept", {})]


def text_of(user, about):
    return user.motte("log", "last", "--kept", about["hash"]).stdout


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def typed(user):
    return [event["text"] for event in user.events("action") if "text" in event]


@pytest.mark.parametrize("is_secret", [True, False])
def test_a_secret_that_a_client_brings_is_redacted_in_every_spelling(user, is_secret):
    spellings = [SECRET, urllib.parse.quote(SECRET, safe=""), html.escape(SECRET),
                 SECRET.replace("/", "\\/"), SECRET.encode().hex().upper(),
                 base64.b64encode(f"u:{SECRET}".encode()).decode()[3:-3]]
    content = "\0".join(["before", *spellings, "after"])
    client = ByHand(user, *with_secret(user, SECRET if is_secret else "another-made-up-value"))
    client.fields("write_file", path="notes", content=content)
    client.fields("write_file", path="plain", content="harmless")
    seen = client.sh(f"head -c 11 notes; sleep 0.1; tail -c +12 notes; cp plain {spellings[1]}; "
                     f"ln -s '{SECRET}' link")
    assert SECRET in seen["stdout"]
    client.close()

    files = {event["path"]: event for event in user.events("file")}
    assert files["plain"]["hash"] == sha256("harmless")
    if not is_secret:
        assert text_of(user, kept(user, "content")[0]) == content
        assert files["notes"]["hash"] == sha256(content) and files["link"]["target"] == SECRET
        assert spellings[1] in document(user)["diff"]["text"]
        return
    assert_nowhere(user, *spellings, sha256(content), sha256(SECRET))
    [written, _], [printed] = kept(user, "content"), kept(user, "stdout")
    assert written == printed and written["redacted"] == len(spellings)
    assert text_of(user, written) == "\0".join(["before", *["${TOKEN}"] * len(spellings), "after"])
    assert files["link"]["target"] == "${TOKEN}"
    assert files["notes"]["has_secret"] and files["${TOKEN}"]["has_secret"]
    assert "contains a secret" in document(user)["diff"]["note"]
    assert "secrets redacted: 6" in user.motte("log", "last").stdout
    user.motte("apply", "last", "notes")
    assert (user.work / "notes").read_text() == content


def test_a_short_secret_is_in_no_event_of_any_type(user):
    user.box(*with_secret(user, "Zq81xk"))
    user.motte("cp", user.write(user.top / "Zq81xk", "copied"), "dev:from-Zq81xk")
    user.exec("/bin/echo Zq81xk; getent hosts Zq81xk.example.com; "
              f"curl -s -X Zq81xk http://{API}/Zq81xk; "
              "motte-ask --read /Zq81xk 'for Zq81xk' >/dev/null 2>&1 &")
    user.motte("deny", waiting(user)[0]["id"])
    user.motte("grant", "dev", "--allow", "Zq81xk.example.com")
    user.motte("stop", "dev")
    assert_nowhere(user, "Zq81xk")
    assert {event["type"] for event in user.events() if "${TOKEN}" in str(event)} >= {
        "action", "exec", "dns", "request", "grant", "file"}


@pytest.mark.parametrize("caller", ["sh -c", "inbox"])
def test_no_part_of_a_request_shows_a_value_in_the_record_or_the_summary(user, internet, caller):
    secret, passed = "made_up_secret", "made_up_passed"
    own = web(internet, {"host": "graph.example.com", "graphql": ["query"]}, "*.example.net")
    flags = with_secret(user, secret, tools=script(user, "inbox", sandbox=own)) + user.policy(**own)
    requests = """for end in secret passed; do word=made_up_$end
        curl -s -X $word https://$word.example.org; curl -s https://$word.example.net
        curl -s --connect-to ::$end.example.net https://$word.example.com
        curl -s https://graph.example.com/graphql --json '{"query": "mutation '$word' {a}"}'
        done >/dev/null"""
    user.env["PASSED"] = passed
    said = user.sh(f"{caller} {shlex.quote(requests)}", *flags, "--env", "PASSED").stderr
    assert "mutation ${TOKEN}" in said and "made_up" not in said, said
    assert_nowhere(user, secret, passed)
    assert {member for event in user.events() for member in event
            if event["source"] == "gateway" and "${PASSED}" in str(event[member])} == {
        "host", "method", "operation", "detail", "error"}


def test_a_databases_short_password_is_redacted_from_a_query(user):
    url = "postgresql://ada:Zq81xk@db.example.com/shop"
    user.box(*user.policy(data={"shop": {"from": ["echo", url], "views": ["orders"]}}))
    user.exec('curl -s "$MOTTE_DATA_URL/shop/orders?note=eq.Zq81xk&other=eq.Zq81xj"')
    user.motte("stop", "dev")
    assert user.events("query")[0]["parameters"] == ["note=eq.${PGPASSWORD}", "other=eq.Zq81xj"]
    assert_nowhere(user, "Zq81xk")


def test_the_report_has_the_diff_if_no_changed_file_holds_a_secret(user):
    user.sh("echo $TOKEN harmless >notes; mkdir folder; ln -s notes link", *with_secret(user))
    assert "harmless" in document(user)["diff"]["text"]
    assert [("hash" in event, "has_secret" in event) for event in user.events("file")
            if event["kind"] == "file"] == [(True, False)]


@pytest.mark.parametrize("is_secret", [True, False])
def test_the_report_has_no_commits_of_a_run_with_secrets(user, is_secret):
    user.host("git", "init", "-q")
    commit = "git add -A; git -c user.name=a -c user.email=a@example.com commit -qm"
    user.sh(f"printf %s%s Zq8 1xk >key; {commit} $(cat key); rm key; "
            f"echo harmless >notes; {commit} two",
            *(with_secret(user, "Zq81xk") if is_secret else []))
    diff = document(user)["diff"]["text"]
    assert "+harmless" in diff and ("Zq81xk" in diff) != is_secret


def test_no_file_of_a_direct_workspace_has_a_hash_if_there_are_secrets(user):
    user.sh("printf %s%s Zq8 1xk >key", "--inputs", "direct", *with_secret(user, "Zq81xk"))
    assert [event["path"] for event in user.events("file")] == ["key"]
    assert_nowhere(user, "Zq81xk", sha256("Zq81xk"))


@pytest.mark.parametrize("caller", ["sh -c", "inbox"])
def test_the_new_value_of_a_refreshed_secret_is_redacted(user, internet, caller):
    site = internet.web(API)
    token = user.write(user.top / "token", "made-up-first")
    own = {**web(internet, API), "credentials": {"secrets": {"api": {
        "from": ["cat", str(token)], "env": "TOKEN", "hosts": [API], "refresh_s": 1}}}}
    user.box(*user.policy(**own if caller != "inbox"
                          else {"tools": script(user, "inbox", sandbox=own)}))
    token.write_text("made-up-second")
    user.write(user.top / "request", get())
    user.motte("cp", user.top / "request", "dev:request")
    wait_for(lambda: user.exec(f"{caller} '. ./request'")
             and site.requests[-1].headers["Authorization"] == "Bearer made-up-second")
    user.exec("/bin/echo made-up-first made-up-second made-up-third")
    assert user.events("exec")[-1]["argv"][1:] == ["${TOKEN}", "${TOKEN}", "made-up-third"]
    assert_nowhere(user, "made-up-first", "made-up-second")


def test_a_file_that_is_cut_does_not_end_in_a_part_of_a_secret(user):
    client = ByHand(user, *with_secret(user))
    client.sh(f"yes | head -c {(8 << 20) - 10}; printf %s '{SECRET}'")
    client.close()
    [printed] = kept(user, "stdout")
    assert (printed["size"], printed["omitted"]) == ((8 << 20) - 10, len(SECRET))
    assert_nowhere(user, SECRET[:10])


def supervisor_of(user):
    """The process that listens on the run's socket."""
    top = os.open(folder(user), os.O_PATH)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as line:
        line.connect(f"/proc/self/fd/{top}/control")
        os.close(top)
        return struct.unpack("3i", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("is_secret", [True, False])
def test_output_under_way_is_not_on_the_disk_even_if_motte_is_killed(user, killed, is_secret):
    client = ByHand(user, "--name", "dev", *(with_secret(user) if is_secret else []))
    name = urllib.parse.quote(SECRET, safe="")
    client.begin("run_command", command=f"touch {name}; echo 'so far {SECRET}'; sleep 100")
    wait_for(lambda: any(path.stat().st_size > len(SECRET) + 32 * is_secret
                         for path in folder(user).glob("arriving/*.stdout")))
    assert (b"so far " + SECRET.encode() in stored(user)) != is_secret
    assert (name in json.dumps(document(user)["diff"])) != is_secret
    client.process.send_signal(signal.SIGSTOP)
    if killed:
        os.kill(supervisor_of(user), signal.SIGKILL)
    else:
        user.motte("stop", "dev")
    wait_for(lambda: user.events("run.end"))
    client.process.send_signal(signal.SIGCONT)
    client.close()

    [rest], [file] = kept(user, "stdout"), user.events("file")
    assert name in user.motte("diff", "last").stdout and not list(folder(user).glob("arriving*"))
    if not is_secret:
        assert (text_of(user, rest), file["path"]) == (f"so far {SECRET}\n", name)
        return
    assert_nowhere(user, SECRET, name)
    if killed:
        assert (rest, file["omitted"]) == ({"dropped": True}, 1)
        assert "its stdout was lost" in user.motte("log", "last").stdout
    else:
        assert (text_of(user, rest), file["path"]) == ("so far ${TOKEN}\n", "${TOKEN}")


def test_what_the_servers_client_uploads_is_redacted(user):
    server = Server(user, *with_secret(user))
    box = server.create(metadata={SECRET: f"is {SECRET}"})
    assert server.open("POST", "/files?path=/tmp/up", f"key={SECRET}\n",
                       {**box.headers, "Content-Type": "application/octet-stream"}).status == 200
    assert output(box.start("cat /tmp/up")).decode() == f"key={SECRET}\n"
    box.kill()
    assert_nowhere(user, SECRET)
    assert user.events("action")[0]["metadata"] == {"${TOKEN}": "is ${TOKEN}"}
    assert [text_of(user, kept(user, name)[0]) for name in ("content", "stdout")] == [
        "key=${TOKEN}\n"] * 2


@pytest.mark.parametrize("steps", [
    [("type", "Ab c+!1")],
    [("type", "Ab c"), ("screenshot",), ("type", "+!1")],
    [("key", key) for key in "shift+a b space x BackSpace c plus ! 1".split()],
], ids=["whole", "in pieces", "key by key"])
def test_a_secret_that_is_typed_on_a_desktop_is_in_no_text_and_no_screenshot(user, steps):
    desktop = Desktop(user, *with_secret(user, "Ab c+!1"))
    desktop.do("type", "hello ")
    assert desktop.text()[0] == "hello "
    pictures = kept(user, "screenshot")
    [told] = [event for event in user.events("action") if "text" in event]
    assert told["text"] == "hello " and told["kept"]["screenshot"] in pictures

    for step in steps:
        desktop.do(*step)
    assert desktop.text()[0] == "hello Ab c+!1"
    assert desktop.look().size == (400, 300)
    user.motte("stop", "dev")
    assert typed(user) == ["hello ", "${TOKEN}"] and kept(user, "screenshot") == pictures
    assert {event.get("key") for event in user.events("action")} <= {None, "F2", "BackSpace"}
    assert "since a secret may be on the screen" in user.motte("log", "last").stdout
    assert_nowhere(user, "Ab c")


@pytest.mark.parametrize("how", ["fill('input', text)", "type('input', text, {delay: 60})"])
def test_a_secret_that_is_typed_in_a_browser_is_in_no_text_and_no_screenshot(user, how):
    browser = Browser(user, "--site", f"https://{API}", *with_secret(user))
    page = "<input oninput=\"location.hash = value.length\"><button>Go</button>"
    steps = f"""await page.goto('data:text/html,' + {json.dumps(page)});
                await page.{how}; await page.click('button'); return page.inputValue('input');"""
    assert browser.drive(f"const text = 'hello'; {steps}") == "hello"
    assert browser.screenshot(browser.actions("click")[0]).startswith(b"\x89PNG")
    assert browser.drive(f"const text = '{SECRET}'; {steps}") == SECRET
    browser.end()
    assert typed(user) == ["hello", "${TOKEN}"]
    first = [event for event in browser.actions() if event.get("text_follows")
             and event["seq"] > browser.actions("click")[0]["seq"]][0]
    assert not any("kept" in event for event in browser.actions() if event["seq"] > first["seq"])
    assert browser.actions("click")[1]["no_screenshot"] == "secret"
    assert_nowhere(user, SECRET[:8])


@pytest.mark.parametrize("content", [True, False])
def test_without_content_files_and_output_have_only_their_hashes(user, content):
    client = ByHand(user, *flags_of(user, record={"content": content}))
    client.fields("write_file", path="notes", content="private words")
    assert client.sh("cat notes")["stdout"] == "private words"
    client.close()
    about = {"hash": sha256("private words"), "size": 13, **({} if content else {"dropped": True})}
    assert kept(user, "content") == kept(user, "stdout") == [about]
    assert (b"private words" in stored(user)) == content
    assert f"{'kept' if content else 'hashed'} stdout (13 B" in user.motte("log", "last").stdout
    if not content:
        assert_nowhere(user, "private words")
        assert "does not record content" in read_report(user, "return page.innerText('#changed');")


def test_without_content_a_person_sees_the_screen_only_while_asked(user):
    desktop = Desktop(user, *flags_of(user, **NO_CONTENT), regions=[POST])
    for words in (["type", "48"], ["key", "2"], ["key", "F2"], ["type", "482"]):
        desktop.do(*words)
    for answer, status in (("approve", 0), ("deny", 126)):
        client = desktop.begin("click", 340, 220)
        [request] = waiting(user)
        shown = Path(request["screenshot"])
        assert Png(shown.read_bytes()).has("ff0000")
        user.motte(answer, request["id"])
        assert client.wait(30) == status and b"\x89PNG" not in stored(user)

    desktop.begin("click", 340, 220, "--button", "right")
    shown = Path(waiting(user)[0]["screenshot"])
    os.kill(supervisor_of(user), signal.SIGKILL)
    wait_for(lambda: user.events("run.end"))
    assert not shown.exists() and b"\x89PNG" not in stored(user)
    one, other = [event for event in user.events("action") if "text_hmac" in event]
    assert one["text_hmac"] == other["text_hmac"] and one["text_size"] == 3 and not typed(user)
    assert "a text of 3 B (hmac " in user.motte("log", "last").stdout
    assert_nowhere(user, '"482"', '"48"', '"key":"2"', sha256("482"))
