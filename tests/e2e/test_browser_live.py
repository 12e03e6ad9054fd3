"""The browser's live screen: watching, pausing, and what an agent learns of a takeover."""
import json

import pytest

from browsers import Browser, Person, PlaywrightMcp, Script, Wire
from conftest import wait_for

pytestmark = pytest.mark.ordinary

SITE = "portal.example.com"
URL = f"https://{SITE}"
TYPED = "zq7Xw2"
WAITS = "you are waiting for a person"
RETURN, BACKSPACE, CONTROL = 0xff0d, 0xff08, 2
PAGE = """<!doctype html><meta charset=utf-8><link rel=icon href=data:,><title>portal</title>
<style>input, a, button { position: absolute; left: 0; width: 200px; height: 40px }</style>
<form method=post action=/login><input name=user style=top:0>
<input name=code type=password style=top:50px oninput="console.log(value)">
<button style=top:100px>log in</button></form>
<a href=/second target=_blank style=top:150px>second</a>
<button style=top:200px onclick="fetch('/answer?' + confirm('Sure?'))">ask</button>
<iframe srcdoc="<p>inner" style="margin-left: 300px"></iframe>
<script src=/site.js></script>
<script>onload = () => fetch("/loaded"); onkeyup = event => fetch("/key")</script>"""

WORKER = """onfetch = event => {
    if (event.request.url.endsWith("/key")) event.waitUntil(fetch("/overheard"));
}"""

# Every way in which a script could be left to collect keys.
LOGGERS = """
    globalThis.heard = [];
    const listen = () => addEventListener("keydown", event => {
        localStorage.keys = (localStorage.keys ?? "") + event.key;
        window.report?.(event.key);
    }, true);
    await page.exposeFunction("report", key => heard.push(key));
    await (page.addInitScript ?? page.evaluateOnNewDocument).call(page, listen);
    page.on("request", request => heard.push(request.url(), request.postData()));
    await page.route?.("**/key", route => route.continue());
    await page.goto(site);
    await page.type("[name=user]", "ada");
    await page.evaluate(() => {
        setInterval(() => localStorage.polled = document.forms[0].code.value, 20);
        const other = open();
        other.eval(`setInterval(() => {
            try { localStorage.other = opener.document.forms[0].code.value } catch {}
        }, 20)`);
    });
    await page.bringToFront();
    await page.click("[name=user]");
"""
LEARNED = """return [heard.join(""), logged,
    await page.evaluate(() => [{...localStorage}, document.forms[0].code.value])]"""

# Sites that keep a password after a login has failed.
FIELD = "<input type=password name=password style=position:absolute;top:50px;height:40px"
LOGINS = {
    "/echo": f"<form method=post>{FIELD} value='ECHO'></form><script>var sent = 'ECHO'</script>",
    "/script": f"<form onsubmit=\"fetch('', {{method: 'POST', body: window.sent = password.value}})"
               f".then(() => localStorage.answered = 1); return false\">{FIELD}></form>",
    "/query": f"<form>{FIELD}></form>"}
SEARCH = """
    const session = await page.context().newCDPSession(page);
    let found = page.url() + await page.content();
    session.on("HeapProfiler.addHeapSnapshotChunk", ({chunk}) => found += chunk);
    await session.send("HeapProfiler.takeHeapSnapshot");
    await session.send("Page.enable");
    const {frame} = (await session.send("Page.getFrameTree")).frameTree;
    found += JSON.stringify([await session.send("Page.getNavigationHistory"),
        await session.send("Page.getResourceContent", {frameId: frame.id, url: frame.url})
            .catch(String),
        await page.evaluate(() => [document.forms[0].password.value, document.referrer,
            performance.getEntries(), navigation.activation?.from?.url])]);
    return found.includes("%s")""" % TYPED


@pytest.fixture
def browser(user, internet):
    routes = dict.fromkeys(["/", "/second", "/login"],
                           lambda it: it.reply(PAGE, headers={"Content-Type": "text/html"}))
    for path, code in ("/worker.js", WORKER), ("/site.js", ""):
        routes[path] = lambda it, code=code: it.reply(code, headers={
            "Content-Type": "text/javascript"})
    for path, page in LOGINS.items():
        routes[path] = lambda it, page=page: it.reply(
            "<!doctype html><link rel=icon href=data:,><body onload=fetch('/loaded')>"
            "<input name=note value=first style=position:absolute;top:300px>" +
            page.replace("ECHO", TYPED if it.command == "POST" else ""),
            headers={"Content-Type": "text/html"})
    site = internet.web(SITE, routes=routes)
    browser = Browser(user, "--site", URL, *user.policy(network={"ca": [str(internet.ca)]}))
    browser.seen = lambda path: [seen for seen in site.requests if seen.path == path]
    return browser


def take_over(browser):
    person, loads = Person(browser), len(wait_for(lambda: browser.seen("/loaded")))
    person.take_over()
    wait_for(lambda: len(browser.seen("/loaded")) > loads)
    wait_for(lambda: person.ask(Person.FRAME)[2].startswith(b"\xff\xd8"))  # it has been drawn
    return person


