"""Cells for one lasting bash, which needs no Jupyter."""
from __future__ import annotations

import asyncio
import os
import shlex
import subprocess

from .cell import Cell
from .kernel import Kernel


class BashKernel(Kernel):
    """bash reads commands on stdin. It sources each cell, and then writes a line of status."""

    def __init__(self) -> None:
        super().__init__()
        self.count = 0
        self.script = os.path.abspath(self.name + ".sh")
        self.status_path = os.path.abspath(self.name + ".status")
        os.mkfifo(self.status_path)
        self.statuses = os.open(self.status_path, os.O_RDWR | os.O_NONBLOCK)
        self.is_ready = asyncio.Event()

    def tell(self, command: str) -> None:
        # On a line of its own, because bash drops the rest of a line after some errors.
        report = f"builtin echo $? >>{shlex.quote(self.status_path)}"
        assert self.process.stdin
        lines = f"{command}\n{{ {report}; }} 2>/dev/null\n"
        self.process.stdin.write(lines.encode(errors="replace"))

    async def start(self, directory: str) -> None:
        asyncio.get_running_loop().add_reader(self.statuses, self.read_status)
        await self.spawn(["bash"], directory, stdin=subprocess.PIPE)
        self.tell("trap 'return 130 2>/dev/null' INT")
        await self.await_ready(self.greet())

    async def greet(self) -> None:
        await self.is_ready.wait()

    def submit(self, cell: Cell) -> None:
        self.count += 1
        try:
            with open(self.script, "w", encoding="utf-8", errors="replace") as script:
                script.write(cell.code + "\n")
        except OSError as error:
            cell.send_error("OSError", f"cannot store the cell for bash: {error}")
            return self.finish()
        settings = "".join(f"{name}={shlex.quote(text)} " for name, text in cell.variables.items())
        self.tell(f"{settings}source {shlex.quote(self.script)} </dev/null")

    def read_status(self) -> None:
        status = int(os.read(self.statuses, 64))
        self.is_ready.set()
        self.collect_output()
        if status and self.cell:
            self.cell.send_error("ExitStatus", str(status), exit_code=status)
        self.finish(self.count)

    def release(self) -> None:
        asyncio.get_running_loop().remove_reader(self.statuses)
        os.close(self.statuses)
