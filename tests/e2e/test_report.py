"""motte report, the files that are kept with a record, and requests that carry a screenshot."""
import base64
import hashlib
import json
import os
import socket
import struct
import zlib
from pathlib import Path

import pytest

from reports import read_report
from test_approvals import waiting
from test_record import Record
from test_terminal import terminal  # noqa: F401

HOSTILE = "</script><img src=x onerror=alert(1)><!--<script>\u202e"


def png(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I",
                                                                        zlib.crc32(kind + body))

    return (b"\x89PNG\r\n\x1a\n"
            + chunk(b"IHDR", struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0))
            + chunk(b"IDAT", zlib.compress((b"\0" + b"\xc0" * width) * height))
            + chunk(b"IEND", b""))


class Client:
    """Speaks to a long-lived box's supervisor, as audit/action.c does."""

    def __init__(self, user, *flags):
        user.box(*flags)
        self.folder = user.state / "runs" / user.runs()[0]["id"]

    def send(self, **order):
        line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        folder, file = os.open(self.folder, os.O_PATH), os.memfd_create("order")
        line.connect(f"/proc/self/fd/{folder}/control")
        os.pwrite(file, json.dumps(order).encode(), 0)
        socket.send_fds(line, [bytes(24)], [file])
        os.close(folder)
        os.close(file)
        return line

    def answer(self, line):
        with line, open(socket.recv_fds(line, 5000, 1)[1][0]) as file:
            return json.load(file)

    def add(self, **files):
        for name, content in files.items():
            (self.folder / f"arriving/0123.{name}").write_bytes(content)

    def act(self, fields, **files):
        self.add(**files)
        assert "error" not in self.answer(
            self.send(do="act", fields={"id": "0123", "via": "test", **fields},
                      files=dict.fromkeys(files, 0)))

    def ask(self, what):
        return self.send(do="ask", question={"cause": "confirm", "action": "click", "what": what,
                                             "details": ["typed: 12.50"]})


@pytest.mark.ordinary
def test_a_report_shows_the_run_and_all_its_text_stays_text(user):
    client = Client(user)
    user.exec('echo "$X" > "<b>.txt"; getent hosts one.example.com; true', "--env", f"X={HOSTILE}")
    user.motte("exec", "dev", "--", "true", HOSTILE)
    client.act({"action": "run_code"}, code=HOSTILE.encode())
    client.act({"action": "click", "point": [50, 75]}, screenshot=png(200, 100))
    user.motte("stop", "dev")
    seen = read_report(user, """
        const texts = (selector) => page.locator(selector).allInnerTexts();
        const seen = {badges: await texts(".badge"), headings: await texts("h2"),
                      denied: await texts("#denied li"), diff: await texts(".diff .added"),
                      axes: await texts("#profile dt")};
        await page.getByRole("searchbox").fill("<img");
        seen.all = await texts("#timeline .row");
        await page.getByRole("searchbox").fill("");
        seen.mark = await page.locator("#screenshots .mark[style]").getAttribute("style");
        await page.getByRole("button", {name: "Actions", exact: true}).click();
        await page.getByRole("searchbox").fill("run_code");
        await page.locator("#timeline .row").click();
        seen.warnings = await page.getByText("Screenshots are not redacted").count();
        seen.code = await texts(".detail pre");
        seen.elements = await page.locator("b, img[src=x]").count();
        return seen;""")
    shown = HOSTILE.replace("\u202e", "\\u202e")
    assert seen["badges"][0] == "exit status 0"
    assert seen["badges"][1] == f"record intact, {len(user.events())} events"
    assert seen["headings"] == ["Denied", "Changed", "Activity", "Screenshots", "Timeline", "Setup",
                                "Profile"]
    assert seen["denied"] and all("one.example.com" in row for row in seen["denied"])
    assert (seen["diff"], seen["code"][1], seen["elements"]) == ([f"+{shown}"], shown, 0)
    assert any("<img src=x" in row for row in seen["all"])
    assert (len(seen["axes"]), seen["mark"]) == (8, "left: 25%; top: 75%;")
    assert (user.top / "report.html").stat().st_mode & 0o077 == 0
    start = base64.b64encode(png(200, 100)[:30]).decode()
    assert seen["warnings"] == 2 and start in user.motte("report", "last", "-o", "-").stdout
    assert start not in user.motte("report", "last", "-o", "-", "--no-screenshots").stdout


@pytest.mark.ordinary
def test_a_report_names_its_screen_and_placeholders(user):
    user.env["KEY"] = "made-up-key-0123"
    client = Client(user, "--secret", "KEY@one.example.com")
    placeholder = user.exec('printf %s "$KEY"').stdout
    client.act({"action": "launch", "via": "browser"})
    client.act({"action": "navigate", "via": "browser", "url": "https://one.example.com/"})
    client.act({"action": "type", "id": "4567", "text": placeholder + "\n"})
    user.motte("stop", "dev")
    shown = read_report(user, "return page.innerText('body')")
    assert "a browser, starting at https://one.example.com/" in shown
    assert "[the placeholder of the secret 'KEY']" in shown and placeholder not in shown
    assert "Screenshots are not redacted" not in shown