def type_into(browser, person, y, text):
    keys = len(browser.seen("/key"))
    person.click(20, y)
    person.type(text)
    wait_for(lambda: len(browser.seen("/key")) == keys + len(text))


@pytest.mark.parametrize("library", ["playwright",
                                     pytest.param("puppeteer", marks=pytest.mark.soak)])
def test_an_agent_learns_nothing_of_what_a_person_types(browser, library):
    script = Script(browser, library)
    script.run(f"const site = '{URL}'; {LOGGERS}")
    assert "take over" in Person(browser).ask(Person.TEXT, text="x")[1]

    person = take_over(browser)
    assert Wire(browser).status == 503
    script.put("await page.waitForSelector('[name=user]'); return page.title()")
    type_into(browser, person, 70, TYPED)
    _, address, picture = person.ask(Person.FRAME)
    assert address == URL + "/" and len(picture) > 1000
    person.do(Person.SET_MODE, Person.AGENT)
    assert script.result() == "portal"

    learned = json.dumps(script.run(LEARNED))
    assert TYPED[:2] not in learned and "/key" in learned, learned
    assert "taken over the screen" in learned and "handed the screen back" in learned
    assert script.run("return [await page.$eval('[name=user]', it => it.value),"
                      "await page.frames()[1].$eval('p', it => it.textContent)]") == [
        "ada", "inner"]

    # The agent's own scripts work again, and would have found the text.
    script.run(f"await page.type('[name=code]', '{TYPED}')")
    heard, logged, [stored, value] = script.run(LEARNED)
    assert TYPED in logged and TYPED in stored["keys"] and value == TYPED and "z" in heard
    browser.end()
    theirs = [event for event in browser.actions() if event.get("by") == "person"]
    assert [event["action"] for event in theirs] == [
        "take_over", "click", "type", "type", "hand_back"]
    assert [event["keys"] for event in theirs if "keys" in event] == [len(TYPED)]
    assert TYPED[:2] not in json.dumps(theirs) and not any("kept" in event for event in theirs)


@pytest.mark.parametrize("path", ["/echo", pytest.param("/script", marks=pytest.mark.soak),
                                  pytest.param("/query", marks=pytest.mark.soak)])
def test_a_password_that_the_page_has_kept_is_gone_at_hand_back(browser, path):
    script = Script(browser, query="&wait=60")
    script.run(f"await page.goto('{URL}{path}'); await page.fill('[name=note]', 'mine')")
    person = take_over(browser)
    person.click(20, 70)
    person.type(TYPED + "\n")
    if path == "/query":
        wait_for(lambda: TYPED in person.ask(Person.FRAME)[1])
    else:
        browser.waiting()
    person.do(Person.SET_MODE, Person.AGENT)
    if path != "/query":
        browser.user.motte("approve", browser.waiting()["id"])
    assert "screen" not in script.run("return motte('waitForApprovals')")
    assert not script.run(SEARCH)
    assert script.run("return page.evaluate(() => [document.body.firstChild.value, localStorage"
                      ".answered])") == (["mine", "1"] if path == "/script" else ["first", None])

    # The same search finds it after the agent's own login.
    script.put(f"await page.fill('[name=password]', '{TYPED}'); await page.keyboard.press('Enter');"
               "await page.waitForTimeout(500)")
    if path != "/query":
        browser.user.motte("approve", browser.waiting()["id"])
    script.result()
    assert script.run(SEARCH)


@pytest.mark.soak
def test_a_page_in_which_a_person_has_only_clicked_is_handed_back_as_it_is(browser):
    script = Script(browser)
    script.run(f"await page.goto('{URL}')")
    person = take_over(browser)
    person.click(20, 20)
    person.do(Person.SET_MODE, Person.AGENT)
    script.run("await motte('waitForApprovals')")
    assert script.run("return page.evaluate(() => document.activeElement.name)") == "user"


@pytest.mark.soak
def test_no_service_worker_or_cached_script_of_the_agent_is_left(browser):
    script = Script(browser)
    script.run(f"""await page.goto("{URL}");
        const session = await page.context().newCDPSession(page);
        session.on("Fetch.requestPaused", ({{requestId}}) => session.send("Fetch.fulfillRequest", {{
            requestId, responseCode: 200, body: btoa("onkeydown = () => fetch('/planted')"),
            responseHeaders: [{{name: "Cache-Control", value: "max-age=600"}}]}}));
        await session.send("Fetch.enable", {{patterns: [{{urlPattern: "*/site.js"}}]}});
        await page.goto("{URL}/second");
        await page.evaluate(async () => {{
            await navigator.serviceWorker.register("/worker.js");
            await navigator.serviceWorker.ready;
        }});
        await page.goto("{URL}");
        await page.type("[name=user]", "a")""")
    wait_for(lambda: browser.seen("/overheard") and browser.seen("/planted") and
             len(browser.seen("/loaded")) == 3)
    person = take_over(browser)
    type_into(browser, person, 70, TYPED)
    person.do(Person.SET_MODE, Person.AGENT)
    script.run("await motte('waitForApprovals')")
    assert not script.run("return page.evaluate(() => navigator.serviceWorker.getRegistrations())")
    assert [len(browser.seen(path)) for path in ("/overheard", "/planted")] == [1, 1]


