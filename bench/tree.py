"""What a large workspace adds to a run: the first time, and when nothing or little has changed."""
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Callable, Optional

from harness import Bench, row

TREE_FILES = 50_000
FIRST_RUNS = 3


def time_added(bench: Bench, what: str, before: Optional[Callable[[], object]] = None) -> None:
    bench.enter("small", 20)
    small_box = bench.box("--workspace", os.getcwd(), "/bin/true")
    bench.enter("large", TREE_FILES)
    small, large, status = bench.race(
        [small_box, bench.box("/bin/true"), ["/usr/bin/git", "status"]], 20, before)
    row(what, large - small, "git status", status, 0.8)


def first_run(bench: Bench) -> None:
    """Nothing is removed between rounds: ext4 makes files slowly where it has just freed some."""
    bench.enter("large", TREE_FILES)
    ours, theirs = [], []
    with tempfile.TemporaryDirectory(dir=bench.top) as copies:
        for number in range(FIRST_RUNS):
            subprocess.run(["sync", "-f", "."], check=True)
            ours.append(bench.once(["/usr/bin/env", f"XDG_STATE_HOME={copies}/state{number}",
                                    *bench.box("/bin/true")]))
            subprocess.run(["sync", "-f", "."], check=True)
            theirs.append(bench.once(["/bin/cp", "-a", ".", f"{copies}/copy{number}"]))
    row("the first run among 50,000 files", statistics.median(ours), "cp -a",
        statistics.median(theirs), 0.8)


def headline(bench: Bench) -> None:
    time_added(bench, "time added by 50,000 files")
    first_run(bench)


def tree(bench: Bench) -> None:
    headline(bench)
    time_added(bench, "time added, with one file edited", Path("d25/e1000/f25000.txt").touch)


PARTS = {"tree": tree}
