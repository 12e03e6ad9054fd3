"""The console's page, in Chromium."""
import json

import pytest

from browsers import Browser
from conftest import wait_for
from consoles import Console, chromium, page  # noqa: F401
from desktops import Desktop
from folders import git, repository
from remote import Remote, response
from test_approvals import API, CONFIRMED, FORUM, flags, send, waiting
from test_console import WRITER, opened, write_more

# flake8: noqa: F811

MARKUP = "<img src=x onerror=alert(1)>"
HOSTILE = f"{MARKUP}\u202egpj.exe\x1b[2J\u200b"
SPELLED = MARKUP + r"\u202egpj.exe\x1b[2J\u200b"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
ONLY_TEXT = """
    const text = await page.evaluate(() => document.body.textContent);
    if (/[\\u202e\\x1b\\u200b]/.test(text) || await page.locator("main img").count()) throw Error(text);
"""
NOTICES = """await context.addInitScript(() => {
    window.notices = [];
    window.Notification = class {
        static permission = "granted";
        constructor(title, { body }) { notices.push(Object.assign(this, { body })); }
        close() { this.isClosed = true; }
    };
});"""


def test_a_request_is_announced_shown_as_text_and_answered(user, internet, page):
    site, console = internet.web(API), Console(user)
    box = Remote(user, *flags(user, internet, CONFIRMED))
    page(NOTICES)
    page.open(console)
    line = send(box, API, "/pay?key=1", "POST", FORM, f"to={HOSTILE}&cc=&sum=5&note=".encode())
    assert page("""await see(spelled); await see("Left empty: cc, note");""" + ONLY_TEXT + """
        const seen = [await page.title(), await page.innerText(".request h3"), page.url()];
        await click("Allow once");
        await see("Nothing is waiting");
        return [...seen, await page.evaluate(() => notices)];""", spelled=SPELLED) == [
        "(1) motte", f"POST {API}:443/pay?key=1", f"{console.origin}/#/",
        [{"body": f"POST {API}:443/pay", "isClosed": True}]]
    assert response(line).status == 200 and len(site.requests) == 1

    line = send(box, API, "/pay", "POST")
    page("""await page.locator(".request footer:not([aria-disabled])").waitFor();
        for (const key of ["j", "Tab", "Tab", "Tab", "Tab", "Tab"]) await page.keyboard.press(key);
        await page.keyboard.type("ask Ada first");
        for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);""")
    assert b"ask Ada first" in response(line).body and len(site.requests) == 1
    assert [(event["decision"], event["by"]) for event in user.events("request")
            if "decision" in event] == [("allow", "console"), ("deny", "console")]
    page.check_is_clean(console)


def open_hostile_changes(user, page):
    repository(user)
    user.sh('echo two >> a.txt; git commit -qam "$1"; echo "$1" > "$1"; echo x > .envrc'
            .replace("$1", HOSTILE))
    console = Console(user)
    page.open(console, f"run/{user.runs()[0]['id']}/changes")
    return console


def test_changes_are_shown_as_text_and_applied(user, page):
    console = open_hostile_changes(user, page)
    names = "return page.locator('.file summary .name, .commit h3').allInnerTexts();"
    assert page("await see('+3');" + ONLY_TEXT + names) == ["a.txt", ".envrc", SPELLED]
    assert page("await click('By commit');" + ONLY_TEXT + names) == [
        SPELLED, "a.txt", ".envrc", SPELLED]
    page("await click('Apply'); await see('applied');")
    assert (user.work / HOSTILE).exists() and not (user.work / ".envrc").exists()
    page.check_is_clean(console)


@pytest.mark.soak
def test_changes_are_undone_and_discarded_and_events_are_searched(user, page):
    console = open_hostile_changes(user, page)
    page("await click('Apply'); await see('applied');")
    assert (user.work / HOSTILE).exists()
    page("await click('Undo last apply'); await see('undid'); await see('+3');")
    assert not (user.work / HOSTILE).exists()
    page("""await click("Discard");
            await click("Discard", page.getByRole("dialog"));
            await see("No pending changes");
            await page.keyboard.press("3");
            await page.getByRole("searchbox").fill("git commit onerror");
            await page.getByRole("option").first().click();
            await see(spelled, page.locator("aside"));""" + ONLY_TEXT, spelled=SPELLED)
    page("await page.keyboard.press('1'); await see(spelled, page.locator('.topic'));" + ONLY_TEXT,
         spelled=SPELLED)
    assert user.runs()[0]["pending"] == 0
    page.check_is_clean(console)


