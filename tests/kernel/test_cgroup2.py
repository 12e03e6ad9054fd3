"""Limits under cgroup v2 and systemd. These change units and cgroups: only for tests/kernel/run."""
import json
import os
import subprocess
from pathlib import Path

import pytest

from conftest import IS_ROOT, MOTTE, wait_for
from test_limits import FORK, HOLD, cgroups_of, limits_hit, marked

TOP = Path("/sys/fs/cgroup")
MANAGER = "--system" if IS_ROOT else "--user"
ALL = dict(cpu=1, memory_mb=200, max_processes=50)
STRANGER = 54321  # has no session, and so no manager
SPIN = "timeout 3 sh -c 'while :; do :; done'; true"


@pytest.fixture(autouse=True)
def with_a_manager(user):
    user.env["XDG_RUNTIME_DIR"] = f"/run/user/{os.geteuid()}"


def systemctl(user, *argv, **options):
    return user.host("systemctl", MANAGER, *argv, **options).stdout


def in_scope(name, *properties):
    """What goes before a command to make it the only process of a new scope."""
    return ["systemd-run", MANAGER, "--quiet", "--scope", "--collect", f"--unit={name}",
            *(f"--property={one}" for one in properties)]


def start(user, before, script, *flags):
    """Like user.start, with words before motte. They must end by executing it."""
    argv = [*before, MOTTE, "run", *flags, "--", "sh", "-c", script]
    process = subprocess.Popen(argv, **user.options(stdin=subprocess.PIPE))
    user.started.append(process)
    assert process.stdout.readline(), process.stderr.read()
    return process


def cgroup_of(pid):
    return TOP / Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::/")


def box_beside(motte):
    """The cgroup of the box of a running motte."""
    aside = cgroup_of(motte.pid)
    [box] = [path for path in aside.parent.iterdir() if path.is_dir() and path != aside]
    return box


def recorded(user, *before):
    lines = user.host(*before, MOTTE, "log", "last", "--json").stdout.splitlines()
    limits = json.loads(lines[0])["layers"]["limits"]
    return {key: limits[key]["by"] for key in ALL}


def diagnosed(user, *before):
    rows = json.loads(user.host(*before, MOTTE, "doctor", "container", "--json").stdout)
    return {row["id"]: row["detail"] for row in rows if row["id"] in (*ALL, "cgroup")}


def test_the_tests_stand_where_motte_needs_a_scope():
    own = cgroup_of(os.getpid())
    assert own.match("system.slice/*.service" if IS_ROOT else "user-*.slice/session-*.scope")
    assert own.stat().st_uid == 0


def test_the_record_and_doctor_say_cgroup2(user):
    user.sh("true", *user.policy(limits=ALL))
    assert recorded(user) == dict.fromkeys(ALL, "cgroup2")
    assert diagnosed(user) == dict.fromkeys(ALL, "by cgroup2")


@pytest.mark.parametrize("boundary, error", [("container", "ENOSYS"), ("process", "EPERM")])
def test_a_box_gets_its_cgroup_where_clone3_is_refused(user, boundary, error):
    log = user.top / "calls"
    done = user.host("strace", "-f", "-o", log, "-etrace=clone3", f"-einject=clone3:error={error}",
                     MOTTE, "run", "--boundary", boundary, "--memory", "50", "/usr/local/bin/hog",
                     "heap", "100", "9", status=137)
    assert "CLONE_INTO_CGROUP" in log.read_text() and "INJECTED" in log.read_text()
    assert "memory limit" in done.stderr
    assert [event["by"] for event in user.events("limit")] == ["cgroup2"]


def test_a_part_of_a_core(user):
    """Judged by the kernel's count of the periods in which it held the box back."""
    def spin(cores):
        shown = user.sh(f"{SPIN}; cat /sys/fs/cgroup/cpu.stat", *user.policy(limits={"cpu": cores}))
        counts = dict(map(str.split, shown.stdout.splitlines()))
        return int(counts["nr_throttled"]), user.events("run.end")[0]["resources"]

    throttled, used = spin(0.1)
    assert throttled > 0 and 0 < used["cpu_s"] < 0.3 * used["wall_s"]
    assert spin(64)[0] == 0


