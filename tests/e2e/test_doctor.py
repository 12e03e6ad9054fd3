"""motte doctor calls ready only what it has tried."""
import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import microvm
from conftest import MOTTE, need, wait_for
from test_selftest import RUNTIMES, processes_in

pytestmark = pytest.mark.ordinary

# What each trial needs, of the system's programs and of motte's own.
PROGRAMS = {"gvisor": "runsc", "vm": "qemu-system-x86_64", "browser": "chromium", "desktop": "Xvfb",
            "git": "git", "skopeo": "skopeo", "curl": "curl"}
HELPERS = {"network": "motte-gateway", "serve": "motte-serve", "image": "motte-unpack",
           "mcp": "motte-guest"}
TRIALS = [*PROGRAMS, *HELPERS, "process", "microvm", "wasm"]


def ready(done):
    rows = [row for row in json.loads(done.stdout) if row["id"] in TRIALS]
    assert all(row["detail"] for row in rows)
    return {row["id"]: row["status"] == "ok" or row["detail"].startswith("ready only with")
            for row in rows}


def test_all_that_works_is_ready_and_nothing_is_left(user):
    for program in PROGRAMS.values():
        need(program)
    microvm.make_ready(user)
    user.env["PATH"] += f":{RUNTIMES}/bin"
    done = user.motte("doctor", "--json", env={"E2B_API_KEY": "not a key"})
    assert ready(done) == dict.fromkeys(TRIALS, True), done.stdout
    assert [path.name for path in user.state.iterdir()] == ["microvm"]
    assert not processes_in(user.top)


def test_a_program_that_is_there_but_broken_is_not_ready(user):
    broken = user.write(user.top / "bin/wasmer", "#!/bin/sh\necho defective >&2; exit 3\n", 0o755)
    user.env["PATH"] += f":{broken.parent}"
    covers = "".join(f'mount --bind "$0" {need(program)} && ' for program in PROGRAMS.values())
    done = user.host("unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c",
                     covers + 'exec setpriv --inh-caps -all --ambient-caps -all "$@"', broken,
                     MOTTE, "doctor", "--json", *PROGRAMS, "wasm", "process")
    assert ready(done) == {**dict.fromkeys([*PROGRAMS, "wasm"], False), "process": True}
    assert "it does not work: defective" in done.stdout


def test_a_broken_part_of_motte_is_not_ready(user):
    prefix = shutil.copytree(Path(MOTTE).parents[1], user.top / "prefix", symlinks=True)
    for name, helper in HELPERS.items():
        (prefix / "libexec/motte" / helper).unlink()
        shutil.copy("/bin/false", prefix / "libexec/motte" / helper)
        done = user.host(prefix / "bin/motte", "doctor", "--json", name, status=int(name == "mcp"))
        assert ready(done) == {name: False}, done.stdout


def test_ctrl_c_ends_a_trial_that_hangs(user):
    hangs = user.write(user.top / "bin/wasmer", "#!/bin/sh\nexec sleep 100\n", 0o755)
    user.env["PATH"] += f":{hangs.parent}"
    user.started.append(doctor := subprocess.Popen([MOTTE, "doctor", "wasm"], **user.options()))
    wait_for(lambda: len(processes_in(user.state)) > 1)
    doctor.send_signal(signal.SIGINT)
    assert doctor.wait(30) == -signal.SIGINT
    assert not processes_in(user.state) and not list(user.state.iterdir())


def test_an_unknown_check_is_refused(user):
    assert "choose from: container network" in user.motte("doctor", "all", status=125).stderr
