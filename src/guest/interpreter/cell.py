"""A cell, and the lines of JSON that tell its client what it does."""
from __future__ import annotations

import asyncio
import codecs
import contextlib
import json
import time
from typing import Any, Dict

Json = Dict[str, Any]

# Output is held back for a moment, so that a short cell's prints arrive as one piece.
HOLD_S = 0.1
HOLD_MAX = 64 << 10
KEEPALIVE_S = 20


class Refusal(Exception):
    """E2B's JavaScript client shows the reason only with status 404."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason


class Cell:
    def __init__(self, code: str, variables: dict[str, str], directory: str, as_program: bool,
                 writer: asyncio.StreamWriter) -> None:
        self.code, self.variables, self.directory = code, variables, directory
        self.as_program = as_program
        self.loop = asyncio.get_running_loop()
        self.done: asyncio.Future[None] = self.loop.create_future()
        self.abandoned: asyncio.Future[None] = self.loop.create_future()
        self.writer, self.draining = writer, asyncio.Lock()
        self.held = {"stdout": bytearray(), "stderr": bytearray()}
        self.decoders = {name: codecs.getincrementaldecoder("utf-8")("backslashreplace")
                         for name in self.held}
        self.timer: asyncio.TimerHandle | None = None
        self.next_beat: asyncio.TimerHandle | None = None

    async def watch_client(self, reader: asyncio.StreamReader) -> None:
        with contextlib.suppress(OSError):
            while await reader.read(4096):
                pass
        self.abandoned.set_result(None)

    def keep_alive(self) -> None:
        """Keeps the server and the client from giving up on a cell that prints nothing."""
        def beat() -> None:
            self.write({"type": "keepalive"})
            self.keep_alive()

        self.next_beat = self.loop.call_later(KEEPALIVE_S, beat)

    async def wait_for_client(self) -> None:
        """A client that reads slowly holds up the cell, so that no output piles up here."""
        with contextlib.suppress(OSError):
            async with self.draining:  # before Python 3.11, only one task may wait for it
                await self.writer.drain()

    def write(self, event: Json) -> None:
        # In ASCII, since E2B's client decodes each piece of the stream by itself.
        if not self.writer.is_closing():
            self.writer.write(json.dumps(event).encode() + b"\n")

    def flush(self, is_last: bool = False) -> None:
        if self.timer:
            self.timer.cancel()
            self.timer = None
        for name, held in self.held.items():
            text = self.decoders[name].decode(bytes(held), is_last)
            held.clear()
            if text:
                self.write({"type": name, "text": text, "timestamp": time.time_ns()})

    def add_output(self, name: str, data: bytes) -> None:
        self.held[name] += data
        if len(self.held[name]) >= HOLD_MAX:
            self.flush()
        elif not self.timer:
            self.timer = self.loop.call_later(HOLD_S, self.flush)

    def send(self, event: Json) -> None:
        self.flush()
        self.write(event)

    def send_error(self, name: str, value: str, traceback: str = "", exit_code: int = 1) -> None:
        self.send({"type": "error", "name": name, "value": value, "traceback": traceback,
                   "exit_code": exit_code})

    def finish(self, count: int | None = None) -> None:
        self.flush(is_last=True)
        if count is not None:
            self.write({"type": "number_of_executions", "execution_count": count})
        self.done.set_result(None)