def test_the_box_cannot_lift_its_limits(user):
    box = user.start("echo; read _; echo 1G > /sys/fs/cgroup/memory.max; "
                     "mkdir /sys/fs/cgroup/child; echo; cat", "--memory", "100")
    folder = box_beside(box)
    print(file=box.stdin, flush=True)
    assert box.stdout.readline()
    assert (folder / "memory.max").read_text() == f"{100 << 20}\n"
    assert (folder / "memory.swap.max").read_text() == "0\n" and not (folder / "child").exists()
    (folder / "memory.max").write_text("1G")
    assert (folder / "memory.max").read_text() == f"{1 << 30}\n"


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_no_scope_is_left(user, ending):
    box = user.start("echo; cat")
    run_id = user.runs()[0]["id"]

    def traces():
        return cgroups_of(run_id), systemctl(user, "list-units", "-aq", f"motte-{run_id}*")

    assert all(traces())
    if ending == "kill":
        box.kill()
    box.communicate()
    wait_for(lambda: not any(traces()))


@pytest.mark.parametrize("properties", [None, [], ["Delegate=yes"]],
                         ids=["in company", "alone", "alone and delegated"])
def test_a_memory_kill_spares_motte(user, properties):
    before = [] if properties is None else in_scope(user.top.name, *properties)
    hog = f'python3 -c "{HOLD.format(300, 30)}"; echo $?; cat; exit 7'
    box = start(user, before, f"echo; {hog}", "--memory", "100")
    assert box.stdout.readline() == "137\n"
    systemctl(user, "daemon-reload")  # by its answer, the manager has seen the kill
    assert systemctl(user, "is-active", cgroup_of(box.pid).parent.name) == "active\n"
    assert "memory limit" in box.communicate()[1] and box.returncode == 7
    assert limits_hit(user) == ["memory"]


@pytest.mark.parametrize("delegate", ["yes", "no"])
def test_alone_in_a_unit_motte_uses_it_only_if_it_is_delegated(user, delegate):
    unit = f"caller{user.top.stat().st_ino}.scope"
    box = start(user, in_scope(unit, f"Delegate={delegate}"), "echo; cat",
                *user.policy(limits=ALL))
    folder = box_beside(box)
    assert (folder.parent.name == unit) == (delegate == "yes")
    systemctl(user, "daemon-reload")
    systemctl(user, "set-property", "--runtime", folder.parent.name, "CPUWeight=99")
    assert [(folder / name).read_text() for name in ("cpu.max", "memory.max", "pids.max")] == [
        "100000 100000\n", f"{200 << 20}\n", "51\n"]
    box.communicate()
    assert box.returncode == 0 and recorded(user) == dict.fromkeys(ALL, "cgroup2")
    wait_for(lambda: not folder.parent.exists())


def test_the_limits_of_the_callers_unit_still_hold(user):
    def scope_limits(*properties):
        unit = f"caller{user.top.stat().st_ino}x{len(properties)}.scope"
        scope = box_beside(start(user, in_scope(unit, *properties), "echo; cat")).parent
        assert scope.name != unit
        return [(scope / name).read_text().split()[0]
                for name in ("memory.max", "pids.max", "cpu.max")]

    limited = scope_limits("MemoryMax=300M", "TasksMax=70", "CPUQuota=80%")
    assert limited == [str(300 << 20), "70", "80000"]
    memory, tasks, cpu = scope_limits()
    assert memory == cpu == "max" and tasks != "70"


def test_the_defaults_follow_the_callers_unit(user):
    user.host(*in_scope(user.top.name, "MemoryMax=400M", "TasksMax=200"), MOTTE, "run", "true")
    limits = user.events("run.start")[0]["layers"]["limits"]
    assert (limits["memory_mb"]["value"], limits["max_processes"]["value"]) == (300, 150)


