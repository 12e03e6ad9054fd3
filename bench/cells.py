"""A warm cell through `motte serve`, beside the same cell through Jupyter's own client."""
import json
import os
import statistics
import time
from typing import Any, Callable

from harness import Bench, row
from serve import serving

CELLS = {"warm cell: 1 + 1": "1 + 1", "warm cell: print": "print('a line')"}
ROUNDS = 300


def race(turns: list[Callable[[], None]]) -> list[float]:
    times: list[list[float]] = [[] for _ in turns]
    for _ in range(ROUNDS):
        for samples, turn in zip(times, turns):
            start = time.perf_counter()
            turn()
            samples.append((time.perf_counter() - start) * 1000)
            time.sleep(0.005)
    return [statistics.median(samples[10:]) for samples in times]


def cells(bench: Bench) -> None:
    os.environ.update(HOME=bench.env["HOME"], PYDEVD_DISABLE_FILE_VALIDATION="1")
    from jupyter_client.manager import start_new_kernel

    bench.enter("small", 20)
    with open(os.devnull, "w") as null:
        manager, jupyter = start_new_kernel(env=bench.env, stdout=null, stderr=null)
    try:
        with serving(bench, bench.top / "cells") as (client, _):
            box = client.create()
            fields = (f"E2b-Sandbox-Id: {box['sandboxID']}\r\nE2b-Sandbox-Port: 49999\r\n"
                      f"X-Access-Token: {box['envdAccessToken']}\r\n")
            for what, code in CELLS.items():
                def ours(body: bytes = json.dumps({"code": code}).encode()) -> None:
                    events = client.ask("POST /execute", fields, body)
                    assert b"execution_count" in events and b'"error"' not in events, events

                def theirs(code: str = code) -> None:
                    outputs: list[Any] = []
                    reply = jupyter.execute_interactive(code, output_hook=outputs.append)
                    assert reply["content"]["status"] == "ok"

                served, direct = race([ours, theirs])
                row(what, served, "jupyter_client", direct, 1.3)
    finally:
        jupyter.stop_channels()
        manager.shutdown_kernel(now=True)


PARTS = {"cells": cells}
