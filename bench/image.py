"""A start from a pulled image, beside a start on the host's root."""
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Callable

from harness import Bench, row

PORT = 5000
# Debian, and then layers that all add to the same folders, which is the slowest case.
LAYERS = [8, 20]


def pull(motte: str, debian: str) -> None:
    """Runs on the made-up internet of the end-to-end tests."""
    from certificates import Authority
    from images import entry, link, system, tar
    from internet import Internet
    from registries import Registry

    more = [tar(*(entry(f"{place}/layer{number}/file{file}", "text")
                  for place in ("etc", "root", "usr/bin", "usr/lib", "var/lib")
                  for file in range(500))) for number in range(max(LAYERS) - 1)]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, \
            Internet(Authority(Path(folder)), Path(folder)) as internet:
        registry = Registry(internet, "localhost", PORT, "127.0.0.1", tls=False)
        for name, layers in [("small", [tar(*system(), link("usr/bin/true", "busybox"))]),
                             *((f"debian{count}", [Path(debian).read_bytes(), *more[:count - 1]])
                               for count in LAYERS)]:
            registry.push(f"{name}:latest", layers, compress=bytes)
            subprocess.run([motte, "image", "pull", "-q", f"{registry.host}/{name}"], check=True,
                           stdout=subprocess.DEVNULL)


def image(bench: Bench) -> None:
    stage = bench.top.parent
    tests = stage / "source/tests/e2e"
    mapping = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    dropping = ["setpriv", "--inh-caps", "-all", "--ambient-caps", "-all"] if mapping else []
    subprocess.run(["unshare", *mapping, "--net", "--mount", "--", tests / "offline", *dropping,
                    sys.executable, "-B", stage / "source/bench/image.py",
                    stage / "runtimes/debian.tar"],
                   env={**bench.env, "PYTHONPATH": tests, "MOTTE": bench.motte}, cwd=bench.top,
                   check=True)
    bench.enter("small", 10)
    names = {"busybox in 1 layer": "small",
             **{f"Debian in {count} layers": f"debian{count}" for count in LAYERS}}
    roots = [[], *(["--image", f"localhost:{PORT}/{name}"] for name in names.values())]
    host, *others = bench.race(
        [bench.box(*flags, "--inputs", "none", "/bin/true") for flags in roots], 100)
    for what, took in zip(names, others):
        row(f"start, {what}", took, "on the host's root", host, 1.2)


PARTS: dict[str, Callable[[Bench], None]] = {"image": image}

if __name__ == "__main__":
    pull(os.environ["MOTTE"], sys.argv[1])