def test_stopping_the_callers_unit_ends_the_run(user):
    sleep, running = marked(user)
    unit = f"caller{user.top.stat().st_ino}.scope"
    before = [*in_scope(unit), "--slice=callers.slice", "sh", "-c", '"$@"; true', "sh"]
    start(user, before, f"echo; {sleep}")
    scope = cgroup_of(int(wait_for(running))).parent
    assert scope.match("callers.slice/motte-*.scope")
    systemctl(user, "stop", unit)
    wait_for(lambda: not running() and not scope.exists())


@pytest.fixture
def stranger(user):
    """What goes before a command to run it as STRANGER, who is given the home."""
    user.host("chown", "-R", f"{STRANGER}:{STRANGER}", user.top)
    return ["setpriv", f"--reuid={STRANGER}", f"--regid={STRANGER}", "--clear-groups"]


@pytest.fixture
def given(user):
    """A cgroup delegated to STRANGER by hand, and what goes before a command to start it there."""
    keeper = user.top.name + ".scope"
    holder = subprocess.Popen([*in_scope(keeper, "Delegate=yes"), "sh", "-c", "echo; exec cat"],
                              **user.options(stdin=subprocess.PIPE))
    user.started.append(holder)
    assert holder.stdout.readline()
    scope = cgroup_of(holder.pid)
    folder = scope / "given"
    for child in (scope / "holder", folder):
        child.mkdir()
    (scope / "holder/cgroup.procs").write_text(str(holder.pid))
    (scope / "cgroup.subtree_control").write_text("+cpu +memory +pids")
    for name in (".", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"):
        os.chown(folder / name, STRANGER, STRANGER)
    return folder, ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', str(folder)]


def is_bare(folder):
    return not (any(path.is_dir() for path in folder.iterdir())
                or (folder / "cgroup.subtree_control").read_text().strip()
                or (folder / "cgroup.procs").read_text())


@pytest.mark.root
@pytest.mark.parametrize("victim", [None, "motte", "motte-watchdog"])
def test_a_cgroup_given_by_hand_is_left_as_it_was(user, stranger, given, victim):
    folder, enter = given
    box = start(user, enter + stranger, "echo; cat", *user.policy(limits=ALL))
    assert box_beside(box).parent == folder and not is_bare(folder)
    if victim:
        members = (cgroup_of(box.pid) / "cgroup.procs").read_text().split()
        [pid] = [pid for pid in members if Path(f"/proc/{pid}/comm").read_text() == victim + "\n"]
        os.kill(int(pid), 9)
        box.wait(60)
    box.communicate()
    wait_for(lambda: is_bare(folder))
    assert recorded(user, *stranger) == dict.fromkeys(ALL, "cgroup2")
    assert diagnosed(user, *enter, *stranger) == dict.fromkeys(ALL, "by cgroup2")
    assert is_bare(folder)


@pytest.mark.root
def test_a_delegated_service_of_a_user_with_no_manager(user):
    def serve(delegate):
        user.host("systemd-run", "--quiet", "--wait", "--collect", "--uid=nobody", "--same-dir",
                  f"--setenv=HOME={user.home}", f"--property=Delegate={delegate}",
                  MOTTE, "run", *user.policy(limits=ALL), "true")
        return recorded(user, "setpriv", "--reuid=nobody")["memory_mb"]

    user.host("chown", "-R", "nobody:", user.top)
    assert (serve("yes"), serve("no")) == ("cgroup2", "watchdog")


@pytest.mark.root
def test_with_no_manager_the_limits_are_soft_and_say_so(user, stranger):
    def run(code, status, **limits):
        return user.host(*stranger, MOTTE, "run", *user.policy(limits={**ALL, **limits}), "--",
                         "python3", "-c", code, status=status)

    assert "memory limit" in run(HOLD.format(300, 30), 137).stderr
    assert recorded(user, *stranger) == dict(cpu="affinity", memory_mb="watchdog",
                                             max_processes="rlimit")
    run(HOLD.format(300, 0), 0, memory_mb=500)
    assert run(FORK, 1).stdout == "49\n"
    assert run(FORK, 0, max_processes=100).stdout == "60\n"
    assert "needs a cgroup" in run("", 125, cpu=0.5).stderr
    doctor = diagnosed(user, *stranger)
    assert "(soft)" in doctor["memory_mb"] and "none is available" in doctor["cgroup"]
