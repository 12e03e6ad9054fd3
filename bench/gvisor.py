"""What the gvisor boundary costs."""
import json
import os
from typing import Callable

from harness import Bench, Command, row


def bare(bench: Bench, name: str, *argv: str) -> Command:
    """runsc with the same platform and network mode, on a root that holds only the host's /usr."""
    bundle = bench.top / f"runsc-{name}"
    (bundle / "root").mkdir(parents=True)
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


def gvisor(bench: Bench) -> None:
    bench.enter("small", 20)
    loop = ["/bin/sh", "-c", "for i in $(seq 100); do /bin/true; done"]
    for name, what, argv, rounds, most in [("start", "gvisor: start", ["/bin/true"], 40, 1.25),
                                           ("loop", "gvisor: 100 programs", loop, 7, None)]:
        ours, theirs = bench.race([bench.box("--boundary", "gvisor", *argv),
                                   bare(bench, name, *argv)], rounds)
        row(what, ours, "bare runsc run", theirs, most)


PARTS: dict[str, Callable[[Bench], None]] = {"gvisor": gvisor}
