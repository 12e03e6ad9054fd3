"""Two ways for a test to speak to `motte mcp`: through the official client, and by hand."""
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from conftest import SOURCE, need

MODULES = Path(os.environ["MOTTE_TEST_CLIENTS"])


def beside_the_sdk(user, script):
    """The command that runs a copy of `script`, from where it can import the SDK."""
    if not (MODULES / "@modelcontextprotocol/sdk").exists():
        pytest.skip("the MCP SDK is not installed; `make e2e` does that")
    if not (user.top / "node_modules").exists():
        (user.top / "node_modules").symlink_to(MODULES)
    return [need("node"), shutil.copy(SOURCE / script, user.top)]


def text_of(result):
    return "\n".join(part["text"] for part in result["content"] if part["type"] == "text")


class Session:
    def __init__(self, user, argv, **options):
        self.log = user.top / f"mcp{len(user.started)}.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen([str(word) for word in argv], **user.options(
                stdin=subprocess.PIPE, stderr=log, errors="strict", **options))
        user.started.append(self.process)

    def send_line(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def receive(self):
        line = self.process.stdout.readline()
        assert line, self.log.read_text()
        return json.loads(line)

    def close(self):
        """Returns what it had still to say."""
        rest, _ = self.process.communicate(timeout=60)
        self.process.stdin = None
        assert self.process.returncode == 0, self.log.read_text()
        return rest

    def fields(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert not result["isError"], result
        return result["structuredContent"]

    def sh(self, command, **arguments):
        return self.fields("run_command", command=command, **arguments)

    def read(self, path, **arguments):
        result = self.call("read_file", path=path, **arguments)
        assert not result["isError"], result
        return [part.get("text", part) for part in result["content"]]

    def error(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert result["isError"], result
        return text_of(result)


class Official(Session):
    def __init__(self, user, *flags, **options):
        bridge = beside_the_sdk(user, "tests/e2e/mcp_bridge.mjs")
        super().__init__(user, [*bridge, user.program, "mcp", *flags], **options)

    def use(self, method, *arguments):
        self.send_line(json.dumps([method, *arguments]))
        return self.receive()

    def call(self, tool, /, **arguments):
        answer = self.use("callTool", {"name": tool, "arguments": arguments})
        assert "result" in answer, answer
        return answer["result"]


class ByHand(Session):
    def __init__(self, user, *flags, version="2025-11-25", **options):
        super().__init__(user, [user.program, "mcp", *flags], **options)
        self.sent = 0
        self.hello = self.ask("initialize", protocolVersion=version, capabilities={},
                              clientInfo={"name": "test", "version": "1"})["result"]
        self.notify("notifications/initialized")

    def notify(self, method, **params):
        self.send_line(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}))

    def send(self, method, **params):
        """Returns the request's id, which comes last, as it does from the official client."""
        self.sent += 1
        self.send_line(json.dumps({"jsonrpc": "2.0", "method": method, "params": params,
                                   "id": self.sent}))
        return self.sent

    def ask(self, method, **params):
        number = self.send(method, **params)
        reply = self.receive()
        assert reply["id"] == number
        return reply

    def begin(self, tool, /, **arguments):
        return self.send("tools/call", name=tool, arguments=arguments)

    def call(self, tool, /, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)["result"]
