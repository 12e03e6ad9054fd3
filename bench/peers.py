"""A start beside other sandboxes than bubblewrap."""
import json
import os
from pathlib import Path
from typing import Callable

from harness import Bench, Command, row


def crun(bench: Bench) -> Command:
    """Its own example of a container, with /usr for a root, no cgroup and no seccomp filter."""
    bundle = bench.top / "bundle"
    (bundle / "rootfs").mkdir(parents=True)
    for link in filter(os.path.islink, ["/bin", "/lib", "/lib64"]):
        (bundle / "rootfs" / link[1:]).symlink_to(os.readlink(link))
    bench.output(["crun", "spec", "--bundle", str(bundle), *(["--rootless"] if os.geteuid() else [])])
    spec = json.loads((bundle / "config.json").read_text())
    spec["process"].update(args=["/bin/true"], terminal=False)
    spec["mounts"] = [mount for mount in spec["mounts"] if not mount["destination"].startswith("/sys")]
    spec["mounts"].append({"destination": "/usr", "source": "/usr", "type": "bind",
                           "options": ["rbind", "ro"]})
    spec["linux"].pop("resources", None)
    (bundle / "config.json").write_text(json.dumps(spec))
    return ["/usr/bin/crun", "--root", str(bench.top / "crun"), "--cgroup-manager", "disabled", "run",
            "--no-new-keyring", "--bundle", str(bundle), "bench"]


def peers(bench: Bench) -> None:
    bench.enter("small", 20)
    ours = bench.box("/bin/true")
    srt = Path(bench.motte).with_name("runtimes") / "srt/node_modules/.bin/srt"
    for name, peer, rounds in [("crun, /usr only", crun(bench), 100),
                               ("srt", [str(srt), "/bin/true"], 15)]:
        took, theirs = bench.race([ours, peer], rounds)
        row("start, copy_in of 20 files", took, name, theirs)


PARTS: dict[str, Callable[[Bench], None]] = {"peers": peers}
