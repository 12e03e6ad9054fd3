"""The shipped unit, installed as the manual says. It changes the machine: only for tests/kernel."""
import ctypes
import hashlib
import json
import os
import re
from pathlib import Path

import pytest

import kvm
from conftest import MOTTE, SOURCE, wait_for
from serving import KEY, Server

pytestmark = pytest.mark.root

UNIT = Path("/sys/fs/cgroup/system.slice/motte-serve.service")
STATE = Path("/var/lib/motte")
OTHER_KEY = "e2b_" + "abcdefabcd" * 4
AS_MOTTE = ["sudo", "-u", "motte", f"MOTTE_STATE_DIR={STATE}", MOTTE]
LIMITS = {"memory_mb": 100, "max_processes": 30, "cpu": 0.9}


class Service(Server):
    def __init__(self, user):
        self.user, self.port, self.env = user, 7380, {"E2B_API_KEY": KEY}

    def configuration(self, keys, **sandbox):
        policy = self.user.write("/etc/motte/base.json", json.dumps({"sandbox": sandbox}))
        return json.dumps({"version": 1, "tenants": {
            f"tenant{number}": {"key_sha256": hashlib.sha256(key.encode()).hexdigest(),
                                "templates": {"base": {"policy": str(policy)}}}
            for number, key in enumerate(keys)}})

    def systemctl(self, *words, **options):
        return self.user.host("systemctl", *words, "motte-serve", **options).stdout.strip()

    def pid(self):
        return int(self.systemctl("show", "--value", "-p", "MainPID"))

    def log(self):
        return self.user.host("journalctl", "-u", "motte-serve", "-o", "cat", "-n", "60").stdout

    def layers(self):
        lines = self.user.host(*AS_MOTTE, "log", self.runs()[0]["id"], "--json", cwd="/").stdout
        return json.loads(lines.splitlines()[0])["layers"]

    def runs(self):
        return json.loads(self.user.host(*AS_MOTTE, "runs", "--all", "--json", cwd="/").stdout)


def enter_network(descriptor):
    assert ctypes.CDLL(None).setns(descriptor, 0) == 0


@pytest.fixture
def service(user):
    """The tests go to the service's network, which is a loopback and nothing else."""
    user.env["PATH"] = f"{Path(MOTTE).parent}:/usr/bin:/usr/sbin"
    [commands] = [block for page in (SOURCE / "docs").rglob("*.md")
                  for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)
                  if "motte-serve.service" in block]
    service = Service(user)
    user.write("serve.yaml", service.configuration([KEY], limits=LIMITS))
    user.work.chmod(0o755)
    with open("/proc/self/ns/net") as own, open("/proc/1/ns/net") as machines:
        enter_network(machines.fileno())
        try:
            user.host("sh", "-ec", commands)
            yield service
        finally:
            print(service.log())
            enter_network(own.fileno())
            service.systemctl("disable", "--now", status=None)
            user.host(*AS_MOTTE, "stop", "--all", cwd="/", status=None)
            wait_for(lambda: not UNIT.exists() or "populated 0" in read(UNIT / "cgroup.events"))
            user.host("sh", "-c", f"userdel motte; rm -rf {STATE} /etc/motte")


def read(path):
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def limits_of_boxes():
    return [[read(folder / name) for name in ("memory.max", "pids.max", "cpu.max")]
            for folder in UNIT.rglob("motte-*") if re.fullmatch("motte-[0-9a-f]+", folder.name)]


