"""A running `motte serve`, and two clients for it: the real e2b package, and plain HTTP."""
import base64
import http.client
import json
import os
import signal
import socket
import struct
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from conftest import need_node_20

CLIENTS = os.environ["MOTTE_TEST_CLIENTS"]
KEY = "e2b_" + "0123456789" * 4

PRELUDE = """
const assert = require('node:assert/strict');
const e2b = require('e2b'), {Sandbox} = e2b;
const until = async (holds) => {
  for (const end = Date.now() + 20000; !await holds(); await new Promise(go => setTimeout(go, 10)))
    assert(Date.now() < end, `waited in vain for ${holds}`);
};
const dns = require('node:dns'), lookup = dns.lookup;  // as systemd-resolved does
dns.lookup = (name, ...rest) => lookup(name.endsWith('.localhost') ? '127.0.0.1' : name, ...rest);
const out = async (box, script, options) => (await box.commands.run(script, options)).stdout;
"""


def envelope(message):
    body = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(body)) + body


def messages(response):
    while head := response.read(5):
        yield json.loads(response.read(struct.unpack(">BI", head)[1]))


class Server:
    def __init__(self, user, *flags, key=KEY, env=None, **options):
        self.user, self.flags = user, flags
        argv = [user.program, "serve", "--listen", "127.0.0.1:0", *map(str, flags)]
        env = {**({"E2B_API_KEY": key} if key else {}), **(env or {})}
        self.process = subprocess.Popen(argv, **user.options(env=env, **options))
        user.started.append(self.process)
        self.env = {"E2B_API_KEY": key}
        while "E2B_SANDBOX_URL" not in self.env:
            line = self.process.stdout.readline()
            assert line, self.process.stderr.read()
            self.env.update([line.split()[1].split("=")])
        self.port = urlsplit(self.env["E2B_API_URL"]).port

    def end(self, how=signal.SIGKILL):
        """What it said."""
        self.process.send_signal(how)
        return self.process.communicate(timeout=30)[1]

    def start_again(self):
        """On the same port, so its clients and boxes go on."""
        self.__init__(self.user, *self.flags, "--listen", f"127.0.0.1:{self.port}",
                      key=self.env["E2B_API_KEY"])

    def reload(self):
        """The line in which it says how that went."""
        self.process.send_signal(signal.SIGHUP)
        return next(line for line in self.process.stderr if "the configuration" in line)

    def node(self, *argv, env=None, **options):
        if not Path(CLIENTS, "e2b").exists():
            pytest.skip("the e2b package is not installed")
        return self.user.host(need_node_20("e2b"), *argv, **options,
                              env={**self.env, "NODE_PATH": CLIENTS, **(env or {})}).stdout

    def js(self, code, env=None):
        return self.node("-e", f"{PRELUDE}(async () => {{{code}}})().then(() => process.exit())",
                         env=env)

    def dial(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def open(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, body, {"Connection": "close", **(headers or {})})
        return connection.getresponse()

    def ask(self, method, path, body=None, key=None, headers=None):
        """The status and the JSON of an answer."""
        headers = {"X-API-Key": self.env["E2B_API_KEY"] if key is None else key, **(headers or {})}
        response = self.open(method, path, json.dumps(body) if isinstance(body, dict) else body,
                             headers)
        return response.status, json.loads(response.read() or "null")

    def create(self, key=None, **request):
        status, box = self.ask("POST", "/v2/sandboxes", request, key)
        assert status == 201, box
        return Box(self, box, key)

    def metric(self, name):
        lines = self.open("GET", "/metrics").read().decode().splitlines()
        return float(dict(line.split() for line in lines if line[0] != "#")[name])


class Box:
    def __init__(self, server, description, key):
        self.server, self.key = server, key
        self.id = description["sandboxID"]
        self.domain, self.traffic_token = description["domain"], description["trafficAccessToken"]
        self.path = f"/sandboxes/{self.id}"
        self.headers = {"E2b-Sandbox-Id": self.id, "X-Access-Token": description["envdAccessToken"]}

    def host(self, port):
        return f"{port}-{self.id}.{self.domain}"

    def visit(self, port, path="/", method="GET", body=None, **headers):
        """The response from one of its ports. A _ in a header's name stands for -."""
        return self.server.open(method, path, body, {"Host": self.host(port), **{
            name.replace("_", "-"): value for name, value in headers.items()}})

    def start(self, script):
        """The messages of a command, as they come."""
        body = envelope({"process": {"cmd": "sh", "args": ["-c", script]}, "stdin": False})
        return messages(self.server.open("POST", "/process.Process/Start", body, {
            **self.headers, "Content-Type": "application/connect+json"}))

    def ask(self, what, **request):
        return self.server.ask("POST", f"{self.path}/{what}", request, self.key)

    def commands(self):
        return self.server.ask("POST", "/process.Process/List", {}, "", {
            **self.headers, "Content-Type": "application/json"})[1]["processes"]

    def state(self):
        return self.server.ask("GET", self.path, key=self.key)[1].get("state")

    def run(self, script):
        return output(self.start(script)).decode()

    def kill(self):
        assert self.server.ask("DELETE", self.path, key=self.key)[0] == 204


def output(events):
    return b"".join(base64.b64decode(text) for event in events
                    for text in event.get("event", {}).get("data", {}).values())
