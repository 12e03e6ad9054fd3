"""The same work at ten times the size. A ratio of 10 is linear. gateway.py has the connections."""
import json
import os
from typing import Callable

from box import TREE_FILES
from harness import Bench, row

EVENTS = 10_000


def files(bench: Bench) -> None:
    commands = []
    for name, count in [("large", TREE_FILES), ("middling", TREE_FILES // 10)]:
        bench.enter(name, count)
        commands.append(bench.box("--workspace", os.getcwd(), "/bin/true"))
    large, small = bench.race(commands, 15)
    row("start among 50,000 files", large, "among 5,000", small)


def rules(bench: Bench) -> None:
    commands = []
    for count in (1000, 100):
        policy = bench.top / f"rules{count}.json"
        allow = [{"host": f"h{i}.example.com", "methods": ["GET"]} for i in range(count)]
        policy.write_text(json.dumps({"sandbox": {"network": {"allow": allow}}}))
        commands.append(bench.box("--inputs", "none", "-p", str(policy), "/bin/true"))
    many, few = bench.race(commands, 30)
    row("start with 1,000 rules", many, "with 100", few)


def events(bench: Bench) -> None:
    # A file that is no program: each try to run it is an event, and takes no fork.
    code = ("import os, sys\nfor i in range(int(sys.argv[1])):\n"
            "    try: os.execv('/etc/hosts', ['hosts', str(i)])\n    except OSError: pass")
    runs, took = [], []
    for count in (10 * EVENTS - 1, EVENTS - 1):
        took.append(bench.once(bench.box("--inputs", "none", "--result", str(bench.top / "result"),
                                         "python3", "-c", code, str(count))))
        runs.append(json.loads((bench.top / "result").read_text())["id"])
    row("a run of 100,000 events", took[0], "of 10,000", took[1])
    for words in (["verify"], ["report", "-o", "-"]):
        many, few = bench.race([[bench.motte, *words, run] for run in runs], 3)
        row(f"its {words[0]}", many, "of 10,000", few)


def growth(bench: Bench) -> None:
    for part in (files, rules, events):
        part(bench)


PARTS: dict[str, Callable[[Bench], None]] = {"growth": growth}
