"""What a large workspace adds to a run: the first time, and when nothing or little has changed."""
from pathlib import Path

from harness import Bench, row

TREE_FILES = 50_000


def tree(bench: Bench) -> None:
    bench.enter("small", 20)
    [small] = bench.race([bench.box("/bin/true")], 50)
    bench.enter("large", TREE_FILES)
    commands = [bench.box("/bin/true"), ["/usr/bin/git", "status"]]
    for what, before in [("50,000 files: time added", None),
                         ("the same, one file edited", Path("d25/e1000/f25000.txt").touch)]:
        large, status = bench.race(commands, 20, before)
        row(what, large - small, "git status", status, 2.0)


PARTS = {"tree": tree}
