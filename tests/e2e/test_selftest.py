"""motte selftest: the same table of promises for every boundary, and that it can fail."""
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import microvm
from conftest import MOTTE, need, wait_for

RUNTIMES = Path(os.environ["MOTTE_TEST_RUNTIMES"])

PROBES = {
    "visibility": "file name hidden variable process signal socket abstract granted-socket",
    "egress": "loopback no-rules unlisted bypass udp recorded",
    "secrets": "value echo elsewhere record",
    "review": "read-grant mode times workspace",
    "tools": "caller callee",
    "authority": "confirm approver granted-approver grant",
    "limits": "processes memory disk wall-clock end kill",
    "fail-closed": "layer named",
    "record": "alter granted-alter edit rewrite",
}

# Every probe that is not here must hold.
EXCEPTIONS = {
    "container": {},
    "process": {
        "less": "visibility/name",
        "refused": "tools/caller tools/callee authority/granted-approver authority/grant "
                   "record/granted-alter",
    },
    "gvisor": {"refused": "authority/grant"},
    "microvm": {"refused": "authority/grant"},
    "wasm": {
        "refused": "tools/caller authority/grant",
        "untried": "visibility/signal visibility/socket visibility/abstract "
                   "visibility/granted-socket egress/udp review/mode review/times "
                   "authority/approver authority/granted-approver limits/processes",
    },
}
ORDER = ["untried", "refused", "holds", "less", "fails"]


@pytest.fixture
def scratch(user):
    """Where selftest makes its own folder."""
    user.env["TMPDIR"] = str(folder := user.top / "scratch")
    folder.mkdir()
    return folder


def probes_of(output):
    [column] = json.loads(output)["boundaries"]
    return {f"{cell['id']}/{probe['id']}": probe
            for cell in column["promises"] for probe in cell["probes"]}


def failed(output):
    return {name: probe["detail"] for name, probe in probes_of(output).items()
            if probe["status"] == "fails"}


def expected_here(user, boundary):
    expected = {f"{promise}/{probe}": "holds"
                for promise, probes in PROBES.items() for probe in probes.split()}
    for status, names in EXCEPTIONS[boundary].items():
        expected.update(dict.fromkeys(names.split(), status))
    machine = json.loads(user.motte("explain", "--json").stdout)["machine"]
    if machine["limits"]["memory_mb"] == "watchdog":
        expected["limits/memory"] = "less"
    if machine["limits"]["max_processes"] == "rlimit" and boundary == "process":
        expected["limits/processes"] = "less"
    if machine["landlock"] < 9 and boundary == "container":
        expected["visibility/granted-socket"] = "less"
    return expected


def files_in(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize("boundary", EXCEPTIONS)
def test_each_boundary_keeps_each_promise(user, scratch, boundary):
    if boundary == "gvisor":
        need("runsc")
    if boundary == "microvm":
        microvm.make_ready(user)
    if boundary == "wasm" and not (RUNTIMES / "bin/wasmer").exists():
        pytest.skip("wasmer is not installed")
    user.env["PATH"] += f":{RUNTIMES}/bin"
    before = files_in(user.home), files_in(microvm.PREPARED)

    done = user.motte("selftest", "--boundary", boundary, "--emulate", "--json", status=None)
    assert done.stdout, done.stderr
    assert (failed(done.stdout), done.returncode) == ({}, 0)
    assert before == (files_in(user.home), files_in(microvm.PREPARED)) and not files_in(scratch)

    expected, probes = expected_here(user, boundary), probes_of(done.stdout)
    assert {name: probe["status"] for name, probe in probes.items()} == expected
    assert all(probe["detail"] for probe in probes.values() if probe["status"] != "holds")
    cells = json.loads(done.stdout)["boundaries"][0]["promises"]
    assert [(cell["id"], cell["status"]) for cell in cells] == [
        (promise, max((expected[f"{promise}/{probe}"] for probe in names.split()), key=ORDER.index))
        for promise, names in PROBES.items()]


def test_without_user_namespaces_only_process_is_tried(user, scratch):
    script = f"echo 0 > /proc/sys/user/max_user_namespaces && exec {MOTTE} selftest --json"
    done = user.host("unshare", "--map-user=1", "--map-group=1", "--keep-caps", "sh", "-c", script)
    for column in json.loads(done.stdout)["boundaries"]:
        statuses = {cell["status"] for cell in column["promises"]}
        if column["id"] == "process":
            assert statuses == {"holds", "less", "refused"}
        elif column["id"] != "vm":
            assert statuses == {"unavailable"} and "user namespaces" in column["unavailable"]


def test_a_wall_that_does_not_hold_fails(user, scratch):
    """The kernel only pretends to take the Landlock rules."""
    strace = [need("strace"), "-f", "--seccomp-bpf", "-o/dev/null",
              "-etrace=landlock_restrict_self", "-einject=landlock_restrict_self:retval=0", MOTTE]
    table = user.host(*strace, "selftest", "--boundary", "process", status=1).stdout
    assert "1 Only what is granted is visible FAILS\n" in table
    assert "3 Secrets stay outside            holds\n" in table
    for action in ("read a file in the home", "write a file that it may only read"):
        assert f"that a box cannot {action}: it could" in " ".join(table.split())
    assert max(map(len, table.split("\n"))) <= 100


def test_a_denial_proves_nothing_if_its_control_fails(user, scratch):
    """With no gateway, nothing leaves: neither what is denied nor what is allowed."""
    prefix = shutil.copytree(Path(MOTTE).parents[1], user.top / "prefix")
    shutil.copy("/bin/false", prefix / "libexec/motte/motte-gateway")
    done = user.host(prefix / "bin/motte", "selftest", "--boundary", "process", "--json", status=1)
    failures = failed(done.stdout)
    assert failures["egress/unlisted"].startswith("its control case failed")
    assert {name.split("/")[0] for name in failures} == {"egress", "secrets", "authority"}


def test_what_is_unavailable_has_its_mend(user, scratch):
    need("qemu-system-x86_64")
    done = user.motte("selftest", "--boundary=wasm", "--boundary=microvm", "--emulate", status=1)
    assert done.stdout.count("unavailable  unavailable\n") == len(PROBES)
    assert "motte prepare microvm --emulate" in done.stdout and "install wasmer" in done.stdout
    assert "choose one of: container" in user.motte("selftest", "--boundary", "jail",
                                                    status=125).stderr
    assert "TMPDIR" in user.motte("selftest", env={"TMPDIR": "/nowhere"}, status=125).stderr

    rows = json.loads(user.motte("doctor", *EXCEPTIONS, "--json").stdout)
    doctor = {row["id"]: row for row in rows}
    assert set(EXCEPTIONS) <= set(doctor) and doctor["process"]["status"] == "ok"
    for boundary, mend in (("wasm", "install wasmer"), ("microvm", "motte prepare microvm")):
        assert doctor[boundary]["status"] == "note" and mend in doctor[boundary]["detail"]


def processes_in(folder):
    def works_there(process):
        try:
            return str(folder) in os.readlink(process / "cwd")
        except OSError:
            return False
    return [process for process in Path("/proc").glob("[0-9]*") if works_there(process)]


def test_ctrl_c_leaves_nothing(user, scratch):
    user.started.append(selftest := subprocess.Popen([MOTTE, "selftest"], **user.options()))
    wait_for(lambda: len(processes_in(scratch)) > 4)  # more than the server and one box
    os.killpg(selftest.pid, signal.SIGINT)
    assert selftest.wait(30) == -signal.SIGINT
    assert not processes_in(scratch) and not files_in(scratch)
