"""Promise 7: limits hold, and nothing outlives its run. Every hog here stops by itself."""
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from conftest import MOTTE, need, wait_for

HOLD = "import time; x = b'x' * ({} << 20); time.sleep({})"
FORK = """import os, time
made = 0
try:
    while made < 60:
        if os.fork() == 0:
            time.sleep(30); os._exit(0)
        made += 1
finally:
    print(made)"""


def limits_hit(user):
    return [event["limit"] for event in user.events("limit")]


def marked(user):
    """A sleep that no other test runs, and a function that lists those that are running."""
    duration = f"1000.{user.top.stat().st_ino}"

    def running():
        return subprocess.run(["pgrep", "-fx", f"sleep {duration}"], capture_output=True).stdout

    return f"sleep {duration}", running


def cgroups_of(run_id):
    return [folder for folder, _, _ in os.walk("/sys/fs/cgroup") if f"motte-{run_id}" in folder]


def children(pid):
    listed = subprocess.run(["pgrep", "-lP", str(pid)], capture_output=True, text=True).stdout
    return {name: int(child) for child, name in map(str.split, listed.splitlines())}


def test_wall_clock(user):
    done = user.sh("trap '' TERM; sleep 100", "--timeout", "0.3", "--result", "r.json", status=124)
    assert "wall clock limit" in done.stderr and limits_hit(user) == ["wall_clock"]
    assert json.loads((user.work / "r.json").read_text())["limit"] == "wall_clock"
    user.sh("sleep 0.4", "--timeout", "1m")
    assert limits_hit(user) == []


def test_the_wall_clock_runs_while_motte_is_stopped(user):
    sleep, running = marked(user)
    box = user.start(f"{sleep} & echo; wait", "--timeout", "2")
    wait_for(running)
    box.send_signal(signal.SIGSTOP)
    assert box.wait(60) == 124 and not running()


def test_a_box_that_stops_itself_does_not_stop_motte(user):
    user.sh("kill -STOP $$", "--timeout", "0.3", status=124)


def test_memory(user):
    done = user.python(HOLD.format(300, 30), "--memory", "100", status=137)
    assert "memory limit (memory_mb: 100)" in done.stderr and limits_hit(user) == ["memory"]
    user.python(HOLD.format(300, 0.2), "--memory", "500")
    assert 300 <= user.events("run.end")[0]["resources"]["memory_peak_mb"] < 500


@pytest.mark.parametrize("hog", [
    "import os; [os.fork() for _ in range(3)]; " + HOLD.format(30, "{}"),
    "import time; f = open('/dev/shm/f', 'wb'); [f.write(bytes(1 << 20)) for _ in range(180)]; "
    "time.sleep({})",
    "import os, time; f = os.memfd_create('m'); [os.write(f, bytes(1 << 20)) for _ in range(240)]; "
    "time.sleep({})",
    "import mmap, time; m = mmap.mmap(-1, 60 << 20); [m.write(bytes(1 << 20)) for _ in range(60)]; "
    "f = open('/dev/shm/f', 'wb'); [f.write(bytes(1 << 20)) for _ in range(60)]; time.sleep({})",
    "import ctypes as c, time; libc = c.CDLL(None); libc.shmat.restype = c.c_void_p\n"
    "for _ in range(15): at = libc.shmat(libc.shmget(0, 8 << 20, 0o600), None, 0); "
    "c.memset(at, 1, 8 << 20); libc.shmdt(c.c_void_p(at))\n"
    "time.sleep({})",
], ids=["many processes", "/dev/shm", "memfd", "a mapping and a file", "System V"])
def test_memory_counts_the_whole_box(user, hog):
    user.python(hog.format(5), "--memory", "100", status=None)
    assert limits_hit(user) == ["memory"]
    user.python(hog.format(0.2), "--memory", "500")
    assert limits_hit(user) == []


def test_pages_shared_after_fork_count_once(user):
    user.python("import os, time; x = b'x' * (60 << 20); [os.fork() for _ in range(3)]; "
                "time.sleep(.5)", "--memory", "150")
    assert limits_hit(user) == []


