"""Long-lived boxes that pause, resume and expire, and their snapshots and forks."""
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from conftest import IS_ROOT, MOTTE, wait_for
from images import entry, system, tar
from test_boxes import call, ps, running, unique_seconds, wall
from test_root import rooted
from test_tools import API, FORUM, TOKEN, get, secret, web

MICROVM = pytest.param("microvm", marks=[pytest.mark.soak, pytest.mark.ordinary])
GVISOR = pytest.param("gvisor", marks=pytest.mark.soak)
WALLS = ["container", pytest.param("process", marks=pytest.mark.ordinary), GVISOR, MICROVM]
NONE = ["--inputs", "none"]
LARGE = "head -c 17M /dev/zero > ~/large"  # past this, an idle box is sealed and not copied
# A box of the process boundary has its temporary files elsewhere.
WRITE = """cd; echo home > a; mkdir -p deep/er locked; echo x > deep/er/x; ln deep/er/x hard
    echo y > locked/y; chmod 0 locked; ln -s nowhere link; truncate -s 9M sparse
    touch -d 2001-01-01 a; echo temporary > ${TMPDIR:-/tmp}/t"""
LIST = """cd; stat -c '%n %F %a %Y' a locked link; stat -c '%s %b' sparse
    cat a hard ${TMPDIR:-/tmp}/t; [ hard -ef deep/er/x ] && echo linked"""


def row(user, name="dev"):
    return next((each for each in ps(user) if each["name"] == name), None)


def actions(user, run="dev"):
    return [(event["action"], event["via"], event.get("memory"))
            for event in user.events("action", run) if event["action"] != "exec"]


def family(pid):
    """The process and all that descend from it."""
    found = [pid]
    for each in found:
        for children in Path(f"/proc/{each}/task").glob("*/children"):
            found += map(int, children.read_text().split())
    return found


def activity(pid):
    """The processor time and the wake-ups of each thread of a box and of motte's for it."""
    return {task: task.read_text() for each in family(pid)
            for task in Path(f"/proc/{each}/task").glob("*/schedstat")} or pytest.fail("no figures")


def is_still(pid, seconds):
    before = activity(pid)
    time.sleep(seconds)
    return activity(pid) == before


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def assert_nothing_is_left(user):
    assert [str(path) for kind in ["boxes", "snapshots", "layers"]
            for path in user.state.glob(f"{kind}/*")] == []


def layers(user):
    return len(list(user.state.glob("layers/*")))


# Pausing

@pytest.mark.parametrize("boundary", WALLS)
def test_a_paused_box_is_frozen(user, boundary):
    user.box(*wall(user, boundary), "--timeout", "1h")
    # One spins with no system call, and one refuses to be traced.
    user.exec("""cd; nice sh -c 'while :; do :; done' & (while sleep 0.05; do echo >> ticks; done) &
        nice perl -e 'syscall(157, 4, 0); 1 while 1' &""")
    daemon = row(user)["pid"]
    assert not is_still(daemon, 0.1)
    for _ in range(2):
        user.motte("pause", "dev")
    wait_for(lambda: is_still(daemon, 0.6))
    assert (row(user)["state"], row(user)["memory"]) == ("paused", True)
    assert "paused" in user.motte("ps").stdout
    assert "is paused; `motte resume dev`" in user.exec("true", status=125).stderr
    assert "paused" in user.motte("cp", "dev:~/ticks", user.top, status=125).stderr
    for _ in range(2):
        user.motte("resume", "dev")
    assert row(user)["state"] == "running"
    user.exec("cd; : > ticks; until [ -s ticks ]; do sleep 0.05; done")
    user.motte("pause", "dev")
    user.motte("stop", "dev")
    assert actions(user) == [("pause", "command", True), ("resume", "command", True),
                             ("pause", "command", True), ("stop", "command", None)]
    assert user.events("run.end", "dev")[0]["status"] == 0
    user.motte("verify", "dev")
    assert_nothing_is_left(user)


