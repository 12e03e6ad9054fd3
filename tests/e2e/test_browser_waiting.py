"""What real clients are told of a write that waits for a person, and what becomes of that write."""
import base64
import hashlib
import time

import pytest

from browsers import Browser, PlaywrightMcp, Script
from conftest import wait_for

pytestmark = pytest.mark.ordinary

SITE = "portal.example.com"
URL = f"https://{SITE}"
WAITING = "is waiting for a person's approval"
REASON = "use the test account"
PAGE = """<!doctype html><link rel=icon href=data:,><title>portal</title>
<form method=post action=/form><input name=to value=Ada><button id=form>form</button></form>
<button id=fetch onclick="post('/fetch', 'a=1')">fetch</button>
<button id=xhr onclick="const request = new XMLHttpRequest(); request.open('PUT', '/xhr');
    request.onload = () => show(request.responseText); request.send('a=1')">xhr</button>
<button id=socket onclick="const socket = new WebSocket('/socket');
    socket.onopen = () => show('saved'); socket.onerror = () => show('no socket')">socket</button>
<button id=upload onclick="const form = new FormData();
    form.append('file', new Blob(['x'.repeat(3e5)]), 'pay.csv'); post('/upload', form)">upload
</button>
<input type=file onchange="post('/chosen', files[0])">
<script>
const show = text => document.body.append(Object.assign(document.createElement("p"), {
    id: "result", textContent: text}));
const post = (path, body) => fetch(path, {method: "POST", body}).then(it => it.text()).then(show);
</script>"""
KINDS = ["form", "fetch", "xhr", "socket", "upload"]
CLICKS = {
    "playwright": lambda kind: f"await page.click('#{kind}')",
    "puppeteer": lambda kind: "await Promise.all([page.waitForNavigation(), page.click('#form')])"
    if kind == "form" else f"await page.click('#{kind}')"}
RESULT = """await page.waitForSelector('#result, pre');
            return page.$eval('#result, pre', it => it.textContent)"""


def accept_socket(it):
    key = it.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    proof = base64.b64encode(hashlib.sha1(key.encode()).digest())
    it.wfile.write(b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                   b"Sec-WebSocket-Accept: %s\r\n\r\n" % proof)
    it.close_connection = True


@pytest.fixture
def browser(user, internet):
    html = {"Content-Type": "text/html"}
    routes = {f"/{kind}": lambda it: it.reply("saved") for kind in [*KINDS, "chosen"]}
    site = internet.web(SITE, routes={
        **routes, "/": lambda it: it.reply(PAGE, headers=html), "/socket": accept_socket,
        "/form": lambda it: it.reply("<link rel=icon href=data:,><p id=result>saved",
                                     headers=html)})
    browser = Browser(user, "--site", URL, *user.policy(network={"ca": [str(internet.ca)]}))
    browser.written = lambda: [seen.path[1:] for seen in site.requests
                               if seen.path not in ("/", "/favicon.ico")]
    return browser


def decisions(browser):
    return [(event["decision"], event["by"]) for event in browser.user.events("request", "web")
            if "decision" in event]


def check_answers(browser, library, kinds, query=""):
    script = Script(browser, library, query)
    for kind in kinds:
        for answer, state in ("approve", "approved"), ("deny", "denied"):
            before = browser.written()
            script.run(f"await page.goto('{URL}')")
            told = script.error(CLICKS[library](kind))
            request = browser.waiting()
            assert f"{SITE}/{kind} {WAITING} (request {request['id']})" in told, told
            assert (request["count"], browser.written()) == (1, before)

            script.put("return (await motte('waitForApprovals')).requests.at(-1)")
            browser.user.motte(answer, request["id"], "--reason", REASON)
            outcome = script.result()
            assert (outcome["id"], outcome["state"], outcome["reason"]) == (
                request["id"], state, REASON)
            shown = script.run(RESULT)
            if answer == "approve":
                assert (shown, browser.written()) == ("saved", [*before, kind])
            else:
                assert (REASON in shown or kind == "socket") and browser.written() == before
            assert not browser.requests()


def test_playwright_is_told_that_a_form_waits_and_learns_the_answer(browser):
    check_answers(browser, "playwright", ["form"], "&wait=0")


@pytest.mark.soak
@pytest.mark.parametrize("library", CLICKS)
def test_a_script_is_told_of_every_kind_of_write(browser, library):
    check_answers(browser, library, KINDS)


@pytest.mark.soak
@pytest.mark.parametrize("library", CLICKS)
def test_a_write_is_withdrawn_when_its_agent_goes(browser, library):
    for kind in "fetch", "socket", "form":
        script = Script(browser, library)
        assert WAITING in script.error(f"await page.goto('{URL}'); {CLICKS[library](kind)}")
        request = browser.waiting()
        script.kill()
        wait_for(lambda: not browser.requests())
        browser.user.motte("approve", request["id"], status=125)

    # One that a page begins after that is not asked about either.
    script = Script(browser, library)
    script.run(f"await page.goto('{URL}');"
               "await page.evaluate(() => { setTimeout(post, 3000, '/xhr', 'late') })")
    script.kill()
    wait_for(lambda: len(decisions(browser)) == 4)
    assert (decisions(browser), browser.written()) == ([("deny", "withdrawn")] * 4, [])


