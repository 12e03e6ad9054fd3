"""A running `motte console`, and two ways to use it: its page in Chromium, and bare HTTP."""
import http.client
import json
import os
import re
import subprocess
import tempfile
import urllib.parse
from pathlib import Path

import pytest

from browsers import need_playwright
from conftest import need
from reports import MODULES


class Console:
    def __init__(self, user, flags=("--no-open",), **options):
        self.process = subprocess.Popen([user.program, "console", *flags],
                                        **user.options(**options))
        user.started.append(self.process)
        self.link = self.process.stdout.readline().strip()
        assert self.link, self.process.stderr.read()
        self.origin, self.address, port, self.secret = re.fullmatch(
            r"(http://(127\.\d+\.\d+\.\d+):(\d+))/#secret=([0-9a-f]{32})", self.link).groups()
        self.port = int(port)

    def send(self, target, method="POST", body="", **headers):
        """The response, of which only the head has been read. A header that is None is left out."""
        headers = {"Authorization": f"Bearer {self.secret}", **headers}
        line = http.client.HTTPConnection(self.address, self.port, timeout=60)
        line.request(method, target, body, {key: value for key, value in headers.items() if value})
        return line.getresponse()

    def call(self, name, /, status=0, **fields):
        """What the call printed, or if it is to fail, what it said."""
        answer = self.send(f"/api/{name}", body=urllib.parse.urlencode(fields, doseq=True)).read()
        printed, end = answer.decode().split("\0")
        assert json.loads(end)["status"] == status, end
        return json.loads(end)["said"] if status else printed

    def follow(self, name, **fields):
        return map(json.loads, self.send(f"/api/{name}", body=urllib.parse.urlencode(fields)))


class Chromium:
    def __init__(self, home):
        self.process = subprocess.Popen(
            [need_playwright(), Path(__file__).with_name("console_driver.js"), MODULES,
             need("chromium")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
            env={"HOME": home, "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"})

    def __call__(self, steps, **values):
        """The result of some JavaScript with `page`, `context`, `click`, `see` and the values."""
        names = "".join(f"const {name} = {json.dumps(value)};" for name, value in values.items())
        print(json.dumps(steps and names + steps), file=self.process.stdin, flush=True)
        self.seen = json.loads(self.process.stdout.readline())
        assert "failure" not in self.seen, f"{self.seen['failure']}\n{self.seen['errors']}"
        return self.seen.get("result")

    def open(self, console, place=""):
        self("""await page.goto(link);
                await see("Waiting for you");
                await page.evaluate((place) => location.hash = `#/${place}`, place);""",
             link=console.link, place=place)

    def check_is_clean(self, console):
        """Nothing came from elsewhere, and the browser had no complaint."""
        assert set(self.seen["loaded"]) - {"null"} == {console.origin}
        assert self.seen["errors"] == []


@pytest.fixture(scope="session")
def chromium():
    with tempfile.TemporaryDirectory(prefix="web-", dir=os.environ["MOTTE_TEST_DIR"]) as home:
        browser = Chromium(home)
        yield browser
        browser.process.communicate(timeout=60)


@pytest.fixture
def page(chromium):
    chromium(None)
    return chromium
