"""What all kernels share: a process group, whose stdout and stderr belong to the current cell."""
from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import subprocess
from typing import Any, Coroutine

from .cell import Cell, Refusal

START_TIMEOUT_S = 300
READ_MAX = 1 << 20  # all that a pipe can hold
START_OUTPUT_MAX = 2000


class Kernel:
    def __init__(self) -> None:
        self.name = os.urandom(4).hex()  # of its files in the server's folder
        self.cell: Cell | None = None
        self.has_ended = False
        self.untold_end = ""  # how it ended, if no client saw that
        self.reason_to_kill = ""
        self.pipes: dict[str, int] = {}
        self.start_output = b""
        self.tasks: list[asyncio.Task[None]] = []

    async def start(self, directory: str) -> None:
        """Returns when the kernel is ready, or raises Refusal."""
        raise NotImplementedError

    def submit(self, cell: Cell) -> None:
        """Has the cell run. The kernel calls `finish` when it has."""
        raise NotImplementedError

    def release(self) -> None:
        """Frees what `start` took, once the process has ended."""

    def run_task(self, work: Coroutine[Any, Any, None]) -> None:
        self.tasks.append(asyncio.ensure_future(work))

    async def spawn(self, argv: list[str], directory: str, stdin: int = subprocess.DEVNULL,
                    env: dict[str, str] | None = None) -> None:
        (out, out_end), (err, err_end) = os.pipe(), os.pipe()
        self.pipes = {"stdout": out, "stderr": err}
        try:
            self.process = await asyncio.create_subprocess_exec(
                *argv, cwd=directory, env=env, stdin=stdin, stdout=out_end, stderr=err_end,
                start_new_session=True)
        except OSError as error:
            self.close()
            raise Refusal(404, f"cannot start the kernel {argv[0]}: {error}") from None
        finally:
            os.close(out_end)
            os.close(err_end)
        for name, pipe in self.pipes.items():
            os.set_blocking(pipe, False)
            self.run_task(self.pass_output(name, pipe))
        self.end = asyncio.ensure_future(self.await_end())

    async def await_ready(self, greeting: Coroutine[Any, Any, None]) -> None:
        self.run_task(greeting)
        await asyncio.wait([self.tasks[-1], self.end], timeout=START_TIMEOUT_S,
                           return_when=asyncio.FIRST_COMPLETED)
        if self.has_ended or not self.tasks[-1].done():
            await self.kill(f"did not answer within {START_TIMEOUT_S} s")
            output = self.start_output.decode(errors="replace").strip()
            raise Refusal(404, f"the kernel {self.untold_end} before it was ready: {output}")

    def read_output(self, name: str) -> bool:
        """False at the end of the stream. Output between cells is dropped."""
        try:
            data = os.read(self.pipes[name], READ_MAX)
        except BlockingIOError:
            return True
        if self.cell and data:
            self.cell.add_output(name, data)
        elif data:
            self.start_output = (self.start_output + data)[-START_OUTPUT_MAX:]
        return bool(data)

    def collect_output(self) -> None:
        for name in self.pipes:
            self.read_output(name)

    async def pass_output(self, name: str, pipe: int) -> None:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        while self.read_output(name):
            if self.cell:
                await self.cell.wait_for_client()
            readable.clear()
            loop.add_reader(pipe, readable.set)
            await readable.wait()
            loop.remove_reader(pipe)

    def run(self, cell: Cell) -> None:
        self.collect_output()
        self.cell = cell
        self.submit(cell)

    def finish(self, count: int | None = None) -> None:
        self.collect_output()
        cell, self.cell = self.cell, None
        if cell:
            cell.finish(count)

    def signal(self, number: int) -> None:
        if not self.has_ended:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)

    async def kill(self, reason: str) -> None:
        self.reason_to_kill = reason
        self.signal(signal.SIGKILL)
        await asyncio.shield(self.end)

    async def await_end(self) -> None:
        status = await self.process.wait()
        how = self.reason_to_kill or (f"exited with status {status}" if status >= 0
                                      else f"was killed by signal {-status}")
        self.has_ended = True
        self.collect_output()
        if self.cell and not self.cell.abandoned.done():
            self.cell.send_error("DeadKernelError", f"the kernel {how}, so its variables are lost",
                                 exit_code=status if status >= 0 else 128 - status)
        else:
            self.untold_end = how
        self.finish()
        self.close()

    def close(self) -> None:
        for task in self.tasks:
            task.cancel()
        for pipe in self.pipes.values():
            asyncio.get_running_loop().remove_reader(pipe)
            os.close(pipe)
        self.pipes = {}
        self.release()
        for name in os.listdir():
            if name.startswith(self.name):
                os.unlink(name)