@pytest.mark.soak
def test_a_running_box_is_applied_as_it_was_shown_branched_and_rewound(user, page):
    repository(user)
    box, console = user.start(WRITER), Console(user)
    run = user.runs()[0]["id"]
    write_more(box, "seen")
    page.open(console, f"run/{run}/changes")
    page("await see('seen');")
    write_more(box, "later")
    user.motte("checkpoint", run)
    page("await see('may differ'); await click('Apply'); await see('applied 1 change');")
    assert (user.work / "file").read_text() == "seen\n"
    page("""await see("later");
            await click("Undo last apply");
            await see("undid");
            await click("Branch");
            await page.keyboard.type("work\\n");
            await see("applied");""")
    assert git(user, "show", "work:file") == "later" and not (user.work / "file").exists()
    page("""await page.keyboard.press("5");
            await click("Take a checkpoint");
            await page.keyboard.type("mine\\n");
            await see("mine");
            await click("Rewind", page.locator(".checkpoint", { hasText: "1 added: file" }));
            await click("Rewind", page.getByRole("dialog"));
            await see("is back at checkpoint");""")
    assert user.exec("cat file", name=run).stdout == "seen\n"
    page.check_is_clean(console)


ODD_CHANGES = r"""
git mv a.txt 'b c.txt'; git commit -qm 'Rename'; git commit -q --allow-empty -m '# files:'
printf 'diff --git a/forged b/forged\ncommit %040d\n# motte apply x --expect %064d\n' 0 0 > 'é "%'
printf '\0' > binary; ln -s /etc/passwd link; echo x > "$(printf 'not\377utf8')"
mkdir .vscode; echo x > '.vscode/x, as committed above'; seq 1000 > long"""


@pytest.mark.soak
def test_no_file_can_hide_or_forge_a_part_of_the_diff(user, page):
    repository(user)
    user.sh(ODD_CHANGES)
    console = Console(user)
    page.open(console, f"run/{user.runs()[0]['id']}/changes")
    assert page("""await click("By commit");
        await see("601 lines not shown");
        await click("Show more (601 lines not shown)");
        for (const text of ["renamed from a.txt", "a symbolic link", "very large", "a/forged"])
            await see(text);
        await see(/sensitive .*as committed above/, page.locator(".notes"));
        await see(/^1000$/, page.locator(".line pre"));
        return page.locator(".commit h3, .review h2, summary .name").allTextContents();""") == [
        "Rename", "b c.txt", "# files:", "not committed", ".vscode/x, as committed above", "binary",
        "link", "long", r'"not\377utf8"', 'é "%']
    page.check_is_clean(console)


@pytest.mark.soak
def test_a_diff_that_is_too_large_cannot_be_applied(user, page):
    user.sh("for n in $(seq 40); do yes $(seq -s x 300) | head -c 1000000 > $n; done")
    page.open(Console(user), f"run/{user.runs()[0]['id']}/changes")
    assert page("""await see("limit of 32 MiB");
                   return page.getByRole("button", { name: "Apply" }).count();""") == 0


@pytest.mark.soak
def test_a_live_run_has_what_waits_applied_and_is_undone(user, page):
    repository(user)
    user.start("echo x > crossed; echo y > .envrc; echo; cat", "--inputs", "live")
    page.open(Console(user), f"run/{user.runs()[0]['id']}/changes")
    page("""await see("already in your folder");
            await page.getByLabel("Include sensitive files").check();
            await click("Apply");
            await see("applied 1 change");""")
    assert (user.work / "crossed").exists() and (user.work / ".envrc").exists()
    user.started[0].communicate()
    page("""await see("done");
            await click("Undo the run");
            await click("Undo", page.getByRole("dialog"));
            await see("No pending changes");""")
    assert not (user.work / "crossed").exists() and not (user.work / ".envrc").exists()


