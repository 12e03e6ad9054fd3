"""The disk that ten boxes take when each starts one edit after the last."""
import os
import random
import shutil
from pathlib import Path
from typing import Callable

from box import TREE_FILES
from harness import Bench, row

BOXES = 10
KIB, MIB = 1 << 10, 1 << 20


def make_project(bench: Bench) -> None:
    """5,000 sources of 6 KiB at the median, ten to a folder, 40 assets of 2 MiB, and their pack."""
    draw = random.Random(1)
    folder = bench.top / "project"
    for i in range(5000):
        path = folder / f"d{i // 200}" / f"e{i // 10}" / f"f{i}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(draw.randbytes(int(draw.lognormvariate(0, 1.2) * 3 * KIB)).hex())
    for i in range(40):
        (folder / f"asset{i}.bin").write_bytes(draw.randbytes(2 * MIB))
    bench.enter("project", 0)


def used_mib(bench: Bench, path: Path) -> float:
    """du counts a file once, however many names it has. It cannot see reflinks."""
    overlay_work = "--exclude=*/work/work"  # empty, and closed to all but root
    return int(bench.output(["du", "-sk", overlay_work, str(path)]).split()[0]) * KIB / MIB


def ten_boxes(bench: Bench, what: str) -> None:
    state = bench.top / "disk-state"
    bench.env["MOTTE_STATE_DIR"] = str(state)
    try:
        for number in range(BOXES):
            Path("edited").write_text(f"{number}\n")
            bench.output([bench.motte, "start", "-q", "--name", f"box{number}"])
        workspace, running = used_mib(bench, Path.cwd()), used_mib(bench, state)
    finally:
        bench.output([bench.motte, "stop", "-q", "--all"])
        del bench.env["MOTTE_STATE_DIR"]
    row(f"MiB of ten boxes, {what}", running, "the workspace", workspace, 1.3)
    row("the same, once they have stopped", used_mib(bench, state), "the workspace", workspace)
    os.unlink("edited")
    shutil.rmtree(state)


def disk(bench: Bench) -> None:
    make_project(bench)
    ten_boxes(bench, "a project")
    bench.enter("large", TREE_FILES)
    ten_boxes(bench, "tiny files")


PARTS: dict[str, Callable[[Bench], None]] = {"disk": disk}
