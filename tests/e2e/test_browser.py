"""motte browser: its endpoint, what a driver may do with it, and the evidence that is kept."""
import hashlib
import json
import re
import socket
from pathlib import Path

import pytest

from browsers import Browser, Wire
from conftest import need, wait_for
from microvm import make_ready
from test_terminal import terminal  # noqa: F401

SITE = "portal.example.com"
URL = f"https://{SITE}"
PAGE = """<!doctype html><link rel=icon href=data:,><form method=post action=/save>
<input name=to><textarea></textarea><input type=file></form>
<button style="position: absolute; left: 580px; top: 280px; width: 40px; height: 40px"
        onclick="document.title = confirm('Sure?')">ask</button>
<a href=/second target=_blank>open</a> <a href=/file>save</a>"""
HTML = {"Content-Type": "text/html"}

# Stands in for Chromium where a test needs none, or one that misbehaves: it returns each command.
ECHO = """#!/usr/bin/python3
import json, os
rest = b""
while data := os.read(3, 1 << 16):
    *commands, rest = (rest + data).split(b"\\0")
    for command in map(json.loads, commands):
        result = {"got": command}
        if command["method"] == "Target.attachToBrowserTarget":
            result = {"sessionId": os.urandom(16).hex()}
        if command["method"] == "Browser.close":
            exec(command["params"]["code"])
        session = {key: command[key] for key in command.keys() & {"sessionId"}}
        reply = json.dumps({"id": int(command["id"]), "result": result, **session}, separators=",:")
        os.write(4, reply.encode() + b"\\0")
"""


def echo_flags(user):
    program = user.write(user.home / "bin/echo", ECHO, 0o755)
    return ["--site", URL, "--read", program, "--chromium", program]


def portal(user, internet):
    routes = dict.fromkeys(["/", "/second", "/save"], lambda it: it.reply(PAGE, headers=HTML))
    routes["/file"] = lambda it: it.reply("an invoice", headers={
        "Content-Disposition": 'attachment; filename="May 2026.csv"'})
    site = internet.web(SITE, routes=routes)
    return site, ["--site", URL, *user.policy(network={"ca": [str(internet.ca)]})]


def test_only_a_program_with_the_token_gets_in(user):
    browser = Browser(user, *echo_flags(user))
    query = f"?token={browser.token}"
    for status, target, fields in [
            (101, None, {}), (101, None, {"Host": "localhost:1234"}),
            (200, "/json/version" + query, {}), (401, "/json/version", {}),
            (101, f"/{query}&wait=60", {}), (400, f"/{query}&wait=-1", {}),
            (400, f"/{query}&wait=86401", {}), (400, f"/{query}&other=1", {}),
            (401, "/", {}), (401, f"/{query}0", {}),
            (401, "/?token=" + "0" * 32, {}), (404, "/json/new" + query, {}),
            (403, None, {"Origin": "http://localhost"}), (403, None, {"Sec-Fetch-Site": "none"}),
            (403, None, {"Host": "localhost.example.com"}), (400, None, {"Upgrade": "h2c"}),
            (400, None, {"Long": "x" * 70000})]:
        assert Wire(browser, target, **fields).status == status, (target, list(fields))
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", browser.port))
    idle = [socket.create_connection(("127.0.0.1", browser.port)) for _ in range(100)]
    assert Wire(browser).status == 101 and idle
    assert browser.token not in browser.end() + user.motte("log", "web", "--json").stdout


