"""A start beside other sandboxes than bubblewrap."""
import json
import os
from pathlib import Path
from typing import Callable

from harness import Bench, Command, row


# crun will not start where cgroups of both versions are mounted. Beneath this it sees none.
APART = ["/usr/bin/unshare", "--map-root-user", "--mount", "sh", "-c",
         'mount -t tmpfs none /sys/fs/cgroup && exec "$@"', "sh"]


def crun(bench: Bench) -> Command:
    """Its own example of a container, with /usr for a root, no cgroup and no seccomp filter."""
    bundle = bench.top / "bundle"
    (bundle / "rootfs").mkdir(parents=True)
    for link in filter(os.path.islink, ["/bin", "/lib", "/lib64"]):
        (bundle / "rootfs" / link[1:]).symlink_to(os.readlink(link))
    bench.output([*APART, "crun", "spec", "--bundle", str(bundle), "--rootless"])
    spec = json.loads((bundle / "config.json").read_text())
    spec["process"].update(args=["/bin/true"], terminal=False)
    spec["mounts"] = [mount for mount in spec["mounts"]
                      if not mount["destination"].startswith("/sys")]
    spec["mounts"].append({"destination": "/usr", "source": "/usr", "type": "bind",
                           "options": ["rbind", "ro"]})
    spec["linux"].pop("resources", None)
    (bundle / "config.json").write_text(json.dumps(spec))
    return [*APART, "crun", "--root", str(bench.top / "crun"), "--cgroup-manager", "disabled",
            "run", "--no-new-keyring", "--bundle", str(bundle), "bench"]


def peers(bench: Bench) -> None:
    bench.enter("small", 20)
    ours = bench.box("/bin/true")
    srt = Path(bench.motte).with_name("runtimes") / "srt/node_modules/.bin/srt"
    took, theirs, apart = bench.race([ours, crun(bench), [*APART, "/bin/true"]], 100)
    row("start, copy_in of 20 files", took, "crun, /usr only", theirs - apart)
    took, theirs = bench.race([ours, [str(srt), "/bin/true"]], 15)
    row("", took, "srt", theirs)


PARTS: dict[str, Callable[[Bench], None]] = {"peers": peers}