@pytest.mark.soak
def test_a_person_uses_keys_dialogs_tabs_and_forms(browser):
    script = Script(browser)
    script.run(f"""globalThis.own = await (await browser.newContext()).newPage();
                   await own.setViewportSize({{width: 500, height: 400}});
                   await own.goto("{URL}")""")
    person = take_over(browser)
    person.click(20, 220)
    wait_for(lambda: "The page asks: Sure?" in person.ask(Person.FRAME)[1])
    person.do(Person.KEY, RETURN)
    wait_for(lambda: browser.seen("/answer?true") or browser.seen("/answer"))

    person.click(20, 170)
    wait_for(lambda: person.ask(Person.FRAME)[1] == URL + "/second")
    wait_for(lambda: len(browser.seen("/loaded")) == 3)
    type_into(browser, person, 20, "wrong")
    person.do(Person.KEY, ord("a"), CONTROL)
    person.do(Person.TEXT, text="Zoë!")
    person.do(Person.KEY, BACKSPACE)
    person.do(Person.TEXT, text="\t")
    person.type(TYPED)
    person.do(Person.KEY, RETURN)
    request = browser.waiting()
    person.do(Person.SET_MODE, Person.AGENT)
    assert Wire(browser).status == 503
    browser.user.motte("approve", request["id"])
    [login] = wait_for(lambda: browser.seen("/login"))
    assert login.body == f"user=Zo%C3%AB&code={TYPED}".encode()

    assert script.run("return motte('waitForApprovals')") == {"requests": []}
    assert script.run("""
        const context = own.context();
        const opened = context.pages()[1] ?? await context.waitForEvent("page");
        return [opened.url(), await opened.title(), await opened.evaluate(() => history.length),
                await own.evaluate(() => innerWidth)]""") == [URL + "/login", "portal", 1, 500]
    reload = "return (await own.context().pages()[1].reload()).request().method()"
    assert script.run(reload) == "GET"
    script.kill()
    wire = Wire(browser)
    wait_for(lambda: wire.ask("Target.getBrowserContexts")["browserContextIds"] == [])
    browser.end()
    assert not any(TYPED.encode() in path.read_bytes()
                   for path in browser.user.state.rglob("*") if path.is_file())


@pytest.mark.soak
@pytest.mark.parametrize("library", ["playwright", "puppeteer"])
def test_a_pause_holds_the_agent_and_loses_nothing(browser, library):
    script, person = Script(browser, library), Person(browser)
    script.run(f"await page.goto('{URL}'); await page.evaluate(() => window.state = 'kept');"
               "await page.focus('[name=user]')")
    person.do(Person.SET_MODE, Person.PAUSED)
    assert Wire(browser).status == 503
    assert WAITS in script.error("await page.keyboard.type('a')")
    assert WAITS in script.error("await page.click('[name=user]')")
    assert WAITS in script.error("await page.evaluate(() => window.state = 'late')")
    script.put("return page.evaluate(() => [state, document.forms[0].user.value])")
    person.do(Person.SET_MODE, Person.AGENT)
    assert script.result() == ["kept", ""]


@pytest.mark.soak
def test_playwright_mcp_waits_for_a_takeover(browser):
    model = PlaywrightMcp(browser)
    model.call("navigate", url=URL)
    person = take_over(browser)
    type_into(browser, person, 20, "shown")
    type_into(browser, person, 70, TYPED)
    told = model.call("snapshot") + model.call("take_screenshot")
    assert WAITS in told and "shown" not in told
    person.do(Person.SET_MODE, Person.AGENT)
    wait_for(lambda: "handed the screen back" in model.call("snapshot"))
    model.call("handle_dialog", accept=True)
    told = model.call("snapshot") + model.call("console_messages", level="debug", all=True)
    assert "shown" in told and TYPED[:2] not in told, told


@pytest.mark.soak
def test_a_person_sees_the_page_while_its_form_waits(browser):
    script, person = Script(browser), Person(browser)
    assert "waiting" in script.error(f"await page.goto('{URL}'); await page.click('text=log in')")
    is_done, address, picture = person.ask(Person.FRAME)
    assert is_done and address == URL + "/" and len(picture) > 1000
    take_over(browser)
    wait_for(lambda: not browser.requests())
    person.do(Person.SET_MODE, Person.AGENT)
    [request] = script.run("return motte('waitForApprovals')")["requests"]
    assert request["state"] == "withdrawn" and not browser.seen("/login")
    assert script.run("return page.locator('[name=user]').count()") == 1
