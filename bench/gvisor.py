"""What the gvisor boundary costs."""
import json
import os
import tempfile
from pathlib import Path
from typing import Callable

from harness import Bench, Command, row


def bare(bench: Bench, *argv: str) -> Command:
    """runsc with the same platform and network mode, on a root that holds only the host's /usr."""
    bundle = Path(tempfile.mkdtemp(prefix="runsc-", dir=bench.top))
    (bundle / "root").mkdir()
    for link in filter(os.path.islink, ["/bin", "/lib", "/lib64"]):
        (bundle / "root" / link[1:]).symlink_to(os.readlink(link))
    (bundle / "config.json").write_text(json.dumps({
        "ociVersion": "1.0.0", "root": {"path": "root"}, "linux": {},
        "process": {"args": argv, "cwd": "/", "env": ["PATH=/usr/bin"]},
        "mounts": [{"destination": "/usr", "source": "/usr", "type": "bind",
                    "options": ["rbind", "ro"]}]}))
    return ["/usr/bin/runsc", "--rootless", "--ignore-cgroups", "--overlay2=none",
            "--network=host", "--file-access-mounts=exclusive", f"--root={bundle}/state", "run",
            f"--bundle={bundle}", f"motte-bench-{os.getpid()}"]


def race(bench: Bench, argv: Command, rounds: int) -> list[float]:
    bench.enter("small", 20)
    return bench.race([bench.box("--boundary", "gvisor", *argv), bare(bench, *argv)], rounds)


def start(bench: Bench) -> None:
    ours, theirs = race(bench, ["/bin/true"], 40)
    row("start under gVisor", ours, "runsc run", theirs, 1.1)


def gvisor(bench: Bench) -> None:
    start(bench)
    ours, theirs = race(bench, ["/bin/sh", "-c", "for i in $(seq 100); do /bin/true; done"], 7)
    row("100 programs under gVisor", ours, "runsc run", theirs)


PARTS: dict[str, Callable[[Bench], None]] = {"gvisor": gvisor}
