"""Cells for a Jupyter kernel: ipykernel for Python, or an installed one for another language."""
from __future__ import annotations

import asyncio
import contextlib
import json
import os
import re
import sys

import zmq
import zmq.asyncio
from jupyter_client.connect import write_connection_file
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.session import DELIM, Session

from .cell import Cell, Json, Refusal
from .kernel import Kernel
from .launch import HAS_PRIVATE_NETWORK, PACKAGE

# By media type, the members of a result in E2B's protocol.
FORMATS = {
    "text/plain": "text", "text/html": "html", "text/markdown": "markdown", "text/latex": "latex",
    "image/svg+xml": "svg", "image/png": "png", "image/jpeg": "jpeg", "application/pdf": "pdf",
    "application/json": "json", "application/javascript": "javascript",
    "e2b/data": "data", "e2b/chart": "chart",
}
PROGRAM_FORMATS = ("text/plain", "image/png", "image/jpeg")
COLOR = re.compile(r"\x1b\[[0-9;]*m")


def find_spec(language: str) -> Json:
    if language == "python":
        return {"argv": [sys.executable, "-u", "-m", PACKAGE + ".python_kernel", "-f",
                         "{connection_file}"]}
    known = {"python", "bash"}
    for name, found in sorted(KernelSpecManager().get_all_specs().items()):
        spec = {**found["spec"], "resource_dir": found["resource_dir"]}
        if language in (name, spec["language"].lower()):
            return spec
        known.add(spec["language"].lower())
    raise Refusal(404, f"the sandbox has no Jupyter kernel for '{language[:64]}'; it can run "
                       f"{', '.join(sorted(known))}")


def describe_result(bundle: Json, is_main: bool, as_program: bool) -> Json:
    result: Json = {"type": "result", "is_main_result": is_main}
    for kind, value in bundle.items():
        if as_program and kind not in PROGRAM_FORMATS:
            continue
        if kind in FORMATS:
            result[FORMATS[kind]] = value
        else:
            result.setdefault("extra", {})[kind] = value
    for picture in {"png", "jpeg"} & result.keys():
        result[picture] = str(result[picture]).replace("\n", "")
    text = str(result.get("text", ""))
    if not as_program and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        result["text"] = text[1:-1]  # as E2B gives a string
    return result


def send_error(cell: Cell, content: Json) -> None:
    name, value = content["ename"], content["evalue"]
    traceback, code = COLOR.sub("", "\n".join(content["traceback"])), 1
    if name == "SystemExit" and cell.as_program:
        number = {"": "0", "None": "0", "False": "0", "True": "1"}.get(value, value)
        is_number = re.fullmatch(r"-?\d{1,18}", number)
        traceback, code = ("", int(number) % 256) if is_number else (value, 1)
    cell.send_error(name, value, traceback, code)


class JupyterKernel(Kernel):
    def __init__(self, language: str) -> None:
        super().__init__()
        self.language = language
        self.session = Session(key=os.urandom(32).hex().encode())
        self.sockets: list[zmq.asyncio.Socket] = []
        self.is_subscribed = asyncio.Event()
        self.request_id = self.first_directory = ""
        self.count: int | None = None

    def connect(self, kind: int, connection: Json, port: str) -> zmq.asyncio.Socket:
        socket = zmq.asyncio.Context.instance().socket(kind)
        socket.linger, socket.reconnect_ivl, socket.rcvhwm = 0, 20, 0
        separator = ":" if connection["transport"] == "tcp" else "-"
        socket.connect(
            f"{connection['transport']}://{connection['ip']}{separator}{connection[port]}")
        self.sockets.append(socket)
        return socket

    async def start(self, directory: str) -> None:
        spec, path = find_spec(self.language), os.path.abspath(self.name + ".json")
        # Python starts in this folder, so that the names of its sockets are short. Many other
        # kernels have only TCP, on which anyone who can reach loopback could read their output.
        if self.language == "python":
            self.first_directory, directory = directory, os.getcwd()
            transport, address = "ipc", self.name
        elif HAS_PRIVATE_NETWORK:
            transport, address = "tcp", "127.0.0.1"
        else:
            transport, address = "ipc", os.path.abspath(self.name)
        try:
            connection = dict(write_connection_file(path, ip=address, key=self.session.key,
                                                    transport=transport)[1])
            self.shell = self.connect(zmq.DEALER, connection, "shell_port")
            self.iopub = self.connect(zmq.SUB, connection, "iopub_port")
        except (OSError, zmq.ZMQError) as error:
            self.close()
            raise Refusal(404, f"cannot make the kernel's sockets: {error}") from None
        self.iopub.subscribe(b"")
        argv = [word.replace("{connection_file}", path)
                .replace("{resource_dir}", spec.get("resource_dir", "")) for word in spec["argv"]]
        await self.spawn(argv, directory, env={**os.environ, **spec.get("env", {}),
                                               "JPY_PARENT_PID": str(os.getpid())})
        self.run_task(self.read_events())
        await self.await_ready(self.greet())
        self.run_task(self.drop_replies())

    def request(self, kind: str, content: Json, metadata: Json | None = None) -> str:
        message = self.session.msg(kind, content, metadata=metadata)
        self.shell.send_multipart(self.session.serialize(message))
        return str(message["header"]["msg_id"])

    async def greet(self) -> None:
        """Events are lost until the subscription has reached the kernel."""
        while not self.is_subscribed.is_set():
            self.request("kernel_info_request", {})
            await self.shell.recv_multipart()
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self.is_subscribed.wait(), 0.05)

    async def drop_replies(self) -> None:
        while True:
            await self.shell.recv_multipart()

    def submit(self, cell: Cell) -> None:
        if cell.variables and self.language != "python":
            cell.send_error("NotImplementedError", "only a cell of Python or bash can have its own "
                                                   "variables; give them to the sandbox")
            return self.finish()
        settings = {"variables": cell.variables, "as_program": cell.as_program,
                    "directory": cell.directory or self.first_directory}
        self.count = None
        if cell.code.strip():  # IPython runs no hook for an empty cell
            self.first_directory = ""
        code = cell.code.encode(errors="replace").decode()
        self.request_id = self.request(
            "execute_request", {"code": code, "silent": False, "store_history": True,
                                "user_expressions": {}, "allow_stdin": False,
                                "stop_on_error": False}, {"motte": settings})

    async def read_events(self) -> None:
        """Session.deserialize is not used, because it takes most of a short cell's time."""
        while True:
            frames = await self.iopub.recv_multipart()
            self.is_subscribed.set()
            if not self.cell:
                continue
            try:
                header, parent, _, content = (
                    json.loads(frame.decode(errors="replace"))
                    for frame in frames[frames.index(DELIM) + 2:][:4])
                if parent.get("msg_id") == self.request_id:
                    self.on_event(self.cell, header["msg_type"], content)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                if self.cell:
                    self.cell.add_output(
                        "stderr", f"motte: the kernel sent a bad message: {error!r}\n".encode())

    def on_event(self, cell: Cell, kind: str, content: Json) -> None:
        if kind == "status" and content["execution_state"] == "idle":
            self.finish(self.count)
        elif kind == "execute_input":
            self.count = content["execution_count"]
        elif kind == "stream":
            cell.add_output(content["name"], content["text"].encode(errors="replace"))
        elif kind in ("execute_result", "display_data", "update_display_data"):
            self.collect_output()
            cell.send(describe_result(content["data"], kind == "execute_result", cell.as_program))
        elif kind == "error":
            self.collect_output()
            send_error(cell, content)

    def release(self) -> None:
        for socket in self.sockets:
            socket.close()