@pytest.mark.soak
def test_the_wall_clock_stands_still(user):
    user.box(*NONE, "--timeout", "1.5")
    user.motte("pause", "dev")
    time.sleep(1.6)
    user.motte("resume", "dev")
    user.motte("pause", "dev", "--no-memory")
    assert row(user)["left_s"] <= 1
    user.motte("resume", "dev")
    assert user.events("run.start", "dev")[0]["layers"]["limits"]["wall_clock_s"]["value"] < 1.5
    wait_for(lambda: not ps(user))
    assert user.events("run.end", "dev")[0]["limit"] == "wall_clock"


@pytest.mark.ordinary
def test_a_frozen_box_can_be_reviewed_and_synced(user):
    user.box()
    user.exec("echo made > made; sleep 600 >/dev/null 2>&1 &")
    user.motte("pause", "dev")
    assert "+made" in user.motte("diff", "dev").stdout
    user.write("later", "later\n")
    user.motte("sync", "dev")
    user.motte("resume", "dev")
    assert user.exec("cat later").stdout == "later\n"


@pytest.mark.parametrize("boundary", WALLS)
def test_a_box_without_memory_keeps_its_files(user, boundary):
    seconds = unique_seconds()
    user.write("old", "old\n")
    user.write(".gitignore", "ignored\n")
    user.box(*wall(user, boundary), "--env", "GIVEN=given")
    user.exec(f"rm old; echo new > new; echo i > ignored; {WRITE}; sleep {seconds} &")
    before, first = user.exec(LIST).stdout, row(user)
    processes = family(first["pid"])
    user.motte("pause", "dev", "--no-memory")
    wait_for(lambda: all(map(is_gone, processes)))
    assert not running(seconds)
    assert (row(user)["state"], row(user)["memory"], row(user)["pid"]) == ("paused", False, None)
    assert "is paused; `motte resume dev`" in user.exec("true", status=125).stderr
    assert "there is a box 'dev'" in user.motte("start", "--name", "dev", status=125).stderr
    user.motte("gc", "--older-than", "0", "--pending")
    assert actions(user) == [("pause", "command", False)]

    assert user.motte("resume", "dev", cwd="/").stdout == ""
    assert user.exec(LIST).stdout == before and "linked" in before
    assert user.exec("ls; cat new; echo $GIVEN").stdout == "ignored\nnew\nnew\ngiven\n"
    assert user.events("run.start", "dev")[0]["parent"] == {
        "how": "resume", "box": "dev", "run": first["run"], "memory": False, "untrusted": False}
    user.motte("pause", "dev", "--no-memory")
    user.motte("stop", "dev", "--apply")
    assert (user.work / "new").exists() and not (user.work / "old").exists()
    assert_nothing_is_left(user)


@pytest.mark.parametrize("boundary", ["container", GVISOR, MICROVM])
def test_the_root_of_an_image_is_kept(user, boundary):
    def look(name):
        return user.exec("""cat /srv/made ~/.profile; tail -n 1 /etc/passwd; ls /usr/bin/yes
            cat /etc/machine-id""", name=name).stdout.split()

    user.box(*rooted(user, boundary), *NONE)
    user.exec("""sudo sh -c 'echo made > /srv/made; rm /usr/bin/yes; echo me >> /etc/passwd
        echo mine > /etc/machine-id'; echo home > ~/.profile""")
    assert look("dev") == ["made", "home", "me", "mine"]
    user.motte("fork", "dev", "--name", "fork")
    user.motte("pause", "dev", "--no-memory")
    user.motte("pause", "fork", "--no-memory")
    (user.top / "image.tar").unlink()
    user.motte("gc", "--older-than", "0")
    for name in "dev", "fork":
        user.motte("resume", name)
    assert look("dev")[:3] == look("fork")[:3] == ["made", "home", "me"]
    assert len({"mine", look("dev")[3], look("fork")[3]}) == 3


@pytest.mark.ordinary
def test_a_scratch_root_is_kept(user):
    user.box(*user.policy(filesystem={"rootfs": "scratch", "inputs": "none"}))
    files = "/made /usr/local/made /etc/alternatives/made"
    user.exec(f"echo x | tee {files}")
    user.motte("snapshot", "dev", "--name", "s")
    user.motte("fork", "dev", "--name", "fork")
    user.motte("pause", "dev", "--no-memory")
    user.motte("resume", "dev")
    for name in "dev", "fork":
        assert user.exec(f"cat {files}", name=name).stdout == "x\n" * 3
    refused = user.motte("start", "--snapshot", "s", *NONE, status=125)
    assert "would lack the saved files in /;" in refused.stderr


