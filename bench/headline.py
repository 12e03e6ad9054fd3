"""The figures of the README: one table, and a chart of the same measurements."""
from typing import Callable

import box
import chart
import gvisor
import serve
import tree
from harness import PRINTED, Bench

CHART = "performance.svg"


def headline(bench: Bench) -> None:
    first = len(PRINTED)
    for part in (box.start, serve.headline, tree.headline, box.programs, gvisor.start):
        part(bench)
    (bench.top / CHART).write_text(chart.draw(PRINTED[first:]))


PARTS: dict[str, Callable[[Bench], None]] = {"headline": headline}
