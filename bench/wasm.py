"""What the wasm boundary costs."""
import shutil
from pathlib import Path
from typing import Callable

from harness import Bench, row


def wasm(bench: Bench) -> None:
    """The target is bare wasmer's time and one and a half starts of a container."""
    wasmer = bench.top.parent / "runtimes/bin/wasmer"
    if not wasmer.exists():
        print("wasm: wasmer is not installed; see scripts/install-wasmer")
        return
    bench.enter("module", 20)
    bench.output(["clang", "--target=wasm32-wasi", "-O2", "-o", "act.wasm",
                  str(bench.top.parent / "source/tests/e2e/modules/act.c")])
    usual = bench.env["PATH"]
    bench.env["PATH"] += f":{wasmer.parent}"
    commands = [bench.box("--boundary", "wasm", "act.wasm", "echo"), bench.box("/bin/true"),
                [str(wasmer), "run", "--volume", str(Path.cwd()), "act.wasm", "echo"]]

    def forget() -> None:
        for cache in ".wasmer", ".local/state/motte/wasm":
            shutil.rmtree(bench.top / cache, ignore_errors=True)

    ours, start, bare = bench.race(commands, 100)
    row("wasm, compiled before", ours, "wasmer and 1.5 containers", bare + 1.5 * start, 1.0)
    row("", ours, "wasmer", bare)
    ours, start, bare = bench.race(commands, 20, forget)
    row("wasm, the first time", ours, "wasmer", bare)
    bench.env["PATH"] = usual


PARTS: dict[str, Callable[[Bench], None]] = {"wasm": wasm}