def test_a_file_in_memory_that_is_also_mapped_counts_once(user):
    user.python("import mmap, os, time; f = os.memfd_create('m'); os.ftruncate(f, 70 << 20); "
                "m = mmap.mmap(f, 0); [m.write(bytes(1 << 20)) for _ in range(70)]; time.sleep(.2)",
                "--memory", "100")
    assert limits_hit(user) == []


def test_node_and_the_jvm_run_under_a_memory_limit(user):
    user.write("Hello.java", "class Hello { public static void main(String[] a) "
               "{ System.out.println(6 * 7); } }")
    flags = user.policy(limits={"memory_mb": 400, "cpu": 1, "disk_mb": 50, "max_processes": 64})
    script = f"{need('node')} -p '6 * 7' && {need('java')} Hello.java"
    assert user.sh(script, *flags).stdout == "42\n42\n"


def test_processes(user):
    done = user.python(FORK, *user.policy(limits={"max_processes": 20}), status=1)
    assert done.stdout == "19\n" and "max_processes: 20" in done.stderr
    assert limits_hit(user) == ["processes"]
    with_disk = user.policy(limits={"max_processes": 20, "disk_mb": 50})
    assert user.python(FORK, *with_disk, status=1).stdout == "19\n"
    assert user.python(FORK, *user.policy(limits={"max_processes": 100})).stdout == "60\n"
    assert limits_hit(user) == []


def test_threads_count_as_processes(user):
    threads = ("import threading, time\nfor _ in range(30): "
               "threading.Thread(target=time.sleep, args=[1]).start()")
    done = user.python(threads, *user.policy(limits={"max_processes": 10}), status=1)
    assert "can't start new thread" in done.stderr and limits_hit(user) == ["processes"]
    user.python(threads, *user.policy(limits={"max_processes": 40}))


@pytest.mark.parametrize("hog", [
    "head -c 40M /dev/zero > /tmp/a",
    "head -c 40M /dev/zero > a",
    "for i in 1 2 3 4 5 6 7 8; do head -c 5M /dev/zero > ~/$i; done",
    "for i in 1 2 3 4 5 6 7 8; do head -c 5M /dev/zero > $i; done",
    "head -c 7M /dev/zero > /tmp/a; head -c 7M /dev/zero > a",
    "mkdir d; exec 3> d/a 4> d/b; chmod 0 d; head -c 7M /dev/zero | tee /dev/fd/3 >&4",
    "exec 3> a 4> b; rm a b; head -c 7M /dev/zero >&3; head -c 7M /dev/zero >&4; sleep $0",
], ids=["scratch", "copy", "home", "many files", "both", "locked folder", "deleted files"])
def test_disk(user, hog):
    def run(megabytes, linger, status):
        return user.motte("run", *user.policy(limits={"disk_mb": megabytes}), "sh", "-c", hog,
                          linger, status=status)

    assert "disk limit" in run(10, 10, None).stderr and limits_hit(user) == ["disk"]
    run(100, 0, 0)
    assert limits_hit(user) == []


def test_the_disk_limit_spares_the_log_and_the_input(user):
    user.write("input", os.urandom(3 << 20))
    with open(user.top / "log", "w") as log:
        user.sh("cat input", *user.policy(limits={"disk_mb": 1}), stdout=log)
    assert (user.top / "log").stat().st_size == 3 << 20


def test_cpu(user):
    """Judged by the processor time that the box got, which a busy machine can only lower."""
    widen = "taskset -p ffff $$ > /dev/null; "
    flags = user.policy(limits={"cpu": 1})
    spin = "for i in 1 2 3; do timeout 1.5 sh -c 'while :; do :; done' & done; wait"
    user.sh(widen + spin, *flags)
    used = user.events("run.end")[0]["resources"]
    assert 0 < used["cpu_s"] < 1.2 * used["wall_s"]
    by = user.events("run.start")[0]["layers"]["limits"]["cpu"]["by"]
    if by == "affinity":
        assert user.sh(widen + "nproc", *flags).stdout == "1\n"
        half = user.policy(limits={"cpu": 0.5})
        assert "needs a cgroup" in user.sh("true", *half, status=125).stderr
    else:
        shown = user.sh("cd /sys/fs/cgroup; cat cpu.max || cat cpu/cpu.cfs_quota_us", *flags)
        assert shown.stdout.split()[0] == "100000"
    assert user.sh("nproc").stdout == user.host("nproc").stdout


