"""A server in a cgroup that is set up as the kubelet sets up a pod's. Only for tests/kernel/run."""
import json
import shlex

import pytest

from conftest import MOTTE, SOURCE, wait_for
from serving import Server
from test_cgroup2 import given, stranger  # noqa: F401

pytestmark = pytest.mark.root

POD_MB, POD_PROCESSES = 512, 200
BOX = {"memory_mb": 80, "max_processes": 50}
HOG = "/usr/local/bin/hog"
HOGS = "heap workers mapping memfd tmpfs mixed system-v".split()


class Pod:
    """Its command has the namespaces that matter here, and an init above it."""

    def __init__(self, user, folder, enter, as_stranger, is_writable):
        self.user, self.folder, self.as_stranger = user, folder, as_stranger
        for name, value in {"memory.max": POD_MB << 20, "memory.swap.max": 0, "memory.oom.group": 1,
                            "pids.max": POD_PROCESSES}.items():
            (folder / name).write_text(str(value))
        mount = ("umount /sys/fs/cgroup && mount -t cgroup2 -o nsdelegate none /sys/fs/cgroup && "
                 f'mount -o remount,bind,{"rw" if is_writable else "ro"} /sys/fs/cgroup && "$@"')
        self.inside = ["unshare", "--pid", "--fork", "--mount-proc", *enter, "unshare", "--cgroup",
                       "sh", "-c", mount + "; exit", "sh", *as_stranger]

    def serve(self, **limits):
        self.user.program = self.user.write(
            self.user.top / "in-pod", f'#!/bin/sh\nexec {shlex.join(self.inside)} {MOTTE} "$@"\n',
            0o755)
        return Server(self.user, *self.user.policy(limits=limits))

    def events(self, file):
        return {key: int(value) for key, value
                in map(str.split, (self.folder / file).read_text().splitlines())}

    def records(self, kind):
        return [event for record in self.user.state.glob("runs/*/*.jsonl")
                for event in map(json.loads, record.read_text().splitlines())
                if event.get("type") == kind]

    def end(self):
        (self.folder / "cgroup.kill").write_text("1")
        wait_for(lambda: not self.events("cgroup.events")["populated"])
        self.user.program = "/bin/true"


@pytest.fixture
def pod(request, user, given, stranger):  # noqa: F811
    made = Pod(user, *given, stranger, getattr(request, "param", "") == "writable")
    yield made
    made.end()


def hold(box, megabytes):
    assert box.run(f"setsid hog heap {megabytes} 900 > /tmp/held 2>&1 & "
                   "until [ -s /tmp/held ]; do sleep .1; done; cat /tmp/held") == f"{megabytes}\n"


def gets(box, kind, megabytes, seconds=60):
    return box.run(f"hog {kind} {megabytes} {seconds} && echo got it").endswith("got it\n")


def still_holds(box):
    return box.run("pgrep -c hog") == "1\n"


def test_past_its_limit_a_pod_loses_every_process(user, pod):
    """The control: this hog is in no box."""
    done = user.host(*pod.inside, "sh", "-c", f"{HOG} heap {2 * POD_MB} 0; echo spared",
                     status=None)
    assert done.returncode and done.stdout == ""
    assert pod.events("memory.events")["oom_group_kill"] == 1


@pytest.mark.parametrize("pod, enforcer", [("read-only", "watchdog"), ("writable", "cgroup2")],
                         indirect=["pod"])