@pytest.mark.ordinary
def test_what_was_granted_revoked_and_read_is_kept(user, internet):
    def status(host, name, more=""):
        script = f"curl -so /dev/null -w '%{{http_code}}' {more} https://{host}"
        return user.exec(script, name=name, status=None).stdout

    def write(name):
        return user.exec(get(more="-d x"), name=name).stdout

    granted, revoked, env = "granted.example.com", "revoked.example.com", {"TOKEN": TOKEN}
    internet.web(API, FORUM, granted, revoked)
    forum = {"host": FORUM, "untrusted": True, "methods": ["GET"]}
    flags = user.policy(**web(internet, API, forum, revoked, after_untrusted="deny"), **secret())
    user.motte("start", "--name", "dev", *flags, *NONE, env=env)
    user.motte("fork", "dev", "--name", "early", env=env)
    assert (status(revoked, "dev"), status(FORUM, "dev")) == ("200", "200")
    user.motte("grant", "dev", "--allow", granted, "--for", "run")
    user.motte("pause", "dev")
    user.motte("revoke", "dev", "--allow", revoked)
    user.motte("fork", "dev", "--name", "late", env=env)
    user.motte("pause", "dev", "--no-memory")
    assert "TOKEN" in user.motte("resume", "dev", status=125).stderr
    user.motte("resume", "dev", env=env)
    names = ["early", "late", "dev"]
    assert [write(name) for name in names] == ["200\n", "403\n", "403\n"]
    assert [status(revoked, name) == "200" for name in names] == [True, False, False]
    assert [status(granted, name) == "200" for name in names] == [False, False, True]
    assert len({user.exec("cat /.motte/ca.pem", name=name).stdout for name in names}) == 3
    assert user.host("grep", "-rlF", TOKEN, user.state, status=None).stdout == ""


@pytest.mark.ordinary
def test_what_a_client_has_narrowed_stays_so(user, internet):
    def reaches(name="dev"):
        return user.exec(f"curl -sf https://{API}", name=name, status=None).returncode == 0

    internet.web(API)
    user.box(*user.policy(**web(internet, API)), *NONE, "--narrow", '{"adjustable": true}')
    assert reaches()
    first = row(user)["run"]
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client, \
            open(os.memfd_create("request"), "w+") as request:
        json.dump({"do": "narrow", "fields": {"narrowing": {"deny": [API]}}}, request)
        request.seek(0)
        folder = os.open(user.state / "runs" / first, os.O_PATH)
        client.connect(f"/proc/self/fd/{folder}/client")
        os.close(folder)
        socket.send_fds(client, [bytes(24)], [request.fileno()])
        assert client.recv(100)
    user.exec(LARGE)
    wait_for(lambda: user.motte("snapshot", "dev") and row(user)["run"] != first)
    wait_for(lambda: row(user)["state"] == "running")
    assert not reaches()
    user.motte("fork", "dev", "--name", "fork")
    user.motte("pause", "dev", "--no-memory")
    user.motte("resume", "dev")
    assert not reaches() and not reaches("fork")
    user.exec("true")


@pytest.mark.ordinary
def test_a_resume_that_fails_loses_nothing(user):
    user.write("file", "one\n")
    flags = user.policy()
    user.box(*flags)
    user.exec("echo kept > ~/kept; echo box > file; mkfifo fifo")
    user.motte("pause", "dev", "--no-memory")
    Path(flags[1]).write_text('{"sandbox": {"network": {"egress": "public"}}}')
    for command in "resume", "fork":
        assert "has changed since" in user.motte(command, "dev", status=125).stderr
    again = ["start", "--resume", "--name", "dev"]
    assert "another boundary" in user.motte(*again, "--boundary", "process", status=125).stderr
    user.write("file", "mine\n")
    assert "conflict" in user.motte(*again, status=125).stderr
    assert row(user)["state"] == "paused"
    user.write("file", "one\n")
    user.motte(*again)
    assert user.exec("cat ~/kept file").stdout == "kept\nbox\n"
    assert "not paused" in user.motte(*again, status=125).stderr


