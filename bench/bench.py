"""usage: bench.py MOTTE [PART]...

Times motte beside its peers, turn by turn in one run, and prints the ratios of their medians.
The part headline has the figures of the README, and redraws docs/images/performance.svg.
The others are start, programs, tool, tree, compile, memory, process, secrets, peers, growth,
review, disk, alongside, gvisor, microvm, wasm, serve, load, route, cells, fork, browser, console,
image, packages, build and gateway. LOAD=0.1 shrinks load to a tenth. GATEWAY names the sections
of gateway to measure, if not all: throughput, request_rate, scaling, npm, start and memory.

The figures are an ordinary user's, also when root asks for them. Root then measures packages and
build as itself, because their peers need it. With AS=root, it does so for all but the gateway.
"""
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import alongside
import box
import browser
import build
import cells
import console
import disk
import forks
import growth
import gvisor
import headline
import image
import microvm
import packages
import peers
import review
import route
import screening
import serve
import tree
import wasm
from harness import Bench, heading

SOURCE = Path(__file__).resolve().parents[1]
ORDINARY_USER = 54321
BOX_PARTS = {name: part
             for module in (headline, box, tree, screening, peers, growth, review, alongside, disk,
                            gvisor, microvm, wasm, serve, route, cells, forks, browser, console,
                            image, packages, build)
             for name, part in module.PARTS.items()}
PARTS = [*BOX_PARTS, "gateway"]
ROOT_PARTS = BOX_PARTS if os.environ.get("AS") == "root" else ["packages", "build"]


def gateway(bench: Bench) -> None:
    """Runs gateway.py on the made-up internet of the end-to-end tests."""
    source = bench.top.parent / "source"
    subprocess.run(["unshare", "--map-current-user", "--keep-caps", "--net", "--mount", "--",
                    source / "tests/e2e/offline", "setpriv", "--inh-caps", "-all",
                    "--ambient-caps", "-all", sys.executable, "-B", source / "bench/gateway.py"],
                   env={**bench.env, "PYTHONPATH": source / "tests/e2e",
                        "GATEWAY": os.environ.get("GATEWAY", "")}, cwd=bench.top, check=True)


def measure(top: Path, user: int, parts: list[str]) -> None:
    top.mkdir()
    os.chown(top, user, -1)
    if os.fork():
        if os.wait()[1]:
            sys.exit(1)
        return
    if user != os.geteuid():
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    try:
        bench = Bench(top)
        if chosen := [part for name, part in BOX_PARTS.items() if name in parts]:
            heading("as root" if user == 0 else "as an ordinary user", "ms")
        for part in chosen:
            part(bench)
        if "gateway" in parts:
            gateway(bench)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


def main() -> None:
    parts = sys.argv[2:] or PARTS
    if len(sys.argv) < 2 or not set(parts) <= set(PARTS):
        sys.exit(__doc__)
    motte = Path(sys.argv[1]).resolve()
    # Copied, because an ordinary user may not be able to reach the checkout.
    with tempfile.TemporaryDirectory(prefix="motte-bench-", dir="/var/tmp") as name:
        stage = Path(name)
        stage.chmod(0o755)
        for program in [motte, *motte.parent.glob("motte-*")]:
            if program.is_file():
                shutil.copy(program, stage)
        if (motte.parent / "runtimes").exists() and parts != ["headline"]:
            subprocess.run(["cp", "-a", motte.parent / "runtimes", stage], check=True)
        if (playwright := motte.parent / "clients/node_modules/playwright-core").exists():
            shutil.copytree(playwright, stage / "clients/playwright-core")
        shutil.copytree(SOURCE, stage / "source", ignore=shutil.ignore_patterns(".git", "build*"))
        measure(stage / "home", os.geteuid() or ORDINARY_USER, parts)
        if (chart := stage / "home" / headline.CHART).exists():
            shutil.copyfile(chart, SOURCE / "docs/images" / chart.name)
        if os.geteuid() == 0:
            measure(stage / "root", 0, [part for part in parts if part in ROOT_PARTS])


if __name__ == "__main__":
    main()