@pytest.mark.soak
@pytest.mark.parametrize("library", CLICKS)
def test_other_steps_that_a_write_holds_up_say_so(browser, library):
    script = Script(browser, library)
    script.run(f"await page.goto('{URL}')")
    assert WAITING in script.error("await page.evaluate(() => post('/fetch', 'a=1'))")
    assert script.run("return page.title()") == "portal"
    browser.user.motte("approve", browser.waiting()["id"])
    assert script.run(RESULT) == "saved"

    # No command of the agent's is held up by this one.
    script.run(f"await page.goto('{URL}');" + (
        "await page.setInputFiles('[type=file]', {name: 'a', mimeType: 'text/plain', "
        "buffer: Buffer.from('a')})" if library == "playwright" else
        "await page.evaluate(() => { setTimeout(post, 1500, '/chosen', 'a') })"))
    assert WAITING in script.error(RESULT)
    browser.user.motte("approve", browser.waiting()["id"])
    assert script.run(RESULT) == "saved"

    # A step that fails while a form waits is not carried out later.
    script.run("await page.evaluate(() => { document.forms[0].submit() })")
    request = browser.waiting()
    assert WAITING in script.error("await page.evaluate(() => { localStorage.late = 1 })")
    browser.user.motte("approve", request["id"])
    assert script.run(RESULT) == "saved"
    assert script.run("return page.evaluate(() => localStorage.length)") == 0
    assert browser.written() == ["fetch", "chosen", "form"]
    assert sum("was approved" in line for line in script.run("return logged")) == 3


@pytest.mark.soak
@pytest.mark.parametrize("library", CLICKS)
def test_a_short_time_out_does_not_come_first(browser, library):
    script = Script(browser, library)
    script.run(f"await page.goto('{URL}'); page.setDefaultTimeout(5000)")
    assert WAITING in script.error(CLICKS[library]("xhr"))
    browser.user.motte("deny", browser.waiting()["id"])
    script.run(f"await page.goto('{URL}');"
               "await page.evaluate(() => { setTimeout(post, 100, '/fetch', 'a=1') })")
    assert WAITING in script.error(RESULT)
    time.sleep(2)  # after which a write would be withdrawn, had nobody been told
    browser.user.motte("approve", browser.waiting()["id"])
    assert (script.run(RESULT), browser.written()) == ("saved", ["fetch"])


@pytest.mark.soak
@pytest.mark.parametrize("library, steps", [
    ("playwright", "await page.evaluate(() => { setTimeout(post, 100, '/fetch', 'a=1') });"
                   "return (await page.waitForResponse('**/fetch')).status()"),
    ("puppeteer", "const [response] = await Promise.all([page.waitForNavigation(),"
                  "page.locator('#form').click()]); return response.status()")],
    ids=["playwright", "puppeteer"])
def test_a_write_of_which_the_agent_cannot_be_told_ends_before_its_time_out(browser, library,
                                                                            steps):
    assert Script(browser, library).run(
        f"await page.goto('{URL}'); page.setDefaultTimeout(5000); {steps}") == 403
    assert (decisions(browser), browser.written()) == ([("deny", "withdrawn")], [])


@pytest.mark.soak
@pytest.mark.parametrize("library", CLICKS)
def test_a_script_may_choose_to_wait(browser, library):
    script = Script(browser, library, "&wait=60")
    script.put(f"await page.goto('{URL}'); {CLICKS[library]('form')}; {RESULT}")
    request = browser.waiting()
    time.sleep(3)  # longer than a step waits by default
    browser.user.motte("approve", request["id"])
    assert (script.result(), browser.written()) == ("saved", ["form"])


@pytest.mark.soak
def test_playwright_mcp_tells_its_model(browser):
    model = PlaywrightMcp(browser)
    for kind in KINDS:
        for answer, words in ("approve", "was approved"), ("deny", f"reason: {REASON}"):
            before = browser.written()
            model.call("navigate", url=URL)
            told = model.call("click", element=kind, target=f"#{kind}")
            assert f"{SITE}/{kind} {WAITING}" in told and "Timeout" not in told, told
            request = browser.waiting()
            if (kind, answer) == ("form", "approve"):
                time.sleep(3)  # after which a write would be withdrawn, had nobody been told
                assert WAITING in model.call("snapshot")
                assert WAITING in model.call("handle_dialog", accept=True)
            browser.user.motte(answer, request["id"], "--reason", REASON)
            if kind != "form":
                wait_for(lambda: words in model.call("snapshot"))
                model.call("handle_dialog", accept=True)
            wait_for(lambda: ("saved" if answer == "approve" else
                              "no socket" if kind == "socket" else REASON)
                     in model.call("snapshot"))
            assert browser.written() == before + [kind] * (answer == "approve")