@pytest.mark.ordinary
def test_an_attached_box_is_never_saved(user):
    box = subprocess.Popen([MOTTE, "start", "--attached", "--name", "dev", *NONE],
                           **user.options(stdin=subprocess.PIPE))
    user.started.append(box)
    assert box.stdout.readline()
    for command in ["pause", "dev", "--no-memory"], ["snapshot", "dev"]:
        assert "--attached" in user.motte(*command, status=125).stderr
    user.exec("true")
    user.motte("pause", "dev")
    box.communicate(timeout=60)
    assert_nothing_is_left(user)


@pytest.mark.parametrize("victims", ["motte-boxd", "motte", "motte-freezer", "all", "shutdown"])
@pytest.mark.ordinary
def test_a_frozen_box_outlasts_its_processes(user, victims):
    user.box()
    user.exec("echo a > ~/a; echo b > b; sleep 600 >/dev/null 2>&1 &")
    user.motte("pause", "dev")
    processes = family(row(user)["pid"])
    names = {pid: Path(f"/proc/{pid}/comm").read_text().strip() for pid in processes}
    if victims == "shutdown":
        os.kill(processes[0], signal.SIGTERM)
    chosen = [pid for pid in processes if victims in ("all", names[pid])]
    subprocess.run(["kill", "-KILL", *map(str, chosen)], stderr=subprocess.DEVNULL)
    wait_for(lambda: all(map(is_gone, processes)))
    assert (row(user)["state"], row(user)["memory"]) == ("paused", False)
    user.motte("resume", "dev")
    assert user.exec("cat ~/a b").stdout == "a\nb\n"
    user.motte("stop", "dev")
    assert_nothing_is_left(user)


# Expiry, and the note

@pytest.mark.parametrize("action, memory", [("stop", None), ("pause", True),
                                            ("pause-no-memory", False)])
@pytest.mark.ordinary
def test_a_box_expires_by_itself(user, action, memory):
    started = user.motte("start", "--name", "dev", *NONE, "--expire", "1h", "--json")
    assert json.loads(started.stdout)["expires_ms"] / 1000 == pytest.approx(time.time() + 3600,
                                                                            abs=60)
    user.exec("echo a > ~/a")
    user.motte("expire", "dev", "0")
    assert row(user)["expires_s"] is None
    user.motte("expire", "dev", "0.05", "--on-expire", action)
    wait_for(lambda: (row(user) or {}).get("state") in [None, "paused"]
             and (row(user) or {}).get("memory") == memory)
    assert actions(user) == [("pause" if memory is not None else "expire", "expiry", memory)]
    if memory:
        user.motte("expire", "dev", "1h")
    if memory is not None:
        user.motte("resume", "dev")
        assert user.exec("cat ~/a").stdout == "a\n" and row(user)["expires_s"] > 3000


@pytest.mark.ordinary
def test_a_note_is_kept_out_of_every_box(user):
    note = user.write(user.top / "note.json", '{"token": "made-up"}')
    user.box(*NONE, "--note", note, "--read", user.home)
    stored = user.state / "boxes/dev/note.json"
    user.motte("pause", "dev", "--no-memory")
    user.motte("resume", "dev")
    assert json.loads(stored.read_text()) == {"token": "made-up"}
    user.write(user.home / "control")
    user.exec(f"cat {user.home}/control && ! cat {stored}")
    user.motte("fork", "dev", "--name", "fork")
    assert not (user.state / "boxes/fork/note.json").exists()
    note.write_text("[]")
    assert "JSON object" in user.motte("start", "--note", note, status=125).stderr
    assert len(list(user.state.glob("boxes/*"))) == 2


@pytest.mark.ordinary
def test_bad_requests(user):
    user.box(*NONE)
    user.motte("snapshot", "dev", "--name", "s")
    for command, error in [
            ("pause none", "no box 'none'"), ("resume none", "no box 'none'"),
            ("fork none", "no box 'none'"), ("fork dev --name dev", "there is a box 'dev'"),
            ("snapshot dev --name s", "there is a snapshot 's'"),
            ("snapshot dev --name ../x", "cannot be a snapshot's name"),
            ("snapshots rm ..", "there is no snapshot"), ("start --snapshot t", "no snapshot 't'"),
            ("start --resume", "needs the --name"), ("expire dev 400d", "at most a year"),
            ("expire dev 1 --on-expire x", "choose stop, pause or"),
            ("start --snapshot s --from last", "only one of")]:
        assert error in user.motte(*command.split(), status=125).stderr, command
    user.motte("snapshots", "rm", "s")
    user.motte("stop", "dev")
    assert_nothing_is_left(user)


