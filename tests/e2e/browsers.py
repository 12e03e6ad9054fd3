"""A running `motte browser`, and ways to drive it: real clients, a bare WebSocket, and a person."""
import json
import os
import re
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from conftest import need, need_node_20, wait_for
from reports import MODULES


def need_client(package):
    if not (MODULES / package).exists():
        pytest.skip(f"{package} is not installed; `make e2e` installs it")
    return need("node")


def need_playwright():
    return need_client("playwright-core")


class Browser:
    def __init__(self, user, *flags, **options):
        need("chromium")
        self.user = user
        argv = [user.program, "browser", "--name", "web", *map(str, flags)]
        self.process = subprocess.Popen(argv, **user.options(**options))
        user.started.append(self.process)
        self.endpoint = self.process.stdout.readline().strip()
        assert self.endpoint, self.process.stderr.read()
        port, self.token = re.fullmatch(r"ws://127\.0\.0\.1:(\d+)/\?token=(\w{32})",
                                        self.endpoint).groups()
        self.port = int(port)

    def drive(self, steps, endpoint=None):
        """The result of some JavaScript with Playwright's `browser`, `context` and `page`."""
        driver = Path(__file__).with_name("browser_driver.js")
        return json.loads(self.user.host(need_playwright(), driver, MODULES,
                                         endpoint or self.endpoint, steps).stdout)

    def waiting(self):
        """The one request that waits for approval, once there is one."""
        [request] = wait_for(self.requests, 60)
        return request

    def requests(self):
        return json.loads(self.user.motte("requests", "--json").stdout)

    def end(self, status=0):
        """Interrupts it, and returns what it has said."""
        self.process.terminate()
        return self.ended(status)

    def ended(self, status):
        said = self.process.communicate(timeout=60)[1]
        self.user.started.remove(self.process)
        assert self.process.returncode == status, said
        return said

    def actions(self, *verbs):
        return [event for event in self.user.events("action", "web")
                if event["action"] in verbs or not verbs]

    def screenshot(self, event):
        return self.user.motte("log", "web", "--kept", event["kept"]["screenshot"]["hash"],
                               errors=None).stdout


class Program:
    """A Node program that is sent lines of JSON, and answers with such lines."""

    def __init__(self, user, *argv):
        self.user = user
        self.process = subprocess.Popen(list(map(str, argv)),
                                        **user.options(stdin=subprocess.PIPE, bufsize=1))
        user.started.append(self.process)

    def put(self, message):
        self.process.stdin.write(json.dumps(message) + "\n")

    def get(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return json.loads(line)

    def kill(self):
        self.process.kill()
        self.process.communicate()
        self.user.started.remove(self.process)


class Script(Program):
    """Playwright or Puppeteer with its default time-outs, which stays connected between steps."""

    def __init__(self, browser, library="playwright", query=""):
        super().__init__(browser.user, need_client(f"{library}-core"),
                         Path(__file__).with_name("browser_script.js"), MODULES, library,
                         browser.endpoint + query)

    def result(self):
        reply = self.get()
        assert "error" not in reply, reply["error"]
        return reply.get("result")

    def run(self, steps):
        self.put(steps)
        return self.result()

    def error(self, steps):
        self.put(steps)
        reply = self.get()
        assert "error" in reply, reply
        return reply["error"]


class PlaywrightMcp(Program):
    def __init__(self, browser):
        need_node_20("@playwright/mcp")
        super().__init__(browser.user, need_client("@playwright/mcp"),
                         MODULES / "@playwright/mcp/cli.js", "--cdp-endpoint", browser.endpoint)
        self.begin("initialize", protocolVersion="2025-06-18", capabilities={},
                   clientInfo={"name": "test", "version": "1"})
        self.get()
        self.put({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def begin(self, method, **params):
        self.put({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})

    def call(self, tool, **arguments):
        """All the text that the model gets."""
        self.begin("tools/call", name=f"browser_{tool}", arguments=arguments)
        while "result" not in (reply := self.get()):
            assert "error" not in reply, reply
        return "".join(part.get("text", "") for part in reply["result"]["content"])


class Person:
    """The console's end of the live screen."""
    AGENT, PAUSED, PERSON = range(3)
    STATE, FRAME, SET_MODE, POINTER, SCROLL, KEY, TEXT = range(1, 8)
    HEAD = struct.Struct("iii4xQ")

    def __init__(self, browser):
        [self.path] = browser.user.state.glob("runs/*/live-screen")

    def ask(self, kind, value=0, extra=0, number=0, text=""):
        """Whether it was done, the reply's text, and its file."""
        folder = os.open(self.path.parent, os.O_PATH)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as line:
            line.settimeout(60)
            line.connect(f"/proc/self/fd/{folder}/{self.path.name}")
            os.close(folder)
            line.send(self.HEAD.pack(kind, value, extra, number) + text.encode())
            reply, files, _, _ = socket.recv_fds(line, 8192, 1)
        picture = b""
        for each in files:
            with open(each, "rb") as file:
                picture = file.read()
        return self.HEAD.unpack_from(reply)[0] == 1, reply[self.HEAD.size:].decode(), picture

    def do(self, *request, **more):
        is_done, text, _ = self.ask(*request, **more)
        assert is_done, text

    def take_over(self):
        self.do(self.SET_MODE, self.PERSON)
        wait_for(lambda: self.ask(self.POINTER)[0], 60)

    def click(self, x, y):
        for buttons in 1, 0:
            self.do(self.POINTER, x, y, buttons)

    def type(self, text):
        for character in text:
            self.do(self.TEXT, text=character)


class Wire:
    """One connection to the front. `status` is the answer to its request."""

    def __init__(self, browser, target=None, **fields):
        fields = {"Host": f"127.0.0.1:{browser.port}", "Upgrade": "websocket",
                  "Connection": "Upgrade", "Sec-WebSocket-Key": "bWFkZS11cCBmb3IgdGVzdA==",
                  "Sec-WebSocket-Version": 13, **fields}
        target = target or f"/?token={browser.token}"
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.socket = socket.create_connection(("127.0.0.1", browser.port), timeout=60)
        self.socket.sendall(f"GET {target} HTTP/1.1\r\n{head}\r\n".encode())
        self.file = self.socket.makefile("rb")
        self.status = int(self.file.readline().split()[1])
        while self.file.readline().strip():
            pass
        self.count = 0

    def put(self, payload, length=None):
        self.socket.sendall(struct.pack("!BBQI", 0x81, 0xff, length or len(payload), 0) + payload)

    def get(self):
        """A message, or the code with which the connection was closed."""
        first, length = self.file.read(2)
        if length > 125:
            length = int.from_bytes(self.file.read(2 if length == 126 else 8), "big")
        payload = self.file.read(length)
        return json.loads(payload) if first == 0x81 else int.from_bytes(payload, "big")

    def send(self, method, session=None, **params):
        self.count += 1
        self.put(json.dumps({"id": self.count, "method": method, "params": params,
                             **({"sessionId": session} if session else {})}).encode())

    def ask(self, method, session=None, **params):
        """The result, or the error's message."""
        self.send(method, session, **params)
        while (reply := self.get()).get("id") != self.count:
            pass
        return reply["error"]["message"] if "error" in reply else reply["result"]

    def attach(self, url="about:blank"):
        target = self.ask("Target.createTarget", url=url)["targetId"]
        return self.ask("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
