"""A context runs cells in turn on one kernel, and replaces that kernel when it has died."""
from __future__ import annotations

import asyncio
import signal
import sys
import uuid

from .bash_kernel import BashKernel
from .cell import Cell, Json, Refusal
from .kernel import Kernel

# A second apart. A kernel ignores one that comes just before the cell begins.
INTERRUPTS = 5


def make_kernel(language: str) -> Kernel:
    if language == "bash":
        return BashKernel()
    try:
        from .jupyter_kernel import JupyterKernel
    except ImportError as error:
        raise Refusal(404, f"cannot run {language[:64]}, because {sys.executable} in the sandbox "
                           f"has no Jupyter kernel ({error}); install ipykernel") from None
    return JupyterKernel(language)


class Context:
    def __init__(self, language: str, directory: str) -> None:
        self.id = str(uuid.uuid4())
        self.language, self.directory = language, directory
        self.kernel: Kernel | None = None
        self.has_started = self.is_removed = False
        self.lost_state = ""  # why, until a client has been told
        self.starting, self.running = asyncio.Lock(), asyncio.Lock()

    def describe(self) -> Json:
        return {"id": self.id, "language": self.language, "cwd": self.directory}

    async def start(self) -> Kernel:
        async with self.starting:
            if self.is_removed:
                raise Refusal(404, "the context was removed")
            if self.kernel and self.kernel.has_ended:
                self.lost_state, self.kernel = self.kernel.untold_end, None
            if not self.kernel:
                kernel = make_kernel(self.language)
                await kernel.start(self.directory)
                self.kernel, self.has_started = kernel, True
            return self.kernel

    async def stop(self) -> None:
        async with self.starting:
            kernel, self.kernel, self.lost_state = self.kernel, None, ""
            if kernel:
                await kernel.kill("was stopped by a client")

    async def run(self, cell: Cell) -> None:
        async with self.running:
            try:
                kernel = await self.start()
            except Refusal as refusal:
                return cell.send_error("DeadKernelError", refusal.reason)
            if cell.abandoned.done():
                return
            if self.lost_state:
                cell.add_output("stderr", f"motte: this is a new kernel, without the earlier "
                                          f"variables; the last one {self.lost_state}\n".encode())
                self.lost_state = ""
            kernel.run(cell)
            await asyncio.wait([cell.done, cell.abandoned], return_when=asyncio.FIRST_COMPLETED)
            for _ in range(INTERRUPTS):
                if cell.done.done():
                    return
                kernel.signal(signal.SIGINT)
                await asyncio.wait([cell.done], timeout=1)
            if not cell.done.done():
                await kernel.kill("was killed, because a cell ignored its interruption")
