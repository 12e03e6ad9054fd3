"""ipykernel, with a directory and variables for each cell, and with E2B's formats of results.

Its stdout and stderr stay the real ones. So they keep their order with those of its child
processes, and the server has all of them when a cell ends.
"""
from __future__ import annotations

import asyncio
import importlib
import os
import sys
import time
import warnings
from typing import Any

from ipykernel import kernelapp
from ipykernel.iostream import IOPubThread
from traitlets.config import Config

from . import formats
from .launch import HAS_PRIVATE_NETWORK

FILE_CLOCK_STEP_NS = 10_000_000


class App(kernelapp.IPKernelApp):
    outstream_class: Any = None
    capture_fd_output: Any = False

    def init_iopub(self, context: Any) -> None:
        # It would listen on TCP for what its forked children display.
        if not HAS_PRIVATE_NETWORK:
            setattr(kernelapp, "IOPubThread", lambda socket, pipe: IOPubThread(socket))
        super().init_iopub(context)


def stamp_of(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


class OwnModules:
    """The modules that do not come from Python's installation, which a client may edit.

    When one has changed, or the directory has, all are forgotten. The next `import` then reads
    them again, as it would in a new interpreter.
    """

    def __init__(self) -> None:
        self.installed = (os.path.dirname(os.__file__) + "/", os.getcwd() + "/")
        self.directory = ""
        self.stamps: dict[str, tuple[str, tuple[int, int] | None]] = {}
        self.seen = set(sys.modules)
        self.began_ns = 0

    def note_new(self) -> None:
        for name in sys.modules.keys() - self.seen:
            path = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            self.seen.add(name)
            if (isinstance(path, str) and path.endswith(".py") and "-packages/" not in path
                    and not path.startswith(self.installed)):
                stamp = stamp_of(path)
                # The cell may have changed the file after it had imported it.
                self.stamps[name] = path, stamp if stamp and stamp[0] < self.began_ns else (0, 0)

    def forget_if_changed(self, directory: str) -> None:
        self.began_ns = time.time_ns() - FILE_CLOCK_STEP_NS
        importlib.invalidate_caches()
        if directory != self.directory or any(stamp_of(path) != stamp
                                              for path, stamp in self.stamps.values()):
            for name in self.stamps:
                sys.modules.pop(name, None)
                self.seen.discard(name)
            self.directory, self.stamps = directory, {}


class CellSettings:
    """Applies what the server has put in the metadata of a request."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.modules = OwnModules()
        self.replaced: dict[str, str | None] = {}
        self.cell: object = None
        self.as_program = False

    def before(self, cell: object) -> None:
        settings = self.shell.parent_header["metadata"].pop("motte", None)
        if not settings:  # a magic such as %%capture runs a cell within the cell
            return
        self.cell, self.as_program = cell, settings["as_program"]
        self.replaced = {name: os.environ.get(name) for name in settings["variables"]}
        os.environ.update(settings["variables"])
        if settings["directory"]:
            os.chdir(settings["directory"])
            os.environ["PWD"] = settings["directory"]
        if self.as_program:
            # Cached bytecode would hide an edit that keeps the size and the second.
            sys.dont_write_bytecode = True
            sys.path[:] = ["", *filter(None, sys.path)]
            self.modules.forget_if_changed(settings["directory"])

    def after(self, result: Any) -> None:
        if result and result.info is not self.cell:
            return
        for name, value in self.replaced.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self.replaced = {}
        if self.as_program:
            self.modules.note_new()


def allow_asyncio_run() -> None:
    """asyncio.run refuses to work inside the kernel's own event loop."""
    plain_run = asyncio.run

    def run(*arguments: Any, **options: Any) -> Any:
        outer = asyncio._get_running_loop()
        task = outer and asyncio.current_task()
        if task:
            asyncio._leave_task(outer, task)
        asyncio._set_running_loop(None)
        try:
            return plain_run(*arguments, **options)
        finally:
            asyncio._set_running_loop(outer)
            asyncio.set_event_loop(outer)
            if task:
                asyncio._enter_task(outer, task)

    setattr(asyncio, "run", run)


def main() -> None:
    sys.path[:] = [path for path in sys.path if path != os.getcwd()]
    app = App.instance(config=Config({
        "InteractiveShell": {"colors": "NoColor"},
        "Kernel": {"_execute_sleep": 0},  # it waits for streams that are not in use
        "HistoryManager": {"enabled": False},
        "PlainTextFormatter": {"max_seq_length": 0},
    }))
    app.initialize()
    settings = CellSettings(app.shell)
    app.shell.events.register("pre_run_cell", settings.before)
    app.shell.events.register("post_run_cell", settings.after)
    formats.register(app.shell)
    allow_asyncio_run()
    # IPython's own `exit` lets the cell go on, and then ends the kernel.
    app.shell.user_ns.update(exit=sys.exit, quit=sys.exit)
    warnings.filterwarnings("ignore", "To exit: use")
    sys.argv[:] = ["-"]
    app.start()


if __name__ == "__main__":
    main()