@pytest.mark.ordinary
def test_a_report_of_100000_events_can_be_searched_and_scrolled(user):
    user.sh("true")
    record = Record(user)
    start, *rest = user.events()
    record.forge([start, *({**rest[1], "pid": n, "argv": ["sh", f"step-{n}-"]}
                           for n in range(100_000)),
                  *rest[2:]])
    seen = read_report(user, """
        const list = page.locator("#timeline .list"), seen = {};
        await list.evaluate((list) => { list.scrollTop = list.scrollHeight; });
        await list.getByText("step-99999-").waitFor();
        seen.elements = await page.locator("*").count();
        await page.getByRole("searchbox").fill("step-54321-");
        seen.found = await list.locator(".row").allInnerTexts();
        return seen;""")
    assert seen["elements"] < 1000 and ["step-54321-" in row for row in seen["found"]] == [True]


def document(user, run="last"):
    page = user.motte("report", run, "-o", "-").stdout
    return json.loads(page.split('id="data">')[1].split("</script>")[0])


def test_any_run_has_a_report(user):
    user.write("secret", "made-up")
    user.write("tool", "#!/bin/sh\n", mode=0o755)
    flags = user.policy(
        env={"set": {"TOKEN": "made-up-value"}}, filesystem={"hide": [".env"], "home": "kept"},
        network={"allow": [{"host": "api.example.com", "methods": ["GET"],
                            "expires": "2099-01-01"}]},
        credentials={"secrets": {"api": {"from": ["/bin/echo", "made-up-secret"], "env": "KEY",
                                         "hosts": ["api.example.com"]}}},
        tools={"date": {"args": {"deny": [["-s"]]}}}, limits={"wall_clock_s": 600})
    running = user.start("echo new > file; echo; read line", *flags)
    report = document(user)
    assert report["running"] and "the run's secrets" in report["diff"]["note"]
    assert [box["id"] for box in report["profile"]["boxes"]] == ["agent", "date"]
    assert "made-up-" not in json.dumps(report)
    running.communicate("\n")
    record = Record(user)
    record.store([*record.lines[:2], b"garbage", *record.lines[2:]])
    assert "line 3" in document(user)["record"]["fault"]
    assert "NOT intact" in user.motte("report", "last").stderr
    assert len(list(user.work.glob("motte-*.html"))) == 1


def test_kept_files_are_vouched_for_even_if_their_client_never_finished(user):
    client = Client(user)
    client.act({"action": "run_code"}, code=b"print(1)\n")
    client.add(stdout=b"so far")
    user.motte("stop", "dev")
    told, _, left = user.events("action")
    digest = hashlib.sha256(b"print(1)\n").hexdigest()
    assert told["kept"] == {"code": {"hash": digest, "size": 9}} and left["unfinished"]
    assert user.motte("log", "dev", "--kept",
                      left["kept"]["stdout"]["hash"][:12]).stdout == "so far"
    user.motte("verify", "dev")
    (client.folder / "kept" / digest).write_bytes(b"print(2)\n")
    assert "was changed" in user.motte("verify", "dev", status=1).stdout
    user.motte("log", "dev", "--kept", digest, status=125)


def test_a_clients_request_has_the_screenshot_and_goes_when_the_client_does(user):
    client = Client(user)
    client.act({"action": "screenshot"}, screenshot=b"<html>no picture")
    line = client.ask("click Post")
    assert "screenshot" not in waiting(user)[0]
    line.close()
    waiting(user, 0)

    client.act({"action": "screenshot"}, screenshot=png(3, 3))
    line = client.ask("click Post")
    [request] = waiting(user)
    assert Path(request["screenshot"]).read_bytes() == png(3, 3)
    assert "typed: 12.50" in user.motte("requests").stdout
    user.motte("approve", request["id"])
    assert client.answer(line) == {}
    assert [(event.get("by"), "kept" in event) for event in user.events("request")] == [
        (None, False), ("withdrawn", False), (None, True), ("command", False)]


def test_attend_takes_a_yes_only_with_its_code(terminal):  # noqa: F811
    client = Client(terminal.user)
    terminal.type("motte attend dev")
    line = client.ask("click Post")
    code = terminal.expect(r"click Post(?:.|\n)*Type (\d+) once")[1]
    terminal.type("y")
    terminal.expect(r"or n: y\n.*or n:")
    waiting(terminal.user)
    terminal.type(code)
    assert client.answer(line) == {}

    terminal.user.motte("reset", "dev")
    client.folder = client.folder.with_name(terminal.user.runs()[0]["id"])
    line = client.ask("click Delete")
    terminal.expect(r"click Delete(?:.|\n)*or n:")
    terminal.press("C-c")
    assert "error" in client.answer(line)
    terminal.user.motte("stop", "dev")
    assert terminal.ask("echo $?") == "0"
