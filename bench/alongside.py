"""Working beside a running box in a large repository: checkpoints, `live`, and an idle box."""
import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable, Iterator

from box import TREE_FILES, compiling
from harness import Bench, Command, row

ROUNDS, INSTALLED_FILES = 11, 20_000
IDLE_S = 65  # an idle box is scanned every 30 s at most
EDITED = "d25/e1000/f25000.txt"
STATUS = ["/usr/bin/git", "status"]

# The same program works in the box and in the user's folder. Each line calls one of its functions.
WORKER = """import os, subprocess, sys, threading, time
from pathlib import Path

def shell(script):
    return subprocess.check_output(script, shell=True, text=True).strip()

def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)

def wait(condition, pause):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, 'a change did not arrive'
        time.sleep(pause)

def wait_for_text(path, text):
    wait(lambda: os.path.exists(path) and Path(path).read_text() == text, 0.002)

def wait_for_commit(commit):
    wait(lambda: shell('git rev-parse HEAD') == commit, 0.01)

def install(count):
    for i in range(count):
        write(f'node_modules/p{i // 50}/lib{i // 10}/f{i}.js', f'exports.f = {i};\\n' * 20)

def start_writing():
    if not os.fork():
        while True:
            write('busy', str(time.time()))

def start_ticking():
    def tick(last):
        while True:
            time.sleep(0.0002)
            now = time.perf_counter()
            gaps.append(now - last)
            last = now
    threading.Thread(target=tick, args=[time.perf_counter()], daemon=True).start()

def longest_gap():
    time.sleep(0.005)
    longest = max(gaps, default=0) * 1000
    gaps.clear()
    return longest

gaps = []
for line in sys.stdin:
    print(eval(line), flush=True)
"""


class Worker:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process

    def call(self, function: str, *arguments: object) -> str:
        assert self.process.stdin and self.process.stdout
        print(f"{function}(*{arguments!r})", file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip() or sys.exit(f"{function}{arguments} failed")


@contextlib.contextmanager
def working(bench: Bench, prefix: Command) -> Iterator[Worker]:
    with subprocess.Popen([*prefix, "/usr/bin/python3", "-c", WORKER], env=bench.env, text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        worker = Worker(process)
        worker.call("int")
        yield worker


def checkpoint_command(bench: Bench) -> Command:
    run = json.loads(bench.output([bench.motte, "runs", "--json"]))[0]["id"]
    return [bench.motte, "checkpoint", run]


def processor_seconds(pid: int) -> float:
    """Of a process and all its descendants, ended ones too."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    children = [int(child) for listing in Path(f"/proc/{pid}/task").glob("*/children")
                for child in listing.read_text().split()]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(processor_seconds, children))


def idle(what: str, box: Worker) -> None:
    time.sleep(10)  # for the checkpoint of the last edit
    before = processor_seconds(box.process.pid)
    time.sleep(IDLE_S)
    share = (processor_seconds(box.process.pid) - before) / IDLE_S
    row(f"idle, % of a core, {what}", share * 100, "the most allowed", 0.5, 1.0)


def checkpoints(bench: Bench) -> None:
    def edit() -> None:
        box.call("write", EDITED, str(time.time()))

    def gap_during(command: Command) -> float:
        edit()
        box.call("longest_gap")
        bench.once(command)
        return float(box.call("longest_gap"))

    def stops(what: str) -> None:
        """The second row is the scheduler's noise, which the first includes."""
        gaps = [(gap_during(checkpoint), gap_during(["/bin/sleep", str(took / 1000)]))
                for _ in range(ROUNDS)]
        during, without = map(statistics.median, zip(*gaps))
        row(f"it stops {what} for", during, "git status", status, 0.1)
        row("", during, "longest gap without one", without)

    with working(bench, bench.box()) as box:
        checkpoint = checkpoint_command(bench)
        took, status = bench.race([checkpoint, STATUS], 20, edit)
        row("checkpoint after one edit", took, "git status", status, 0.5)
        idle("copy_in", box)
        box.call("start_ticking")
        stops("a quiet box")
        box.call("start_writing")
        stops("a writing box")


def crossing(sender: Worker, receiver: Worker, commits: bool) -> float:
    """Median milliseconds, from the end of the edit or commit until the other side has it."""
    times = []
    for turn in range(ROUNDS):
        time.sleep(0.3 + turn * 0.15)  # so that some meet the checkpoint of the one before
        text = str(time.time())
        sender.call("write", EDITED, text)
        commit = commits and sender.call("shell", f"git commit -qm edit {EDITED} && "
                                                  "git rev-parse HEAD")
        start = time.perf_counter()
        if commit:
            receiver.call("wait_for_commit", commit)
        receiver.call("wait_for_text", EDITED, text)
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times)


def crossings(box: Worker, host: Worker, suffix: str) -> None:
    for way, sides in [("out", (box, host)), ("in", (host, box))]:
        edit = crossing(*sides, False)
        row(f"live, edit {way}{suffix}", edit, "the most allowed", 300, 1.0)
        row(f"live, commit {way}{suffix}", crossing(*sides, True), "an edit", edit)


def live(bench: Bench) -> None:
    Path(".gitignore").write_text("node_modules\n")
    bench.output(["sh", "-c", "git add .gitignore && git commit -qm ignore"])
    with working(bench, bench.box("--inputs", "live")) as box, working(bench, []) as host:
        settle = checkpoint_command(bench)
        bench.output(settle)
        crossings(box, host, "")
        idle("live", box)
        box.call("install", INSTALLED_FILES)
        box.call("write", "node_modules/zz", "done")
        host.call("wait_for_text", "node_modules/zz", "done")
        bench.output(settle)
        crossings(box, host, ", node_modules")


def alongside(bench: Bench) -> None:
    bench.enter("alongside", TREE_FILES)
    bench.output(["git", "config", "gc.auto", "0"])
    checkpoints(bench)
    live(bench)
    compiling(bench, "live")


PARTS: dict[str, Callable[[Bench], None]] = {"alongside": alongside}