def test_the_record_and_doctor_agree_on_what_is_in_force(user):
    asked = dict(cpu=1, memory_mb=200, max_processes=50, disk_mb=20, wall_clock_s=60)
    user.sh("true", *user.policy(limits=asked))
    recorded = user.events("run.start")[0]["layers"]["limits"]
    rows = json.loads(user.motte("doctor", "container", "--json").stdout)
    doctor = {row["id"]: row["detail"] for row in rows}
    for key, value in asked.items():
        assert recorded[key]["value"] == value
        assert doctor[key].startswith("by " + recorded[key]["by"])
        assert recorded[key]["soft"] == ("watchdog" in doctor[key])
    user.sh("true")
    assert set(user.events("run.start")[0]["layers"]["limits"]) == {"memory_mb", "max_processes"}


def test_daemons_end_with_the_command(user):
    sleep, running = marked(user)
    box = user.start(f"(setsid nohup {sleep} > /dev/null 2>&1 &); echo; cat")
    wait_for(running)
    box.communicate()
    assert not running() and cgroups_of(user.runs()[0]["id"]) == []


def test_orphans_are_reaped(user):
    done = user.sh("(sleep 0 &); while ps -eo comm= | grep -q sleep; do :; done; ps -eo stat=",
                   "--timeout", "30")
    assert "Z" not in done.stdout


@pytest.mark.parametrize("victim", ["motte", "its job", "motte-watchdog", "guest"])
def test_nothing_outlives_a_kill(user, victim):
    sleep, running = marked(user)
    mounts = Path("/proc/self/mountinfo").read_text()
    box = user.start(f"echo kept > file; setsid {sleep} & echo; wait")
    wait_for(running)
    run_id, helpers = user.runs()[0]["id"], children(box.pid)
    by = user.events("run.start")[0]["layers"]["limits"]["memory_mb"]["by"]
    assert bool(cgroups_of(run_id)) == by.startswith("cgroup")

    os.kill({"motte": box.pid, "its job": -box.pid, **helpers}[victim], signal.SIGKILL)
    assert box.wait(60) == {"motte-watchdog": 125, "guest": 137}.get(victim, -9)
    assert "+kept" in user.motte("diff", "last").stdout
    assert not running() and Path("/proc/self/mountinfo").read_text() == mounts
    wait_for(lambda: not cgroups_of(run_id))


def test_the_next_command_clears_up_when_both_processes_were_killed(user):
    sleep, running = marked(user)
    box = user.start(f"{sleep} & echo; wait")
    wait_for(running)
    warden = children(box.pid)["motte-watchdog"]
    os.kill(warden, signal.SIGSTOP)
    box.kill()
    os.kill(warden, signal.SIGKILL)
    box.communicate()
    [run] = user.runs()
    assert run["state"] == "interrupted" and not running()
    wait_for(lambda: not cgroups_of(run["id"]))


def test_a_kill_at_any_step_of_the_start_leaves_nothing(user):
    for call in "flock socketpair clone sendmsg memfd_create poll wait4 renameat".split():
        for nth in (1, 2):
            user.host(need("strace"), "-o/dev/null", f"-einject={call}:signal=KILL:when={nth}",
                      MOTTE, "run", "touch", "file", status=None)
    runs = user.runs()
    assert "interrupted" in {run["state"] for run in runs} <= {"interrupted", "ended"}
    wait_for(lambda: not any(cgroups_of(run["id"]) for run in runs))
    for run in runs:
        for words in ["verify"], ["log"], ["diff"], ["suggest"], ["report", "-o", "-"]:
            user.motte(*words, run["id"])
    user.sh("! test -e file")