def test_a_greedy_box_costs_only_itself(pod, enforcer):
    server = pod.serve(**BOX)
    neighbour = server.create(timeout=900)
    hold(neighbour, 40)
    assert neighbour.run("cat /proc/self/oom_score_adj; nice").split() == [
        "1000", "19" if enforcer == "watchdog" else "0"]
    assert pod.records("run.start")[0]["layers"]["limits"]["memory_mb"]["by"] == enforcer

    for hog in HOGS:
        box = server.create(timeout=900)
        assert gets(box, hog, 40, 0) and not gets(box, hog, 2 * POD_MB), hog
        assert still_holds(neighbour), hog
        box.kill()

    box = server.create(timeout=900)
    hog = box.start(f"hog processes {2 * POD_PROCESSES} 60")
    assert next(event for event in hog if "data" in event["event"])
    assert int((pod.folder / "pids.current").read_text()) > BOX["max_processes"]
    assert still_holds(neighbour) and server.create().run("echo new") == "new\n"
    assert pod.events("memory.events.local")["oom"] == 0
    hits = [event for event in pod.records("limit") if event["limit"] == "memory"]
    assert {event["by"] for event in hits} == {enforcer}


@pytest.mark.parametrize("pod", ["read-only", "writable"], indirect=True)
def test_boxes_that_are_each_within_their_limits_do_not_fill_the_pod(pod):
    """Nothing here admits boxes by their limits, which come to more than the pod has."""
    server = pod.serve()
    neighbour, first, second = (server.create(timeout=900) for _ in range(3))
    hold(neighbour, 40)
    hold(first, 180)
    assert not gets(second, "heap", 360)
    assert still_holds(neighbour) and gets(second, "heap", 20, 0)
    assert pod.events("memory.events.local")["oom"] == 0


def test_memory_that_the_watchdog_cannot_count_does_not_fill_the_pod(pod):
    server = pod.serve(**BOX)
    neighbour, box = server.create(timeout=900), server.create(timeout=900)
    hold(neighbour, 40)
    assert gets(box, "sockets", 8, 0) and not gets(box, "sockets", 2 * POD_MB)
    assert still_holds(neighbour) and pod.events("memory.events.local")["oom"] == 0
    assert {(event.get("shared"), event["value"]) for event in pod.records("limit")} == {
        (True, POD_MB)}


def test_a_plain_run_does_not_fill_the_pod(user, pod):
    done = user.host(*pod.inside, MOTTE, "run", HOG, "tmpfs", 2 * POD_MB, 60, status=137)
    assert "memory limit (memory_mb: 384, the default)" in done.stderr
    assert pod.events("memory.events.local")["oom"] == 0


# A container runtime's own profile, as far as it matters here.
RUNTIMES_PROFILE = """profile @NAME@ flags=(attach_disconnected) {
  network, capability, file, umount, signal, ptrace, unix,
  deny mount,
}"""


def confined(user, name, profile):
    """Loads a profile with the one capability that it takes, and gives the way into it."""
    user.host("setpriv", "--bounding-set", "-all,+mac_admin", "--inh-caps", "-all",
              "--no-new-privs", "/usr/sbin/apparmor_parser", "--replace", "--skip-cache",
              "--subdomainfs", "/sys/kernel/security/apparmor",
              input=profile.replace("@NAME@", name))
    return ["aa-exec", "-p", name, "--"]


def test_under_apparmor_the_error_names_the_profile_and_the_remedy(user, stranger):  # noqa: F811
    run = [*confined(user, "runtime", RUNTIMES_PROFILE), *stranger, MOTTE, "run", "true"]
    error = user.host(*run, status=125).stderr
    assert "needs an AppArmor profile" in error and "as `runtime`" in error

    hosts = user.write(user.top / "hosts", "# Kubernetes-managed hosts file.\n")
    in_pod = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', hosts]
    error = user.host(*in_pod, *run, status=125).stderr
    assert "Kubernetes pod, which needs an `appArmorProfile`" in error and "Docker" not in error


def test_boxes_work_under_the_charts_apparmor_profile(user, stranger):  # noqa: F811
    profile = (SOURCE / "packaging/helm/motte/files/apparmor").read_text()
    inside = [*confined(user, "chart", profile), *stranger]
    user.host(*inside, MOTTE, "selftest", "--boundary", "container")
    user.host(*stranger, "ls", "/sys/firmware/acpi")
    assert "denied" in user.host(*inside, "ls", "/sys/firmware/acpi", status=2).stderr