# Snapshots and forks

@pytest.mark.parametrize("boundary", WALLS)
def test_boxes_from_a_snapshot(user, boundary):
    flags = wall(user, boundary)
    user.box(*flags)
    user.exec(f"""echo pending > pending; {WRITE}
        (exec 3>> log; until [ -e stop ]; do sleep 0.05; done; echo later >&3) &""")
    before, parent = user.exec(LIST).stdout, row(user)["run"]
    assert user.motte("snapshot", "dev", "--name", "s").stdout == "s\n"
    user.exec("echo changed > pending; cd; echo changed > a; touch stop")
    user.exec("cd; until [ -s log ]; do sleep 0.05; done")
    assert row(user)["run"] == parent and actions(user) == [("snapshot", "command", False)]
    [listed] = json.loads(user.motte("snapshots", "--json").stdout)
    assert (listed["name"], listed["box"], listed["run"]) == ("s", "dev", parent)
    user.motte("stop", "dev")
    user.motte("gc", "--older-than", "0", "--pending")

    user.box(*flags, "--snapshot", "s", name="one")
    user.exec("cd; rm hard; echo one > a; chmod 700 locked; cat locked/y", name="one")
    user.box(*flags, "--snapshot", "s", name="two")
    user.motte("snapshots", "rm", "s")
    assert user.exec(LIST, name="two").stdout == before
    assert user.exec("cat pending ~/log", name="two").stdout == "pending\n"
    assert user.events("run.start", "two")[0]["parent"] == {
        "how": "snapshot", "snapshot": "s", "box": "dev", "run": parent, "memory": False,
        "untrusted": False}
    assert "with its files but not its memory" in user.motte("log", "two").stdout
    user.motte("stop", "one")
    user.motte("stop", "two", "--apply")
    assert (user.work / "pending").read_text() == "pending\n"
    assert_nothing_is_left(user)


def test_an_idle_box_is_sealed_and_not_copied(user):
    def copies():
        return len({path.stat().st_ino for path in user.state.glob("**/large")})

    user.box(*NONE)
    user.exec(f"{LARGE}; mkdir -p ~/folder/inner; echo a > ~/folder/inner/a")
    user.exec("echo shared > /dev/shm/file")
    user.motte("fork", "dev", "--name", "copied")
    assert copies() == 2 and user.exec("cat /dev/shm/file").stdout == "shared\n"
    user.motte("stop", "copied")
    user.exec("rm /dev/shm/file")
    wait_for(lambda: len(family(row(user)["pid"])) == 5)
    user.motte("fork", "dev", "--name", "fork")
    assert copies() == 1
    # A folder of a lower layer can be renamed, as the box could before.
    for name in "dev", "fork":
        user.exec(f"cd; perl -e 'rename \"folder\", \"{name}\" or die $!'; echo {name} > large",
                  name=name)
    for name in "dev", "fork":
        assert user.exec("cd; cat */inner/a large; ls -d */inner", name=name).stdout.split() == [
            "a", name, f"{name}/inner"]
    user.motte("stop", "dev")
    user.motte("reset", "fork")
    assert layers(user) == 0 and user.exec("ls ~", name="fork").stdout == ""


def test_a_second_snapshot_copies_only_what_has_changed(user):
    user.box(*NONE)
    user.exec("""cd; for name in same changed mapped; do head -c 64K /dev/zero > $name; done
        python3 -c 'if 1:
            import mmap, os, time
            pages = mmap.mmap(os.open("mapped", os.O_RDWR), 0)
            for step in b"12":
                pages[0] = step
                open("wrote" + chr(step), "w")
                while not os.path.exists("go" + chr(step)):
                    time.sleep(0.02)' &
        until [ -e wrote1 ]; do sleep 0.02; done; sleep 0.02""")
    user.motte("snapshot", "dev", "--name", "first")
    user.exec("""cd; touch -r changed time; printf 2 1<> changed; touch -r time changed go1
        until [ -e wrote2 ]; do sleep 0.02; done""")
    user.motte("fork", "dev", "--name", "fork")
    assert user.exec("cd; head -qc 1 changed mapped", name="fork").stdout == "22"
    assert [len({path.stat().st_ino for path in user.state.glob(f"layers/*/files/*/{name}")})
            for name in ["same", "changed"]] == [1, 2]


