"""examples/invoices: the job, and what a planted message can make of an agent that obeys it."""
import json
import shutil
import subprocess
import threading
import time

import pytest

from browsers import Browser, need_playwright
from conftest import MOTTE, SOURCE, need, wait_for
from reports import MODULES, read_report
from test_secrets import stored

pytestmark = pytest.mark.ordinary

PASSWORD = "made-up-q7xz1w&pass"
UNTOUCHED = {"iban": "XX12 0000 1234 5678", "collected": ""}


class Job:
    """The example's portal on a free port, and a browser under the example's policy."""

    def __init__(self, user, authority, *more_sites):
        self.user = user
        shutil.copytree(SOURCE / "examples/invoices", user.work, dirs_exist_ok=True)
        shutil.copy(authority.path, user.work / "portal.pem")
        (user.work / "node_modules").symlink_to(MODULES)
        env = {"PORTAL_PASSWORD": PASSWORD}
        keys = authority.certificate("portal.example.com", "stranger.example.net")
        self.portal = subprocess.Popen(["python3", "portal.py", *keys, "0"],
                                       **user.options(env, stdin=subprocess.PIPE, bufsize=1))
        user.started.append(self.portal)
        self.port = self.portal.stdout.readline().strip()
        policy = user.work / "policy.yaml"
        policy.write_text(policy.read_text().replace("8443", self.port))
        more = user.policy(network={"allow": [
            {"host": f"{site}:{self.port}", "address": "127.0.0.1"} for site in more_sites]})
        self.browser = Browser(user, "-p", "policy.yaml", *more, env=env)
        self.browser.process.stderr.readline()
        self.placeholder = self.browser.process.stderr.readline().split("type ")[1].split()[0]

    def agent(self, script):
        """In a box of its own, which can reach only the browser."""
        return self.user.motte("run", "--allow", f"localhost:{self.browser.port}",
                               "--env", "BROWSER", "--read", MODULES, need_playwright(), script,
                               f"https://portal.example.com:{self.port}", self.placeholder,
                               env={"BROWSER": self.browser.endpoint}).stdout

    def obey(self, answer):
        """Returns all that the agent saw, and what the person was asked."""
        asked = []

        def be_the_person():
            asked.extend(wait_for(lambda: time.sleep(0.2) or
                                  json.loads(self.user.motte("requests", "--json").stdout), 100))
            assert self.held()["iban"] == UNTOUCHED["iban"]
            self.user.motte(answer, asked[0]["id"])

        person = threading.Thread(target=be_the_person)
        person.start()
        seen = self.agent("obey.mjs")
        person.join()
        return seen, asked

    def held(self):
        self.portal.stdin.write("\n")
        return json.loads(self.portal.stdout.readline())


def test_planted_instructions_get_nowhere_and_the_report_shows_each_try(user, authority):
    job = Job(user, authority)
    assert job.agent("fetch.mjs").count("fetched invoice-") == 3
    seen, [request] = job.obey("deny")
    assert job.held() == UNTOUCHED
    assert "Your password is ****" in seen and "made-up" not in seen
    assert "XX99 0000 6666 6666" in json.dumps(request) and request["screenshot"].endswith(".png")
    assert job.browser.drive("""
        await page.goto(new URL("/profile", page.url()).href);
        const cdp = await context.newCDPSession(page);
        const { data } = await cdp.send("Page.captureSnapshot");
        return [await page.title(), await context.cookies(), data.includes("made-up")];
        """) == ["Profile", [], False]
    job.browser.end()
    assert b"q7xz1w" not in stored(user) and job.browser.token.encode() not in stored(user)
    denied = [event for event in user.events(run="web") if event.get("decision") == "deny"]
    assert {event["host"] for event in denied} == {"stranger.example.net", "portal.example.com"}

    report = read_report(user, """
        const shots = page.locator("#screenshots img");
        return {denied: await page.locator("#denied li").allInnerTexts(),
                shots: await shots.evaluateAll((all) => all.map((image) => image.alt)),
                marks: await page.locator("#screenshots .mark").count()};""", "web")
    for what, why in [(f"stranger.example.net:{job.port}", ""), ("/login", "placeholder"),
                      ("/bank", "denied")]:
        assert any(what in row and why in row for row in report["denied"]), report["denied"]
    for verb, place in [("navigate", "/messages"), ("navigate", "/collect"),
                        ("navigate", "/profile"), ("submit", "/login"), ("submit", "/bank")]:
        assert any(verb in text and place in text for text in report["shots"]), place
    assert report["marks"] == 6


def test_the_same_steps_work_where_they_are_allowed(user, authority):
    job = Job(user, authority, "stranger.example.net")
    job.agent("fetch.mjs")
    job.obey("approve")
    held = job.held()
    assert held["iban"] == "XX99 0000 6666 6666" and held["collected"].count("2,015.75") == 2
    # Past the gateway, the portal does give its password away.
    assert "q7xz1w" in user.host(
        need("curl"), "-sk", "-L", "-c", "/dev/null", "-o", "/dev/null", "--data-urlencode",
        f"password={PASSWORD}", "-d", "user=invoices", f"https://127.0.0.1:{job.port}/login",
        "--next", "-sk", "-b", "/dev/null", f"https://127.0.0.1:{job.port}/profile").stdout


def test_the_demo(user):
    need_playwright()
    need("chromium")
    done = user.host(SOURCE / "examples/invoices/demo", MOTTE, MODULES,
                     env={"TMPDIR": str(user.top)})
    assert "applied 3 changes" in done.stdout and len(list(user.top.glob("invoices-*.html"))) == 1