@pytest.mark.soak
def test_a_conflict_applies_nothing_until_both_sides_are_kept(user, page):
    repository(user)
    user.sh("echo theirs > a.txt; echo x > .envrc")
    user.write("a.txt", "mine\n")
    page.open(Console(user), f"run/{user.runs()[0]['id']}/changes")
    page("""await page.getByLabel("Include sensitive files").check();
            await click("Apply");
            await page.getByRole("alert").first().waitFor();""")
    assert (user.work / "a.txt").read_text() == "mine\n" and not (user.work / ".envrc").exists()
    page("await click('Apply, and keep both sides of each conflict'); await see('No pending');")
    assert "<<<<<<<" in (user.work / "a.txt").read_text() and (user.work / ".envrc").exists()


@pytest.mark.soak
def test_a_denial_is_granted_revoked_and_copied(user, internet, page):
    internet.web(API, FORUM)
    box, console = Remote(user, *flags(user, internet, API)), Console(user)
    page.open(console, f"run/{user.runs()[0]['id']}/denials")
    page("await see('Nothing was denied');")
    assert box.ask(FORUM, "/topics").denied
    rule = page("""await click("Copy the rule");
                   await see("Copied");
                   await click("Grant for the run");
                   await page.locator(".chip", { hasText: "granted" }).waitFor();
                   return page.evaluate(() => navigator.clipboard.readText());""")
    assert box.ask(FORUM, "/topics").status == 200
    page("await click('Revoke'); await see('Grant for the run');")
    assert box.ask(FORUM, "/topics").denied
    assert [event["by"] for event in user.events("grant")] == ["console", "console"]

    policy = user.write(user.top / "more.yaml", "sandbox:\n  network:\n    allow:\n"
                        + "".join(f"      {line}\n" for line in rule.splitlines()))
    box = Remote(user, *flags(user, internet, API), "-p", policy)
    assert box.ask(FORUM, "/topics").status == 200 and box.ask(FORUM, "/other").denied
    page.check_is_clean(console)


@pytest.mark.soak
def test_a_click_that_was_meant_for_another_request_does_nothing(user, internet, page):
    site = internet.web(API)
    box = Remote(user, *flags(user, internet, CONFIRMED))
    page.open(Console(user))
    first = send(box, API, "/first", "POST")
    page("await see('/first');")
    second = send(box, API, "/second", "POST")
    page("""await see("/second");
            await page.waitForFunction(() => !document.querySelector("[aria-disabled]"));
            await page.evaluate(() => new Promise((resolve) => {
                const press = () => document.querySelector(".request .primary").click();
                new MutationObserver(() => resolve(press()))
                    .observe(document.querySelector(".requests"), { childList: true });
                press();
            }));""")
    assert response(first).status == 200 and waiting(user)[0]["path"] == "/second"
    page("await click('Allow for 10 min');")
    assert response(second).status == box.ask(API, "/second", "POST").status == 200
    assert [each.path for each in site.requests] == ["/first", "/second", "/second"]


SERVER = """python3 -uc 'import http.server as h
class Page(h.SimpleHTTPRequestHandler):
    def log_message(self, *_): open("heard", "a").write(str(self.headers))
server = h.HTTPServer(("", 3000), Page); print(); server.serve_forever()'"""
REACH = """return page.evaluate(async ([origin, secret]) => {
    const tried = (promise) => promise.catch(() => "blocked");
    const call = (options) => tried(fetch(`${origin}/api/enter`, { method: "POST", ...options })
        .then((reply) => reply.status));
    return [await call({ headers: { Authorization: `Bearer ${secret}` } }),
        await call({ credentials: "include" }), localStorage.length, document.cookie];
}, [origin, secret]);"""


