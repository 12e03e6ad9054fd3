"""Default limits follow the cgroups above motte. These are imitated; tests/kernel has real ones."""
import os

import pytest

from conftest import MOTTE

pytestmark = pytest.mark.ordinary

NO_V1_LIMIT = 9223372036854771712
HOST_MB = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") >> 20
V1 = "5:pids:/pod/box\n4:memory:/pod/box\n0::/\n"
V2 = "0::/pod/box\n"
IMITATE = ('mount --bind -o ro "$0/cgroups" /sys/fs/cgroup && mount --bind "$0/own" /proc/$$/cgroup'
           ' && exec setpriv --inh-caps -all --ambient-caps -all "$@"')


def default_limits(user, memberships, files):
    user.write(user.top / "own", memberships)
    for path, value in files.items():
        user.write(user.top / "cgroups" / path, f"{value}\n")
    user.host("unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c", IMITATE,
              user.top, MOTTE, "run", "--boundary", "process", "--inputs", "none", "true")
    limits = user.events("run.start")[0]["layers"]["limits"]
    return limits["memory_mb"]["value"], limits["max_processes"]["value"]


@pytest.mark.parametrize("memberships, files, expected", [
    (V2, {"pod/box/memory.max": "max", "pod/box/pids.max": "max"}, (HOST_MB // 4 * 3, 4096)),
    (V2, {"pod/box/memory.max": 400 << 20, "pod/box/pids.max": 200}, (300, 150)),
    (V2, {"pod/box/memory.max": 800 << 20, "pod/memory.max": 400 << 20, "pids.max": 200},
     (300, 150)),
    (V2, {"pod/memory.max": 1 << 50, "pod/pids.max": 100000}, (HOST_MB // 4 * 3, 4096)),
    ("0::/\n", {"memory.max": 400 << 20}, (300, 4096)),
    (V1, {"memory/pod/box/memory.limit_in_bytes": NO_V1_LIMIT}, (HOST_MB // 4 * 3, 4096)),
    (V1, {"memory/pod/box/memory.limit_in_bytes": NO_V1_LIMIT, "pids/pod/box/pids.max": 200,
          "memory/pod/memory.limit_in_bytes": 400 << 20}, (300, 150)),
    (V1, {"memory/memory.limit_in_bytes": 400 << 20}, (300, 4096)),
], ids=["v2, no limit", "v2", "v2, above", "v2, more than the host", "v2, in a namespace",
        "v1, no limit", "v1", "v1, mounted as the top"])
def test_the_defaults_are_three_quarters_of_what_there_is(user, memberships, files, expected):
    if memberships != V1:
        files = {"cgroup.controllers": "", **files}
    assert default_limits(user, memberships, files) == expected
