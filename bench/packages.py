"""What installing packages costs in a box with root."""
import os
import shutil
from typing import Callable

from harness import Bench, row

INSTALL = ("apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y "
           "--no-install-recommends ca-certificates curl git jq make python3-pip python3-venv")


def packages(bench: Bench) -> None:
    """Both sides start from the same root, which holds the repository. Only root can chroot."""
    if os.geteuid() != 0:
        return
    bench.enter("small", 20)
    runtimes = bench.top.parent / "runtimes"
    image, copy = bench.top / "debian", bench.top / "chroot"
    image.mkdir()
    bench.output(["tar", "-xf", str(runtimes / "debian.tar"), "-C", str(image)])
    shutil.copytree(runtimes / "packages", image / "packages")
    (image / "etc/apt/sources.list").write_text("deb [trusted=yes] file:/packages ./\n")

    def fresh_copy() -> None:
        if (copy / "usr/bin/git").exists():
            shutil.rmtree(copy)
        if not copy.exists():
            bench.output(["cp", "-a", str(image), str(copy)])
        os.sync()

    path = "PATH=/usr/sbin:/usr/bin"
    ours, theirs = bench.race(
        [bench.box("--root", "--image", str(image), "--", "sudo", path, "sh", "-c", INSTALL),
         ["/usr/sbin/chroot", str(copy), "env", path, "sh", "-c", INSTALL]], 3, fresh_copy)
    row("root: install packages", ours, "a plain chroot", theirs, 1.15)


PARTS: dict[str, Callable[[Bench], None]] = {"packages": packages}