def test_what_is_passed_on_is_what_was_checked(user):
    browser = Browser(user, *echo_flags(user))
    one, other = Wire(browser), Wire(browser)
    session = one.ask("Browser.getVersion")["got"]["sessionId"]
    assert "not found" in other.ask("Browser.getVersion", session)
    got = one.ask("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(user.work))
    assert got["got"]["params"] == {"behavior": "allowAndName", "downloadPath": "/tmp/downloads"}
    one.put(b'{"id": 1, "method": "Target.sendMessageToTarget", "method": "Log.enable", "more": 1}')
    assert one.get()["result"]["got"] == {"id": 1, "method": "Log.enable", "sessionId": session}
    for text in b"", b"[]", b"[" * 5000, b'{"id": 1}', b'{"id": 1, "method": "Log.enable"}\0{}':
        one.put(text)
        assert one.get()["error"]["code"] == -32600
    long = {"expression": "x" * 1000000}
    assert one.ask("Runtime.evaluate", **long)["got"]["params"] == long
    one.put(b"", length=101 << 20)
    assert one.get() == 1009 and other.ask("Browser.getVersion")


def test_the_front_is_confined_and_ends_with_motte(user):
    browser = Browser(user, *echo_flags(user))
    pid = browser.process.pid
    statuses = [Path(f"/proc/{child}/status").read_text()
                for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    [front] = [status for status in statuses if "motte-browser" in status]
    assert {"Seccomp:\t2", "NoNewPrivs:\t1", "CapEff:\t" + "0" * 16} <= set(front.split("\n"))
    wire = Wire(browser)
    browser.process.kill()
    assert wire.file.read() == b""
    wait_for(lambda: json.loads(user.motte("ps", "--json").stdout) == [])
    assert user.runs()[0]["status"] == 125 and "was killed" in browser.actions("fail")[0]["error"]


@pytest.mark.parametrize("code, status, words", [
    ("os._exit(0)", 0, "motte report"),
    ("os.write(2, b'it broke\\x1b[2J'); os._exit(3)", 3,
     "3; its last output was: it broke\\x1b[2J"),
    ("os.kill(os.getpid(), 9)", 137, "killed by signal 9"),
    ("for _ in range(300): os.write(4, b'x' * (1 << 20))", 125, "a message of more than 256"),
], ids=["closed", "crashed", "killed", "flood"])
def test_it_ends_with_the_browser(user, code, status, words):
    browser = Browser(user, *echo_flags(user))
    Wire(browser).send("Browser.close", code="os.write(4, b'\\0[]\\0{\\xff\\0')\n" + code)
    assert words in browser.ended(status)
    assert user.events("run.end", "web")[0]["status"] == status
    user.motte("verify", "web")


@pytest.mark.ordinary
def test_it_ends_with_its_box(user):
    browser = Browser(user, *echo_flags(user))
    user.motte("stop", "web")
    browser.ended(0)
    silent = user.write(user.home / "bin/echo", "#!/bin/sh\nexec sleep 60")
    user.motte("browser", "--site", URL, "--read", silent, "--chromium", silent, "--timeout", "0.5",
               status=124)


def test_what_cannot_work_is_said(user):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, words in [
                ([], "--site URL"), (["--site", "ftp://example.com"], "--site"),
                (["--site", URL, "--port", "65536"], "--port takes"),
                (["--site", URL, "--port", taken.getsockname()[1]], "choose another with --port"),
                (["--site", URL, "--boundary", "process"], "cannot run the browser")]:
            done = user.motte("browser", *flags, status=125)
            assert words in done.stderr and not done.stdout
    assert user.events("run.end")[0]["status"] == 125
    done = user.motte("browser", "--site", URL, "--chromium", "absent", status=127)
    assert "install the package `chromium`" in done.stderr
    assert "install the package `chromium`" in user.events("action")[-1]["error"]
    assert user.events("run.end")[0]["status"] == 127
    assert json.loads(user.motte("ps", "--json").stdout) == []


def test_a_download_is_copied_only_to_a_folder_that_playwright_has_made(user):
    browser = Browser(user, *echo_flags(user))
    wire = Wire(browser)
    session = wire.ask("Browser.getVersion")["got"]["sessionId"]
    good, shared, other = (user.home / name for name in (
        "playwright-artifacts-aaaaaa", "playwright-artifacts-bbbbbb", "autostart"))
    for folder, mode in (good, 0o700), (shared, 0o777), (other, 0o700):
        user.host("mkdir", "-m", f"{mode:o}", folder)
    link = user.home / "playwright-artifacts-cccccc"
    link.symlink_to(other)
    name = "0123abcd-0000-0000-0000-00000000000%d"
    (good / (name % 0)).symlink_to(other / "planted")

    for folder, guid in [(good, name % 0), (shared, name % 1), (link, name % 2), (other, name % 3),
                         (good, "abc"), (good / "../autostart", name % 4), (good, name % 5)]:
        user.exec(f"mkdir -p /tmp/downloads; head -c 9M /dev/zero > /tmp/downloads/{guid}",
                  name="web")
        wire.ask("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
        events = "".join(json.dumps(
            {"method": f"Browser.download{step}", "params": {"guid": guid, "state": "completed"},
             "sessionId": session}, separators=",:") + "\0" for step in ("WillBegin", "Progress"))
        wire.ask("Browser.close", code=f"os.write(4, {events.encode()!r})")
    browser.end()
    assert not [*other.iterdir(), *shared.iterdir()]
    assert {path.name: path.is_symlink() or path.stat().st_size for path in good.iterdir()} == {
        name % 0: True, name % 5: 9 << 20}


def test_the_agent_is_told_its_placeholders(user):
    browser = Browser(user, *echo_flags(user), "--secret", f"PASSWORD@{SITE}=field:password",
                      env={"PASSWORD": "made-up-password"})
    told = [{"name": "PASSWORD", "field": "password",
             "placeholder": user.exec('printf %s "$PASSWORD"', name="web").stdout}]
    assert Wire(browser).ask("Motte.getPlaceholders") == {"placeholders": told}
    about = json.load(Wire(browser, f"/json/version?token={browser.token}").file)
    assert about["Motte-Placeholders"] == told and "made-up" not in json.dumps(about)


def test_the_box_has_none_of_your_files_unless_you_say(user):
    user.write("notes.txt", "mine")
    user.write(".env", "mine")
    for flags, seen in ([], ""), (["--inputs", "copy_in"], ".env\nnotes.txt\n"):
        browser = Browser(user, *echo_flags(user), *flags)
        assert user.exec("ls -A", name="web").stdout == seen
        browser.end()


@pytest.mark.ordinary
def test_each_action_and_navigation_is_recorded_with_a_screenshot(user, internet):
    site, flags = portal(user, internet)
    browser = Browser(user, *flags)
    upload = user.write("mine.txt", "mine")
    assert browser.drive(f"""
        const context2 = await browser.newContext();
        page = await context2.newPage();
        await page.goto("{URL}/");
        await page.fill("[name=to]", "Ada");
        await page.locator("textarea").pressSequentially("Dear Ada");
        await page.keyboard.press("Control+a");
        page.on("dialog", (dialog) => dialog.accept());
        await page.click("button");
        await page.setInputFiles("[type=file]", "{upload}");
        await page.mouse.move(10, 400);
        await page.mouse.down();
        await page.mouse.move(90, 420);
        await page.mouse.up();
        const [popup] = await Promise.all([page.waitForEvent("popup"), page.click("text=open")]);
        await popup.waitForLoadState();
        await popup.close();
        for (const number of [1, 2]) {{
            const [download] = await Promise.all([page.waitForEvent("download"),
                                                  page.click("text=save")]);
            await download.saveAs(`{user.home}/saved-${{number}}`);
            await download.path();
        }}
        return [await page.title(), await page.$eval("[type=file]", (it) => it.files[0].text())];
        """, browser.endpoint.replace("ws:", "http:")) == ["true", "mine"]
    assert browser.drive("return [browser.contexts().length, page.url()]") == [1, "about:blank"]
    assert "denied" not in browser.end()

    assert [path.read_text() for path in user.home.glob("saved-?")] == ["an invoice"] * 2

    launch, *actions = browser.actions()
    assert launch["chromium_sandbox"] is False
    told = [(event["action"], event.get("text") or event.get("key") or event.get("path") or
             event.get("url"), "kept" in event) for event in actions]
    assert told == [
        ("navigate", URL + "/", True), ("type", "Ada", True), ("type", "D", True),
        ("type", "Dear Ada", False), ("key", "Control+a", True), ("click", None, True),
        ("accept", None, False), ("click", None, True), ("drag", None, True), ("click", None, True),
        ("navigate", URL + "/second", True), ("click", None, True),
        ("download", "downloads/May 2026.csv", False), ("save", "downloads/May 2026.csv", False),
        ("click", None, True), ("download", "downloads/May 2026 (1).csv", False),
        ("save", "downloads/May 2026 (1).csv", False)]
    assert actions[2]["id"] == actions[3]["id"] and actions[5]["point"] == [600, 300]
    assert (actions[5]["label"], actions[6]["message"]) == ("ask", "Sure?")
    assert "started" not in user.motte("log", "web", "--summary").stdout
    assert (actions[8]["point"], actions[8]["to"]) == ([10, 400], [90, 420])
    empty, filled = browser.screenshot(actions[0]), browser.screenshot(actions[5])
    assert filled.startswith(b"\x89PNG") and filled != empty
    assert hashlib.sha256(filled).hexdigest() == actions[5]["kept"]["screenshot"]["hash"]
    user.motte("verify", "web")

    assert not (user.work / "downloads").exists()
    assert "+an invoice" in user.motte("diff", "web").stdout
    user.motte("apply", "web")
    assert {path.name: path.read_text() for path in (user.work / "downloads").iterdir()} == {
        "May 2026.csv": "an invoice", "May 2026 (1).csv": "an invoice"}
    assert {seen.path for seen in site.requests} == {"/", "/second", "/file"}


LOGIN = """<!doctype html><link rel=icon href=data:,><form method=post action=/save>
<input name=user><input name=code type=password><input name=town><input name=spare>
<input id=shown autocomplete=current-password></form><iframe sandbox srcdoc="<input>"></iframe>"""


@pytest.mark.ordinary
@pytest.mark.parametrize("secrets", [[], pytest.param(["--secret", f"KEY@{SITE}"],
                                                      marks=pytest.mark.soak)])
def test_a_typed_password_is_not_recorded_and_fields_are_told_apart(user, internet, secrets):
    site = internet.web(SITE, routes={"/": lambda it: it.reply(LOGIN, headers=HTML)})
    browser = Browser(user, "--site", URL, *secrets, *user.policy(network={
        "ca": [str(internet.ca)], "allow": [{"host": SITE, "methods": ["POST"]}]}),
        env={"KEY": "made-up-key-0123"})
    browser.drive(f"""await page.goto("{URL}/");
        await page.type("[name=user]", "ada");
        await page.type("[name=code]", "zq7");
        await page.type("[name=town]", "Ulm");
        await page.fill("[name=code]", "zq7 filled");
        await page.fill("#shown", "zq7 shown");
        await page.frames()[1].fill("input", "zq7 framed");
        await Promise.all([page.waitForNavigation(),
                           page.evaluate(() => document.forms[0].submit())]);
        await page.goto("{URL}/?code=zq7")""")
    browser.end()
    assert b"code=zq7+filled" in [seen for seen in site.requests if seen.body][0].body
    assert not any(b"zq7" in path.read_bytes() for path in user.state.rglob("*.json*"))
    assert not any("text" in event for event in browser.actions() if event.get("password"))
    summary = user.motte("log", "web", "--summary").stdout
    typed = re.findall(r"into the field (\w+); (?:in all, )?(the text \w+|a text that is not)",
                       summary)
    assert typed == [("user", "the text ada"), ("code", "a text that is not"),
                     ("town", "the text Ulm"),
                     *[(name, "a text that is not") for name in ("code", "shown", "iframe")]]
    assert "town = Ulm" in summary and "left empty: spare" in summary, summary


@pytest.mark.ordinary
def test_a_driver_reaches_web_pages_and_nothing_else(user, internet):
    browser = Browser(user, *portal(user, internet)[1])
    wire = Wire(browser)
    page = wire.attach()
    tries = [("Page.navigate", {"url": "file:///etc/passwd"}),
             ("Page.navigate", {"url": " FILE:///etc/passwd"}),
             ("Page.navigate", {"url": "view-source:file:///etc/passwd"}),
             ("Target.createTarget", {"url": "about:version"}),
             ("Network.loadNetworkResource", {"url": "file:///etc/passwd"}),
             ("DOM.setFileInputFiles", {"files": ["/etc/passwd"], "nodeId": 1}),
             ("Input.dispatchDragEvent", {"type": "drop", "data": {"files": ["/etc/passwd"]}}),
             ("Target.sendMessageToTarget", {"message": "{}"}),
             ("Target.exposeDevToolsProtocol", {}), ("Extensions.loadUnpacked", {"path": "/tmp"})]
    for method, params in tries:
        assert f"motte: {method} is refused" in wire.ask(method, page, **params)
    assert "input must be sent to a page" in wire.ask("Input.insertText", text="unseen")
    assert "errorText" not in wire.ask("Page.navigate", page, url=URL)

    def evaluate(code):
        reply = wire.ask("Runtime.evaluate", page, expression=code, awaitPromise=True)
        return reply["result"]["value"]

    assert evaluate("fetch('file:///etc/passwd').then(() => 'read', () => 'refused')") == "refused"
    assert evaluate("fetch('/second').then(() => 'read', () => 'refused')") == "read"
    assert evaluate("'\ud83d'.length + 'x'.repeat(3e6)") == "1" + "x" * 3000000
    browser.end()
    assert [(event["method"], event["decision"]) for event in browser.actions("command")] == [
        (method, "deny") for method in [*(method for method, _ in tries), "Input.insertText"]]


@pytest.mark.ordinary
def test_a_form_that_a_script_sends_is_put_to_you(user, internet, terminal):  # noqa: F811
    need("chromium")
    site, flags = portal(user, internet)
    terminal.type("motte browser " + " ".join(flags))
    port, token = terminal.expect(r"^ws://127.0.0.1:(\d+)/\?token=(\w{32})").groups()
    wire = Wire(type("Endpoint", (), {"port": int(port)}), f"/?token={token}&wait=60")
    page = wire.attach()
    wire.ask("Page.navigate", page, url=URL)
    wait_for(lambda: any(event["action"] == "navigate" for event in user.events("action")))
    wire.ask("Runtime.evaluate", page,
             expression="document.forms[0].to.value = 'Mallory'; document.forms[0].submit()")
    terminal.expect("to = Mallory")
    shown = Path(terminal.expect(r"the screen .*: (/\S+png)")[1]).read_bytes()
    arrival, submit = (event["kept"]["screenshot"]["hash"] for event in user.events("action")[1:])
    assert hashlib.sha256(shown).hexdigest() == submit != arrival
    assert [seen.method for seen in site.requests] == ["GET"]
    terminal.type(terminal.expect(r"(?i)type (\d+)")[1])
    wait_for(lambda: site.requests[-1].body == b"to=Mallory")
    terminal.press("C-c")
    terminal.expect("motte report")
    assert terminal.ask("echo $?") == "0"


@pytest.mark.ordinary
def test_a_dialog_that_an_agent_left_open_keeps_no_other_out(user):
    browser = Browser(user, "--site", URL, "--inputs", "none")
    wire = Wire(browser)
    page = wire.attach()
    wire.ask("Page.enable", page)
    wire.send("Runtime.evaluate", page, expression="document.title = confirm('Pay?')")
    while wire.get().get("method") != "Page.javascriptDialogOpening":
        pass
    assert not browser.actions("dismiss")
    wire.socket.shutdown(socket.SHUT_RDWR)
    assert "false" in browser.drive("return Promise.all(context.pages().map((it) => it.title()))")
    assert "downloads will be lost" in browser.end()
    assert [event["message"] for event in browser.actions("dismiss")] == ["Pay?"]


@pytest.mark.ordinary
def test_it_runs_behind_gvisor(user, internet):
    need("runsc")
    browser = Browser(user, *portal(user, internet)[1], "--boundary", "gvisor")
    wire = Wire(browser)
    assert "errorText" not in wire.ask("Page.navigate", wire.attach(), url=URL)
    assert "denied" not in browser.end()


def test_explain_says_whether_chromium_has_its_own_sandbox(user):
    def said(*flags):
        return " ".join(user.motte("explain", *flags).stdout.split())

    assert "Chromium's own sandbox is off" in said("--site", URL)
    assert "Chromium's own sandbox is on" in said("--site", URL, "--boundary", "microvm")
    assert "Chromium" not in said()


@pytest.mark.ordinary
def test_only_a_microvm_with_a_site_has_the_namespaces_for_that_sandbox(user):
    microvm, nest = make_ready(user), "unshare --user --pid --net --fork true"
    for flags in microvm, ["--site", URL]:
        assert "Operation not permitted" in user.sh(nest, *flags, status=1).stderr
    user.sh(nest, *microvm, "--site", URL)
    assert user.events("run.start")[0]["layers"]["microvm"]["user_namespaces"] is True
