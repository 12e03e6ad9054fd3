"""Showing and applying many changes, beside git, and at ten times the size."""
import json
import os
from pathlib import Path
from typing import Callable

from harness import Bench, Command, row

EDITS, REFS = 20_000, 5_000
GIT = "/usr/bin/git"
EDIT = """import glob
for path in glob.glob('d*/e*/f*.txt'):
    with open(path, 'r+') as file:
        file.seek(len(file.readline()) * 10)
        file.write('FILE')"""


def pending_run(bench: Bench, *command: str) -> str:
    bench.output(bench.box(*command))
    return str(json.loads(bench.output([bench.motte, "runs", "--json"]))[0]["id"])


def edits(bench: Bench) -> None:
    """Each file has 20 lines, and one of them is edited: in a box, and then in git's checkout."""
    runs = []
    for count in (EDITS // 10, EDITS):
        bench.enter(f"edits{count}", count)
        runs.append(pending_run(bench, "python3", "-c", EDIT))
    bench.output(["python3", "-c", EDIT])
    for name, words in [("diff", ["diff"]), ("report", ["report", "-o", "-"])]:
        commands = [[bench.motte, *words, run] for run in runs]
        few, many, gits = bench.race([*commands, [GIT, "diff"]], 5)
        row(f"{name} of 20,000 edits", many, "git diff", gits, 3)
        row("the same", many, "of 2,000", few)
    bench.output([GIT, "checkout", "-q", "."])
    few, many = (there_and_back(bench, run) for run in runs)
    row("apply of 20,000 edits", many, "of 2,000", few)


def there_and_back(bench: Bench, run: str) -> float:
    def undo() -> None:
        if applied:
            bench.output([bench.motte, "undo", "-q", run])
        applied.append(run)

    applied: list[str] = []
    return bench.race([[bench.motte, "apply", run]], 3, undo)[0]


def deleting_refs(bench: Bench, count: int) -> list[float]:
    bench.enter(f"refs{count}", 1)
    head = bench.output([GIT, "rev-parse", "HEAD"]).strip()
    Path(".git/packed-refs").write_text(
        "".join(f"{head} refs/tags/t{i:05}\n" for i in range(count)))
    delete: Command = ["sh", "-c", "git for-each-ref --format='delete %(refname)' refs/tags | "
                       "git update-ref --stdin"]
    run = pending_run(bench, *delete)
    took = bench.race([bench.box(*delete), [bench.motte, "diff", run]], 3)
    took.append(there_and_back(bench, run))
    assert not bench.output([GIT, "tag"])
    return took


def review(bench: Bench) -> None:
    edits(bench)
    few, many = deleting_refs(bench, REFS // 10), deleting_refs(bench, REFS)
    steps = ["a run that deletes 5,000 refs", "its diff", "its apply"]
    for what, large, small in zip(steps, many, few):
        row(what, large, "of 500", small)
    os.chdir(bench.top)


PARTS: dict[str, Callable[[Bench], None]] = {"review": review}
