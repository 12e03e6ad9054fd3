"""The cluster leaves nothing behind on the machine."""
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from releases import HERE, run, wait_for


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_nothing(how):
    if "CLUSTER_DELEGATED" in os.environ:
        pytest.skip("systemd cannot be reached from inside the cluster")
    script = 'setsid sleep 987 & echo "$CLUSTER $CLUSTER_CGROUPS"; wait'
    argv = ["env", "--default-signal", HERE / "isolate", "sh", "-c", script]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
        made = list(map(Path, process.stdout.readline().split()))
        assert len(made) > 1 and all(path.exists() for path in made)
        wait_for(lambda: "\nsleep 987\n" in run("ps", "-eo", "args").stdout)
        process.send_signal(how)
    wait_for(lambda: not any(path.exists() for path in made))
    assert "\nsleep 987\n" not in run("ps", "-eo", "args").stdout


def test_the_cluster_has_no_route_out():
    assert run("ip", "route", "show", "default").stdout == ""
    links = json.loads(run("ip", "-json", "link", "show", "up").stdout)
    assert [link["ifname"] for link in links if link] == ["lo", "nodes", "to1", "to2"]