@pytest.mark.soak
def test_a_long_line_of_forks(user):
    user.box(*NONE, name="0")
    user.exec("cd; mkdir gone again; touch gone/a again/a file", name="0")
    steps = {3: "rm -r gone again file", 5: "mkdir again file; touch again/b"}
    for number in range(1, 35):
        user.motte("fork", number - 1, "--name", number)
        user.motte("stop", number - 1)
        user.exec(f"cd; echo {number} >> log; {steps.get(number, '')}", name=str(number))
    assert layers(user) < 5
    done = user.exec("cd; find * | sort; wc -l < log", name="34")
    assert done.stdout.split() == ["again", "again/b", "file", "log", "34"]


@pytest.mark.parametrize("victim", ["command", "daemon"])
@pytest.mark.parametrize("command", ["fork", "pause --no-memory"])
@pytest.mark.ordinary
def test_a_kill_at_any_step_loses_nothing(user, chance, command, victim):
    for turn in range(30 if os.environ.get("SOAK") else 2):
        user.box(*NONE)
        user.exec(f"echo a > ~/a; {LARGE if turn % 2 else ''}")
        daemon = row(user)["pid"]
        if victim == "daemon":  # a box that is merely running ends with its daemon
            user.motte("pause", "dev")
        process = subprocess.Popen([MOTTE, *command.split(), "dev"], **user.options())
        time.sleep(chance.uniform(0, 0.03))
        subprocess.run(["kill", "-KILL", str(process.pid if victim == "command" else daemon)],
                       stderr=subprocess.DEVNULL)
        process.communicate()
        wait_for(lambda: user.motte("resume", "dev", status=None).returncode == 0
                 and user.exec("cat ~/a", status=None).stdout == "a\n")

        def is_clean():
            user.motte("stop", "--all", status=None)
            user.motte("gc")
            return not list(user.state.glob("boxes/*"))
        wait_for(is_clean)
        assert_nothing_is_left(user)


# Memory

@pytest.mark.parametrize("boundary", ["container", "process", GVISOR, MICROVM])
def test_one_process_past_its_memory_does_not_cost_the_box(user, boundary):
    user.box(*wall(user, boundary), "--memory", "100")
    user.exec("echo a > ~/a; echo b > b; sleep 600 >/dev/null 2>&1 & echo $! > ~/pid")
    first = row(user)["run"]
    hog = "python3 -c 'import time; held = b\"x\" * (300 << 20); time.sleep(30)'"
    assert user.exec(hog, status=None).returncode in (125, 137)
    wait_for(lambda: user.exec("cat ~/a b", status=None).stdout == "a\nb\n")
    if boundary != "gvisor":  # whose kernel holds the memory of all, so the box starts again
        user.exec("kill -0 $(cat ~/pid)")
        assert row(user)["run"] == first
    user.motte("stop", "dev")
    [hit] = user.events("limit", first)
    assert hit["limit"] == "memory"
    if boundary in ("container", "process") and not IS_ROOT:  # which has a cgroup
        assert hit["killed"] == "python3"


def test_files_in_memory_cannot_fill_a_long_lived_box(user):
    user.box(*NONE, "--memory", "40")
    assert "No space left" in user.exec("head -c 60M /dev/zero > /dev/shm/a", status=1).stderr
    user.exec("rm /dev/shm/a; head -c 20M /dev/zero > /dev/shm/a")


# The memory of a microvm

COUNTER = """rm -f /tmp/ask; busybox mkfifo /tmp/ask
    (count=$$; while read -r _; do count=$((count + 1)); echo $count > /tmp/n; done) \\
        <> /tmp/ask >/dev/null 2>&1 & echo $$"""
NEXT = "rm -f /tmp/n; echo > /tmp/ask; until [ -s /tmp/n ]; do sleep 0.05; done; cat /tmp/n"