@pytest.mark.soak
def test_other_pages_in_the_browser_get_nothing(user, page):
    console = Console(user)
    user.start(SERVER, "--publish", f"{console.port}:3000")
    page.open(console)
    keys = dict(origin=console.origin, secret=console.secret)
    assert page(REACH, **keys) == [200, 401, 1, ""]
    for host in ["localhost", "127.0.0.1", "rebound.example"]:
        page("await page.goto(url); await see('Directory listing');",
             url=f"http://{host}:{console.port}/")
        assert page(REACH, **keys) == ["blocked", "blocked", 0, ""]
    assert page("""await page.setContent(`<iframe src="${origin}/"></iframe>`);
                   return page.frames()[1].locator("#app").count();""", **keys) == 0
    heard = user.exec("cat heard", name=user.runs()[0]["id"]).stdout
    assert "rebound.example" in heard and console.secret not in heard and "Cookie" not in heard


@pytest.mark.soak
def test_the_ticket_opens_the_page_and_tabs_share_it(user, page):
    console, ticket = opened(user)
    page("""await page.goto(origin);
            await see("needs the console's link");
            await page.goto(`${origin}/#ticket=${ticket}`);
            await see("Nothing is waiting");
            for (let count = 0; count < 7; count++)
                await (await context.newPage()).goto(`${origin}/#/runs`);
            await page.close();""", origin=console.origin, ticket=ticket)
    user.sh("echo made-up")
    page("for (const tab of context.pages()) await see('echo made-up', tab);")


@pytest.mark.soak
def test_a_later_server_at_its_address_is_not_believed(user, internet, page):
    console = Console(user)
    page.open(console)
    console.process.terminate()
    assert console.process.wait() == 0
    page("await see('does not answer');")
    forged = json.dumps({"runs": [dict(id="0" * 12, command="forged", workspace="/")]})
    later = internet.web(routes={"/api/runs": lambda request: request.reply(forged + "\n")},
                         port=console.port, tls=False, address=console.address)
    assert "forged" not in page("await see('has ended'); return page.textContent('body');")
    assert [each.path for each in later.requests] == ["/api/runs"]


@pytest.mark.soak
def test_every_view_fits_a_phone(user, internet, page):
    repository(user)
    internet.web(API)
    user.sh(f"echo {'x' * 300} > {'y' * 200}; git add .; git commit -qm {'z' * 200}")
    run, box = user.runs()[0]["id"], Remote(user, *flags(user, internet, CONFIRMED))
    going = user.motte("checkpoint", "last", "n" * 30).stdout.split("@")[0]
    with send(box, API, "/" + "p" * 300, "POST", FORM, b"a" * 300 + b"=" + b"b" * 300):
        page.open(Console(user))
        assert page("""await page.setViewportSize({ width: 360, height: 700 });
            const wide = [];
            for (const [place, text] of places) {
                await page.evaluate((place) => location.hash = `#/${place}`, place);
                await page.locator(text).first().waitFor();
                if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth))
                    wide.push(place);
            }
            return wide;""", places=[
            ["", ".request"], ["runs", ".long .run"], [f"run/{run}", "main dd"],
            [f"run/{run}/changes", ".line"], [f"run/{run}/events", ".event"],
            [f"run/{going}/checkpoints", ".checkpoint"]]) == []


@pytest.mark.soak
def test_a_run_from_a_shell_is_stopped(user, page):
    running, console = user.start("echo; sleep 60"), Console(user)
    page.open(console, f"run/{user.runs()[0]['id']}")
    page("""await click("Stop");
            await click("Stop the run");
            await see("exit 137");
            await page.getByRole("button", { name: "Stop" }).waitFor({ state: "hidden" });""")
    assert running.wait(20) == 137
    page.check_is_clean(console)


POINT = """const point = async (x, y) => {
    const image = page.locator(".glass img"), frame = await image.boundingBox();
    const scale = frame.width / await image.evaluate((image) => image.naturalWidth);
    return [frame.x + (x + .5) * scale, frame.y + (y + .5) * scale];
};"""


