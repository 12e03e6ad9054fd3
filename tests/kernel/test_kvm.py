"""The microvm and vm boundaries on a real KVM. Only for tests/kernel/run."""
import json
import os
import subprocess

import pytest

import kvm
import test_vm
from conftest import MOTTE, wait_for
from test_microvm import descendants
from test_selftest import expected_here, probes_of, scratch  # noqa: F401
from test_vm import linux  # noqa: F401

pytestmark = pytest.mark.ordinary


@pytest.fixture
def microvm(user):
    user.state.mkdir(mode=0o700, parents=True)
    (user.state / "microvm").symlink_to(kvm.store_with_kernel())
    if not (kvm.SNAPSHOT / "kvm").exists():
        user.motte(*kvm.PREPARE)
    return ["--boundary", "microvm"]


def uses_kvm(motte):
    """Whether a process beneath `motte` has a processor of KVM's."""
    maps = [f"/proc/{pid}/maps" for pid in descendants(motte.pid)]
    return subprocess.run(["grep", "-qs", "kvm-vcpu", *maps]).returncode == 0


def accelerator(user, boundary):
    layer = user.events("run.start")[0]["layers"][boundary]
    return layer["accelerator"], layer["hardware_boundary"]


def test_a_command_runs_on_kvm_and_its_changes_wait(user, microvm):
    box = user.start("echo; cat > typed; uname -r; exit 7", *microvm)
    assert uses_kvm(box)
    kernel = box.communicate("text")[0].strip()
    assert box.returncode == 7 and accelerator(user, "microvm") == ("kvm", True)
    assert kernel.endswith("amd64") and kernel != os.uname().release
    assert not (user.work / "typed").exists()
    user.motte("apply", "last")
    assert (user.work / "typed").read_text() == "text"


def test_the_selftest_holds_on_kvm(user, microvm, scratch):  # noqa: F811
    done = subprocess.run([MOTTE, "selftest", *microvm, "--json"], timeout=600, **user.options())
    statuses = {name: probe["status"] for name, probe in probes_of(done.stdout).items()}
    assert (statuses, done.returncode) == (expected_here(user, "microvm"), 0), done.stdout


def test_a_microvm_on_kvm_is_copied_with_its_memory(user, microvm):
    user.box(*microvm, "--inputs", "none")
    user.exec("echo kept > /dev/shm/file; setsid sleep 1000 > /dev/null 2>&1 &")
    user.motte("snapshot", "dev", "--name", "busy")
    user.box(*microvm, "--inputs", "none", "--snapshot", "busy", name="copy")
    for name in "dev", "copy":
        assert user.exec("cat /dev/shm/file; pgrep -c sleep", name=name).stdout == "kept\n1\n"


def test_doctor_tries_both_on_kvm(user, microvm):
    rows = json.loads(user.motte("doctor", "microvm", "vm", "--json").stdout)
    assert [row["status"] for row in rows if row["id"] in ("microvm", "vm")] == ["ok", "ok"], rows


def test_a_disk_boots_on_kvm(user, linux, monkeypatch):  # noqa: F811
    monkeypatch.setattr(test_vm, "VM", ["--boundary", "vm"])
    machine = test_vm.Machine(user, linux, *user.policy(limits={"memory_mb": 256, "cpu": 1}))
    machine.await_kernel()
    wait_for(lambda: test_vm.READY in machine.marks(), test_vm.BOOT_S)
    test_vm.work_the_pointer(machine)
    assert uses_kvm(machine.motte) and accelerator(user, "vm") == ("kvm", True)
    machine.end()
