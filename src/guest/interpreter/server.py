"""The code interpreter's server: one request for each connection to its socket.

usage: python3 -m motte_interpreter.server LISTENING_FD DEFAULT_DIRECTORY

It runs in a private folder, which holds this package and the sockets of the kernels.
"""
from __future__ import annotations

import asyncio
import json
import os
import socket
import sys
from typing import Any

from .cell import Cell, Json, Refusal
from .context import Context

REQUEST_MAX = 64 << 20
CONTEXTS_MAX = 64
LANGUAGE_NAMES = {"js": "javascript", "ts": "typescript", "sh": "bash", "python3": "python"}


def text_in(request: Json, name: str) -> str:
    value = request.get(name)
    if value is not None and not isinstance(value, str):
        raise Refusal(400, f"`{name}` must be a string")
    return value or ""


def language_in(request: Json) -> str:
    name = text_in(request, "language").strip().lower() or "python"
    return LANGUAGE_NAMES.get(name, name)


def variables_in(request: Json) -> dict[str, str]:
    variables = request.get("env_vars") or {}
    if not isinstance(variables, dict) or not all(
            name.isidentifier() and name.isascii() and isinstance(value, str) and "\0" not in value
            for name, value in variables.items()):
        raise Refusal(400, "`env_vars` must map names of letters, digits and _ to strings")
    return variables


class Server:
    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.contexts: dict[str, Context] = {}
        self.defaults: dict[str, Context] = {}  # by language
        self.default_context("python")

    def add(self, language: str, directory: str) -> Context:
        if len(self.contexts) >= CONTEXTS_MAX:
            raise Refusal(429, f"a sandbox can have at most {CONTEXTS_MAX} contexts; remove one")
        context = Context(language, directory)
        self.contexts[context.id] = context
        return context

    def default_context(self, language: str) -> Context:
        if language not in self.defaults or self.defaults[language].id not in self.contexts:
            self.defaults[language] = self.add(language, self.directory)
        return self.defaults[language]

    def named_context(self, request: Json) -> Context:
        name = text_in(request, "context_id")
        if name not in self.contexts:
            raise Refusal(404, f"there is no context '{name[:64]}'")
        return self.contexts[name]

    async def start(self, context: Context) -> None:
        """Forgets a context whose kernel has never started, so that none is listed."""
        try:
            await context.start()
        except Refusal:
            if not context.has_started:
                self.contexts.pop(context.id, None)
            raise

    async def create(self, request: Json) -> Any:
        directory = os.path.join(self.directory, os.path.expanduser(text_in(request, "cwd")))
        if not os.path.isdir(directory) or not os.access(directory, os.X_OK):
            raise Refusal(404, f"the sandbox has no folder {directory} that it can enter")
        context = self.add(language_in(request), os.path.normpath(directory))
        await self.start(context)
        return context.describe()

    async def list(self, request: Json) -> Any:
        return [context.describe() for context in self.contexts.values()]

    async def restart(self, request: Json) -> Any:
        context = self.named_context(request)
        await context.stop()
        await self.start(context)

    async def delete(self, request: Json) -> Any:
        context = self.contexts.pop(self.named_context(request).id)
        context.is_removed = True
        await context.stop()

    async def execute(self, request: Json, reader: asyncio.StreamReader,
                      writer: asyncio.StreamWriter) -> None:
        if not isinstance(request.get("code"), str):
            raise Refusal(400, "`code` must be a string")
        if request.get("context_id") and request.get("language"):
            raise Refusal(400, "give `context_id` or `language`, but not both")
        cell = Cell(request["code"], variables_in(request), text_in(request, "cwd"),
                    bool(request.get("as_program")), writer)
        context = (self.named_context(request) if request.get("context_id")
                   else self.default_context(language_in(request)))
        departure = asyncio.ensure_future(cell.watch_client(reader))
        try:
            await self.start(context)
            writer.write(b"200\n")
            cell.keep_alive()
            await context.run(cell)
        finally:
            departure.cancel()
            if cell.next_beat:
                cell.next_beat.cancel()

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            request = json.loads(await reader.readline())
            action = request["do"]
        except (ValueError, TypeError, KeyError, RecursionError):
            raise Refusal(400, "a request must be one line of JSON, with `do`") from None
        if action == "execute":
            await self.execute(request, reader, writer)
        elif action in ("create", "list", "restart", "delete"):
            writer.write(b"200\n" + json.dumps(await getattr(self, action)(request)).encode())
        else:
            raise Refusal(400, "`do` names no action")

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            try:
                await self.answer(reader, writer)
            except Refusal as refusal:
                reason = refusal.reason.replace("\0", "")
                writer.write(f"{refusal.status}\n{reason}".encode(errors="replace"))
            writer.write(b"\0")
        finally:
            writer.close()


async def main() -> None:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, int(sys.argv[1]))
    listener.set_inheritable(False)
    server = await asyncio.start_unix_server(Server(sys.argv[2]).serve, sock=listener,
                                             limit=REQUEST_MAX)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