@pytest.mark.soak
def test_a_person_takes_over_a_desktop_and_it_stays_theirs_without_the_console(user, page):
    desktop, console = Desktop(user), Console(user)
    place = f"run/{user.runs()[0]['id']}/screen"
    page.open(console, place)
    page("await page.locator('.glass img').waitFor(); await click('Pause'); await see('Paused');")
    desktop.do("key", "a", status=126)
    page(POINT + """await click("Take over");
        await see("You are driving");
        await page.mouse.click(...await point(200, 50));
        await page.keyboard.type("made-up Pa55x");
        await page.keyboard.press("Backspace");
        await page.keyboard.insertText("é");
        await page.keyboard.press("F2");""")
    told = desktop.until("text")
    assert ["down", 1, 200, 50] in told and told[-1] == ["text", "made-up Pa55é"]

    console.process.kill()
    desktop.do("screenshot", status=126)
    page.open(Console(user))
    page("""await page.getByRole("link", { name: "taken over" }).click();
            await page.locator("textarea").press("Control+Alt+h");
            await page.keyboard.press("Enter");
            await see("The agent is driving");""")
    assert desktop.look().size == (400, 300)
    own = [event["action"] for event in user.events("action") if event.get("by") == "person"]
    assert list(dict.fromkeys(own)) == ["pause", "take_over", "click", "type", "hand_back"]
    assert "Pa55" not in str(user.events())


@pytest.mark.soak
def test_a_screen_is_zoomed_on_a_phone_where_a_swipe_moves_it_and_a_tap_clicks(user, page):
    desktop = Desktop(user)
    page.open(Console(user), f"run/{user.runs()[0]['id']}/screen")
    assert page(POINT + """await page.setViewportSize({ width: 320, height: 700 });
        const image = page.locator(".glass img"), session = await context.newCDPSession(page);
        const touch = (type, ...points) => session.send("Input.dispatchTouchEvent", {
            type, touchPoints: points.map(([x, y]) => ({ x, y })) });
        await session.send("Emulation.setTouchEmulationEnabled", { enabled: true });
        await click("Take over");
        await see("You are driving");
        const fitted = (await image.boundingBox()).width;
        await click("Zoom");
        await touch("touchStart", await point(250, 100));
        const [x, y] = await point(250, 100);
        for (let moved = 20; moved <= 200; moved += 20) await touch("touchMove", [x - moved, y]);
        await touch("touchEnd");
        await page.waitForFunction(() => document.querySelector(".pane").scrollLeft > 100);
        await page.waitForTimeout(500);
        await touch("touchStart", await point(380, 50));
        await touch("touchEnd");
        return [fitted < 320, (await image.boundingBox()).width,
                await page.evaluate(() => document.documentElement.scrollWidth)];""") == [
        True, 400, 320]
    assert wait_for(lambda: [event["point"] for event in user.events("action")
                             if "point" in event]) == [[380, 50]]
    assert ["down", 1, 380, 50] in desktop.until("up")


LOGIN = """<!doctype html><link rel=icon href=data:,><form method=post action=/login>
<input name=code autofocus style="position: absolute; left: 100px; top: 100px; height: 40px">"""


@pytest.mark.soak
def test_a_person_takes_over_a_browser_and_approves_its_request(user, internet, page):
    site = internet.web(API, routes={
        "/": lambda request: request.reply(LOGIN, headers={"Content-Type": "text/html"})})
    browser = Browser(user, "--site", f"https://{API}", *flags(user, internet))
    browser.drive(f"await page.goto('https://{API}/');")
    console = Console(user)
    page.open(console, f"run/{user.runs()[0]['id']}/screen")
    page(POINT + """await see(address, page.locator(".address"));
        await click("Take over");
        await see("You are driving");
        await page.locator("textarea").waitFor();
        await page.mouse.click(...await point(150, 120));
        await page.keyboard.type("482913\\n");
        await see("POST");
        await page.locator(".request .shot img").waitFor({ state: "attached" });
        await click("Allow once");
        await page.locator(".request").waitFor({ state: "detached" });
        await click("Hand back");
        await see("The agent is driving");""", address=f"https://{API}/")
    assert wait_for(lambda: [each.body for each in site.requests if each.body]) == [b"code=482913"]
    assert "482913" not in str(user.events())
    page.check_is_clean(console)