def test_the_service_limits_its_boxes_and_keeps_them_through_a_restart(user, service):
    in_force = [str(100 << 20), "31", "90000 100000"]
    box = service.create(timeout=600)
    assert {service.layers()["limits"][key]["by"] for key in LIMITS} == {"cgroup2"}
    assert limits_of_boxes() == [in_force]
    has_subgroups = int(user.host("systemctl", "--version").stdout.split()[1]) >= 254
    assert (UNIT / "motte-boxes").exists() == has_subgroups
    assert box.run("hog heap 150 9; echo $?; hog heap 50 0").split()[-2:] == ["137", "50"]
    box.run("setsid hog heap 60 600 > /tmp/held 2>&1 & until [ -s /tmp/held ]; do sleep .1; done")

    pid = service.pid()
    user.write("/etc/motte/serve.yaml", service.configuration([OTHER_KEY], limits=LIMITS))
    service.systemctl("reload")
    wait_for(lambda: service.ask("GET", "/v2/sandboxes", key=OTHER_KEY)[0] == 200)
    user.write("/etc/motte/serve.yaml", service.configuration([KEY], limits=LIMITS))
    user.host("systemctl", "daemon-reload")
    assert service.pid() == pid and limits_of_boxes() == [in_force]

    service.systemctl("restart")
    assert service.pid() != pid and box.run("pgrep -c hog") == "1\n"
    wait_for(lambda: limits_of_boxes() == [in_force])
    # What the box held before still counts, so one of the two is killed.
    box.run("setsid hog heap 70 600 > /dev/null 2>&1 &")
    wait_for(lambda: box.run("pgrep -c hog") == "1\n" and "memory" in user.host(
        *AS_MOTTE, "log", service.runs()[0]["id"], "--denied", cwd="/").stdout)

    pid = service.pid()
    os.kill(pid, 9)
    wait_for(lambda: service.pid() not in (0, pid) and service.systemctl(
        "is-active", status=None) == "active", 60)
    service.create(timeout=600)
    wait_for(lambda: limits_of_boxes() == [in_force] * 2)

    service.systemctl("stop")
    assert service.systemctl("is-active", status=3) == "inactive"
    assert limits_of_boxes() == [in_force if has_subgroups else [""] * 3] * 2
    service.systemctl("start")
    wait_for(lambda: limits_of_boxes() == [in_force] * 2)
    assert box.run("pgrep -c hog") == "1\n"
    box.kill()
    wait_for(lambda: limits_of_boxes() == [in_force])


def test_a_unit_that_could_not_restart_is_left_without_cgroups(user, service):
    """As the unit of an earlier release, which users have copied."""
    unit = Path("/etc/systemd/system/motte-serve.service")
    service.systemctl("stop")
    unit.write_text(re.sub("(?m)^(DelegateSubgroup|ExecStopPost|.*RESETS_CGROUP).*", "",
                           unit.read_text()))
    user.write("/etc/motte/serve.yaml", service.configuration([KEY]))
    user.host("systemctl", "daemon-reload")
    service.systemctl("start")
    box = service.create(timeout=600)
    service.systemctl("restart")
    assert box.run("echo kept") == "kept\n" and "no cgroups under this unit" in service.log()
    assert service.layers()["limits"]["memory_mb"]["by"] == "watchdog"


def test_two_tenants_need_only_kvm(user, service):
    user.host("usermod", "--append", "--groups", "kvm", "motte")
    (STATE / "microvm").symlink_to(kvm.store_with_kernel())
    user.host(*AS_MOTTE, *kvm.PREPARE, cwd="/")

    user.write("/etc/motte/serve.yaml", service.configuration([KEY, OTHER_KEY]))
    service.systemctl("restart", status=1)
    assert "allow_tenants_without_kvm" in service.log()
    service.systemctl("stop")
    service.systemctl("reset-failed", status=None)

    user.write("/etc/motte/serve.yaml", service.configuration([KEY, OTHER_KEY], boundary="microvm"))
    service.systemctl("start")
    mine, theirs = service.create(KEY, timeout=600), service.create(OTHER_KEY, timeout=600)
    layers = service.layers()
    assert layers["microvm"]["accelerator"] == "kvm"
    assert layers["limits"]["memory_mb"]["by"] == "cgroup2"
    assert mine.run("echo mine > /tmp/file; cat /tmp/file") == "mine\n"
    assert theirs.run("test -e /tmp/file; echo $?") == "1\n"
    assert [service.ask("GET", mine.path, key=key)[0] for key in (KEY, OTHER_KEY)] == [200, 404]