@pytest.mark.soak
@pytest.mark.ordinary
@pytest.mark.parametrize("root", [False, True])
def test_a_microvm_goes_on_with_its_memory(user, root):
    def count(name):
        return int(user.exec(NEXT, name=name).stdout) - first

    def parent(name):
        return user.events("run.start", name)[0]["parent"]["memory"]

    flags = [*(rooted(user, "microvm") if root else wall(user, "microvm")), *NONE,
             "--allow", "example.com"]
    user.box(*flags)
    first = int(user.exec(COUNTER).stdout)
    user.exec("cat /.motte/ca.pem /etc/machine-id; echo shared > /dev/shm/a; echo home > ~/a")
    flood = call(user, "yes")  # its output is on its way at the moment of the snapshot
    assert count("dev") == 1
    user.motte("snapshot", "dev", "--name", "s")
    flood.kill()
    assert json.loads(user.motte("snapshots", "--json").stdout)[0]["memory"]
    assert [count("dev"), count("dev")] == [2, 3]
    for name in "one", "two":
        user.box(*flags, "--snapshot", "s", name=name)
        assert count(name) == 2 and parent(name)
    seen = [user.exec("""head -c 16 /dev/urandom | busybox md5sum; busybox md5sum < /.motte/ca.pem
        cat /etc/machine-id""", name=name).stdout.splitlines() for name in ["dev", "one", "two"]]
    assert [len(set(each)) for each in zip(*seen)] == [3, 3, 3]
    for name in "dev", "one":
        before, now = time.time(), int(user.exec("busybox date +%s", name=name).stdout)
        assert before - 2 < now < time.time() + 2
    assert user.exec("cat /dev/shm/a ~/a", name="one").stdout == "shared\nhome\n"
    user.motte("stop", "dev", "two")

    # A copy can be saved in turn, and a paused guest outlasts its processes.
    user.motte("pause", "one")
    os.kill(daemon := row(user, "one")["pid"], signal.SIGKILL)
    wait_for(lambda: is_gone(daemon))
    assert row(user, "one")["memory"]
    user.motte("resume", "one")
    assert count("one") == 3 and parent("one")
    user.motte("pause", "one")
    user.motte("pause", "one", "--no-memory")
    user.motte("resume", "one")
    assert not parent("one")
    user.exec("test ! -e /dev/shm/a && test -e ~/a", name="one")

    other = user.motte("start", "--name", "small", *flags, "--snapshot", "s", "--memory", "300")
    assert "not the saved memory" in other.stderr and not parent("small")
    user.exec("test ! -e /dev/shm/a && test -e ~/a", name="small")
    user.motte("stop", "--all")
    user.motte("snapshots", "rm", "s")
    assert_nothing_is_left(user)


@pytest.mark.soak
@pytest.mark.ordinary
def test_a_busy_microvm_is_copied_again_and_again(user):
    flags = [*wall(user, "microvm"), *NONE]
    user.box(*flags, name="0")
    user.exec("""cd; (n=0; while :; do n=$((n + 1)); echo $n >> log; cat /usr/share/doc/b*/copyright
        done) >/dev/null 2>&1 &""", name="0")
    for number in range(1, 7):
        user.motte("fork", number - 1, "--name", number)
        for name in number - 1, number:
            lines = user.exec("cd; n=$(wc -l < log); while [ $(wc -l < log) = $n ]; do sleep 0.1; "
                              "done; cat log", name=str(name)).stdout.split()
            assert lines == [str(n + 1) for n in range(len(lines))]
        user.motte("stop", number - 1)


