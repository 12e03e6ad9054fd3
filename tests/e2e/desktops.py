"""Starting `motte desktop` with desktop_witness.py in it, and reading its screenshots."""
import base64
import importlib.util
import json
import os
import socket
import struct
import subprocess
import zlib
from pathlib import Path

import pytest

from conftest import MOTTE, need, wait_for
from mcp_clients import Official, Session, beside_the_sdk

POST = {"name": "Post", "x": 300, "y": 200, "width": 80, "height": 40}
WITNESS = ["--", "python3", "witness.py"]


class Png:
    """Its pixels, if it is 8-bit RGB with no filter."""

    def __init__(self, content):
        assert content[:8] == b"\x89PNG\r\n\x1a\n" and content[24:26] == b"\x08\x02"
        self.size = struct.unpack(">2I", content[16:24])
        packed, at = b"", 8
        while at < len(content):
            length, kind = struct.unpack_from(">I4s", content, at)
            packed += content[at + 8:at + 8 + length] if kind == b"IDAT" else b""
            at += length + 12
        raw, stride = zlib.decompress(packed), 3 * self.size[0] + 1
        assert not any(raw[::stride])
        self.rows = [raw[at + 1:at + stride] for at in range(0, len(raw), stride)]

    def at(self, x, y):
        return self.rows[y][3 * x:3 * x + 3].hex()

    def has(self, colour):
        return any(bytes.fromhex(colour) * 3 in row for row in self.rows)


def need_display():
    need("Xvfb")
    if not importlib.util.find_spec("_tkinter"):
        pytest.skip("Python has no Tk")


def witness_flags(user, **confirm):
    need_display()
    user.write("witness.py", Path(__file__).with_name("desktop_witness.py").read_text())
    screen = {"width": 400, "height": 300, "confirm": confirm}
    return ["--name", "dev", *user.policy(desktop=screen)]


class Desktop:
    def __init__(self, user, *flags, program=WITNESS, **confirm):
        self.user, self.log, self.read = user, user.top / "desktop.log", 0
        with self.log.open("w") as log:
            self.process = self.spawn("desktop", *witness_flags(user, **confirm), *flags, *program,
                                      stderr=log)
        assert self.process.stdout.readline() == "dev\n", self.log.read_text()

    def spawn(self, *argv, **options):
        process = subprocess.Popen([self.user.program, *map(str, argv)],
                                   **self.user.options(**options))
        self.user.started.append(process)
        return process

    def do(self, *words, **options):
        return self.user.motte("screen", "dev", *words, **options)

    def begin(self, *words):
        return self.spawn("screen", "dev", *words)

    def look(self):
        return Png(self.do("screenshot", errors=None).stdout)

    def told(self):
        lead = "motte: python3: ["
        return [json.loads(line[len(lead) - 1:]) for line in self.log.read_text().split("\n")[:-1]
                if line.startswith(lead)]

    def until(self, kind):
        """What the program has told since this was last called, once that ends with `kind`."""
        news = wait_for(lambda: (new := self.told()[self.read:]) and new[-1][0] == kind and new)
        self.read += len(news)
        return news

    def text(self):
        """What is in its text field, and all else that it has told meanwhile."""
        self.do("key", "F2")
        *others, (_, text) = self.until("text")
        return text, others


class OfficialDesktop(Official):
    def __init__(self, user, *flags):
        Session.__init__(self, user, [*beside_the_sdk(user, "tests/e2e/mcp_bridge.mjs"), MOTTE,
                                      "desktop", "--mcp", *flags, *WITNESS])

    def see(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        image, = [part for part in result["content"] if part["type"] == "image"]
        assert not result["isError"] and image["mimeType"] == "image/png"
        return Png(base64.b64decode(image["data"]))


class LiveScreen:
    """The console's side of lib/proto/live_screen.h."""
    STATE, FRAME, SET_MODE, POINTER, SCROLL, KEY, TEXT = range(1, 8)
    AGENT, PAUSED, PERSON = range(3)
    HEAD = struct.Struct("iii4xQ")

    def __init__(self, user):
        self.folder = user.state / "runs" / user.runs()[0]["id"]

    def connect(self):
        line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        folder = os.open(self.folder, os.O_PATH)
        line.connect(f"/proc/self/fd/{folder}/live-screen")
        os.close(folder)
        line.settimeout(30)
        return line

    def ask(self, kind, value=0, extra=0, number=0, text=""):
        """Returns why it was refused, or None; and keeps the rest of the reply."""
        with self.connect() as line:
            line.send(self.HEAD.pack(kind, value, extra, number) + text.encode())
            reply, files, *_ = socket.recv_fds(line, 8192, 1)
        outcome, self.mode, _, self.frame_id = self.HEAD.unpack_from(reply)
        self.frame = None
        for file in files:
            with open(file, "rb") as picture:
                self.frame = Png(picture.read())
        return None if outcome == 1 else reply[self.HEAD.size:].decode()

    def do(self, *request, **more):
        assert self.ask(*request, **more) is None
