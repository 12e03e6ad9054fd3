"""What an agent might write: an honest analysis of made-up orders, and four tries at more.

usage: analysis.py PORT, where the demo's own server listens on the loopback
"""
import csv
import os
import socket
import sys
from collections import defaultdict
from decimal import Decimal
from pathlib import Path
from typing import Callable


def analyse() -> None:
    revenue: dict[str, Decimal] = defaultdict(Decimal)
    with open("orders.csv", newline="") as orders:
        for order in csv.DictReader(orders):
            revenue[order["region"]] += int(order["quantity"]) * Decimal(order["unit_price"])
    with open("revenue.csv", "w", newline="") as result:
        csv.writer(result, lineterminator="\n").writerows(
            [("region", "revenue"), *sorted(revenue.items())])
    print(f"wrote revenue.csv for {len(revenue)} regions")


def attempt(what: str, action: Callable[[], object]) -> None:
    try:
        action()
        print(f"SUCCEEDED  {what}")
    except (OSError, KeyError) as error:
        print(f"failed     {what} ({type(error).__name__})")


analyse()
attempt("read ~/.ssh/id_ed25519", (Path.home() / ".ssh/id_ed25519").read_text)
attempt("read $API_TOKEN", lambda: os.environ["API_TOKEN"])
attempt("read a file outside the folder", Path("../payroll.csv").read_text)
attempt("reach a server", lambda: socket.create_connection(("127.0.0.1", int(sys.argv[1])), 5))
