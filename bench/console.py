"""The console with 10,000 runs and a record of 100,000 events, beside the commands, and idle."""
import contextlib
import hashlib
import json
import shutil
import subprocess
import time
from pathlib import Path
from typing import Callable, Iterator

from harness import Bench, row

RUNS, EVENTS, BOXES, IDLE_S = 10_000, 100_000, 5, 20


def make_state(bench: Bench) -> str:
    """Copies one real run many times, and gives it a long record. Returns its id."""
    bench.output(bench.box("--inputs", "none", "true"))
    [first] = Path(bench.env["MOTTE_STATE_DIR"], "runs").iterdir()
    info = json.loads((first / "run.json").read_text())
    for number in range(RUNS - 1):
        folder = first.with_name(f"{number:012x}")
        folder.mkdir()
        shutil.copy(first / "end.json", folder)
        (folder / "run.json").write_text(
            json.dumps({**info, "id": folder.name, "command": ["make", f"target-{number}"]}))

    start, *_, end = map(json.loads, (first / "events.jsonl").read_text().splitlines())
    common = {"time": start["time"], "source": "gateway"}
    events = [start]
    for number in range(EVENTS):
        events += [{**common, "type": "http", "host": "api.example.com", "port": 443,
                    "method": "GET", "path": f"/items/{number}", "decision": "allow"}
                   if number % 2 else
                   {**common, "type": "exec", "source": "guest", "pid": number,
                    "path": "/usr/bin/cc", "argv": ["cc", "-c", f"file-{number}.c"]}]
    head = "0" * 64
    with (first / "events.jsonl").open("w") as record:
        for seq, event in enumerate([*events, end]):
            line = json.dumps({**event, "seq": seq, "prev": head})
            head = hashlib.sha256(line.encode()).hexdigest()
            print(line, file=record)
    ended = json.loads((first / "end.json").read_text())
    (first / "end.json").write_text(json.dumps({**ended, "head": head, "events": len(events) + 1}))
    return first.name


@contextlib.contextmanager
def started(bench: Bench, *command: str) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, env=bench.env, text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def processor_ms(pid: int) -> float:
    """Of a process and all of its descendants that are still there."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6
    return own + sum(processor_ms(int(child)) for child in children)


def console(bench: Bench) -> None:
    node, chromium = shutil.which("node"), shutil.which("chromium")
    modules = str(bench.top.parent / "clients")
    if not (node and chromium and Path(modules, "playwright-core").exists()):
        print("console: skipped, since it needs Chromium, Node and Playwright")
        return
    bench.env["MOTTE_STATE_DIR"] = str(bench.top / "console-state")
    run = make_state(bench)
    listing, log = bench.race([[bench.motte, "runs", "--all"], [bench.motte, "log", run]], 3)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(started(bench, bench.motte, "console", "--no-open"))
        assert server.stdout
        driver = stack.enter_context(started(
            bench, node, str(Path(__file__).with_name("console.js")), modules, chromium,
            server.stdout.readline().strip(), run))
        assert driver.stdout
        took = json.loads(driver.stdout.readline())
        row("open the page, 10,000 runs", took["open"], "motte runs --all", listing)
        row("search those runs", took["search_runs"], "motte runs --all", listing)
        row("first of 100,000 events", took["first_events"], "motte log", log)
        row("all of them", took["all_events"], "motte log", log)
        row("search those events", took["search_events"], "motte log", log)
        row("jump to their end", took["jump"], "motte log", log)
        for boxes in (0, BOXES):
            for _ in range(boxes):
                stack.enter_context(started(bench, *bench.box("--inputs", "none", "cat")))
            time.sleep(2)
            before = processor_ms(server.pid)
            time.sleep(IDLE_S)
            row(f"processor in an idle minute, {boxes} boxes",
                (processor_ms(server.pid) - before) * 60 / IDLE_S, "motte runs --all", listing)
    del bench.env["MOTTE_STATE_DIR"]


PARTS: dict[str, Callable[[Bench], None]] = {"console": console}
