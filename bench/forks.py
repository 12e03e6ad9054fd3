"""A fork of a long-lived box that has written 1 GB, against the start of a new box."""
import os
import statistics
import time

from harness import Bench, row

ROUNDS = 5
WRITE = "for i in $(seq 100); do head -c 10M /dev/zero > ~/$i; done"
BUSY = "sleep 600 > /dev/null 2>&1 &"


def fork(bench: Bench) -> None:
    def motte(*words: str) -> float:
        time.sleep(0.05)  # lets the kernel finish with the step before
        return bench.once([bench.motte, *words])

    times: dict[str, list[float]] = {}
    bench.enter("small", 20)
    for _ in range(ROUNDS):
        for kind, script in [("idle", WRITE), ("busy", f"{WRITE}; {BUSY}")]:
            motte("start", "--name=a", "--inputs=none")
            motte("exec", "a", "--", "sh", "-c", script)
            os.sync()  # or the writing would slow all that follows
            for what, words in [("start", ["start", "--inputs=none"]),
                                (f"fork, 1 GB, {kind}", ["fork", "a"]),
                                (f"the same again, {kind}", ["fork", "a"]),
                                (f"snapshot after that, {kind}", ["snapshot", "a", "--name=s"]),
                                ("start from a snapshot of 1 GB",
                                 ["start", "--inputs=none", "--snapshot=s"])]:
                times.setdefault(what, []).append(motte(*words))
            motte("snapshots", "rm", "s")
            motte("stop", "--all")
    start = statistics.median(times.pop("start"))
    for what, samples in times.items():
        row(what, statistics.median(samples), "motte start", start, 3.0)


PARTS = {"fork": fork}