@pytest.mark.soak
@pytest.mark.ordinary
def test_a_copy_of_a_microvm_has_its_own_gateway(user, internet):
    def has_memory(name):
        return user.events("run.start", name)[0]["parent"]["memory"]

    internet.web(API)
    flags = [*wall(user, "microvm"), *NONE, *user.policy(**web(internet, API), **secret())]
    env = {"TOKEN": TOKEN}
    user.motte("start", "--name", "dev", *flags, env=env)
    assert user.exec(get()).stdout == "200\n"
    user.motte("snapshot", "dev", "--name", "s")
    user.motte("grant", "dev", "--publish", "0:8000")
    user.exec("true")  # by which time the guest has heard of the port
    assert "a port has been published" in user.motte("pause", "dev").stderr
    user.motte("fork", "dev", "--name", "published", env=env)
    user.motte("stop", "dev")
    user.motte("start", "--name", "copy", *flags, "--snapshot", "s", env=env)
    user.motte("start", "--name", "files", *flags, "--snapshot", "s", "--no-memory", env=env)
    assert [has_memory(name) for name in ["copy", "files", "published"]] == [True, False, False]
    assert user.exec(get(), name="copy").stdout == "200\n" and user.events("http", "copy")
    shared = user.motte("start", *flags, "--snapshot", "s", "--write", user.work, env=env,
                        status=125)
    assert "shared no folder with the host" in shared.stderr


@pytest.mark.ordinary
def test_a_resume_that_is_cut_short_loses_no_file(user):
    user.box("--boundary", "process", *NONE)
    user.exec(LARGE)
    user.motte("pause", "dev", "--no-memory")
    user.motte("snapshot", "dev", "--name", "first")
    user.host("prlimit", f"--fsize={1 << 20}", user.program, "resume", "dev", status=None)
    assert row(user)["state"] == "paused"
    user.motte("snapshot", "dev", "--name", "second")
    user.motte("resume", "dev")
    user.box("--boundary", "process", *NONE, "--snapshot", "second", name="copy")
    for name in ["dev", "copy"]:
        assert user.exec("wc -c < ~/large", name=name).stdout == f"{17 << 20}\n"


@pytest.mark.parametrize("boundary", ["container", GVISOR, MICROVM])
def test_all_of_a_writable_root_is_kept(user, boundary):
    image = user.write(user.top / "root.tar", tar(*system(), entry("tmp/a", "a"), entry("tmp/b"),
                                                  entry("root/c"), entry("root/d")))
    flags = [*wall(user, boundary), *NONE, "--image", image]
    assert user.sh("ls /tmp", *flags).stdout == ""
    user.box(*flags, *user.policy(filesystem={"rootfs": "scratch"}))
    user.exec("""set -e; rm /tmp/b ~/c; echo more >> /tmp/a; mkdir /app; echo new > /app/x
        echo top > /var/y; touch $XDG_RUNTIME_DIR/z""")
    user.motte("pause", "dev", "--no-memory")
    user.motte("resume", "dev")
    assert user.exec("ls /tmp; ls ~; ls $XDG_RUNTIME_DIR; cat /tmp/a /app/x /var/y"
                     ).stdout.split() == ["a", "d", "amore", "new", "top"]


@pytest.mark.soak
@pytest.mark.ordinary
def test_a_microvm_with_a_workspace_keeps_the_top_of_a_writable_root(user):
    user.box(*wall(user, "microvm"), *user.policy(filesystem={"rootfs": "scratch"}))
    user.exec("mkdir /app && echo new > /app/x")
    user.motte("pause", "dev", "--no-memory")
    user.motte("resume", "dev")
    assert user.exec("cat /app/x").stdout == "new\n"


@pytest.mark.ordinary
def test_a_paused_boxs_changes_move_with_it_and_a_failed_resume_changes_nothing(user):
    user.write("k", "old\n")
    commit = "git add . && git -c user.name=A -c user.email=a@example.com commit -qm"
    user.host("sh", "-c", f"git init -q && {commit} first")
    user.box("--env", "A=first")
    user.exec(f"echo box > k && {commit} second")
    user.motte("pause", "dev", "--no-memory")
    user.sh("touch other")
    user.motte("discard", "--all")
    assert sum(bool(run["pending"]) for run in user.runs()) == 1
    user.write("k", "host\n")
    user.motte("start", "--resume", "--name", "dev", "--env", "A=failed", status=125)
    user.write("k", "old\n")
    user.motte("resume", "dev")
    assert user.exec("echo $A; cat k").stdout == "first\nbox\n"
    user.motte("stop", "dev")
    assert sum(bool(run["pending"]) for run in user.runs()) == 1
    user.motte("apply", "last")
    assert (user.work / "k").read_text() == "box\n"
    assert user.host("git", "log", "--format=%s").stdout == "second\nfirst\n"
