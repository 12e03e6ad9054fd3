"""The microvm boundary, emulated: a guest kernel of its own, restored from a snapshot."""
import fcntl
import hashlib
import json
import os
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

from conftest import MOTTE, need, wait_for
from microvm import PREPARED, make_ready
from remote import attempts, request, response
from test_terminal import terminal  # noqa: F401
from test_tools import script

API, OTHER = "api.example.com", "other.example.com"
TOKEN = "made-up-token-51c07be2a94d"
LABEL_SIZE = 4096


@pytest.fixture
def vm(user):
    return make_ready(user)


def label_of(snapshot):
    with snapshot.open("rb") as file:
        file.seek(-LABEL_SIZE, os.SEEK_END)
        return json.loads(file.read().rstrip(b"\0"))


def digest(snapshot):
    """Of a file that is mostly holes."""
    state, end = hashlib.sha256(), 0
    with snapshot.open("rb", buffering=0) as file:
        while end < snapshot.stat().st_size:
            start = file.seek(end, os.SEEK_DATA)
            end = file.seek(start, os.SEEK_HOLE)
            state.update(b"%d:" % start + os.pread(file.fileno(), end - start, start))
    return state.hexdigest()


def descendants(pid):
    found = [int(child) for path in Path(f"/proc/{pid}/task").glob("*/children")
             for child in path.read_text().split()]
    return found + [later for child in found for later in descendants(child)]


def store_with_kernel(user):
    store = user.state / "microvm"
    user.state.mkdir(mode=0o700, parents=True)
    store.mkdir()
    for name in ("vmlinux", "modules.cpio", "kernel.json"):
        if not (PREPARED / name).exists():
            pytest.skip("there is no kernel for a microvm; `make e2e` gets one")
        (store / name).symlink_to(PREPARED / name)
    return store


def test_a_command_runs_on_another_kernel_and_its_changes_wait(user, vm):
    user.write("folder/old", "old\n")
    user.write(".env", "hidden")
    private = user.write(user.home / "private", "private\n")
    granted = user.write(user.home / "granted", "granted\n")
    done = user.sh(f"""uname -r; id -u; grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status
        cat - {granted} .env {private} /.motte-vm/snapshot; ls -d /.motte-vm /dev/vport*
        touch /usr/new /etc/new /new 2>&1 | wc -l; touch /tmp/new ~/new /dev/shm/new
        mv folder moved; echo new >>moved/old; (umask 222; echo fixed >locked)
        echo $PASSED; exit 7""", *vm, "--hide", ".env", "--read", granted, "--env", "PASSED=yes",
                   input="typed\n", status=7)
    layer = user.events("run.start")[0]["layers"]["microvm"]
    assert done.stdout.split() == [
        layer["kernel"], str(os.geteuid() or 1000), "CapEff:", "0" * 16, "NoNewPrivs:", "1",
        "Seccomp:", "2", "typed", "granted", "3", "yes"], done.stderr
    assert done.stderr.count("No such file") == 5
    assert (layer["accelerator"], layer["hardware_boundary"]) == ("tcg", False)
    assert ["mv", "folder", "moved"] in [
        event["argv"] for event in user.events("exec") if event["source"] == "guest"]
    assert not (user.work / "moved").exists()
    user.motte("apply", "last")
    assert (user.work / "moved/old").read_text() == "old\nnew\n"
    assert (user.work / "locked").read_text() == "fixed\n"
    assert "nonesuch" in user.motte("run", *vm, "nonesuch", status=127).stderr


def test_each_run_is_fresh_and_leaves_the_snapshot_alone(user, vm):
    look = """date +%s.%N; [ -e /tmp/left -o -e ~/left ]; echo $?; od -An -tx8 -N8 /dev/urandom
        cat /proc/sys/kernel/random/boot_id /etc/machine-id; read at rest </proc/self/maps; echo $at
        : >~/left; dd if=/dev/zero of=/tmp/left bs=1M count=32 status=none"""
    before, seen = digest(PREPARED / "emulated"), []
    for _ in range(2):
        start = time.time()
        now, *rest = user.sh(look, *vm).stdout.split()
        assert start <= float(now) <= time.time()
        seen.append(rest)
    assert seen[0][0] == seen[1][0] == "1"
    assert [one != other for one, other in zip(*seen)][1:] == [True] * 4
    assert digest(PREPARED / "emulated") == before


def test_qemu_can_open_only_what_is_meant_for_the_guest(user):
    """A stand-in for QEMU tries what 9p would try for a guest whose kernel has fallen."""
    user.write("standin.c", r"""#include <fcntl.h>
        #include <stdio.h>
        #include <unistd.h>
        int main(void) {
            int mode = O_RDWR | O_NOCTTY, lent = open("/.motte-vm/snapshot", O_RDWR);
            fprintf(stderr, "[%d %d %d %d]", open("/proc/self/mem", mode) >= 0,
                    open("/.motte-vm/snapshot", mode) >= 0, write(lent, "x", 1) > 0,
                    open("%s", mode) >= 0);
        }""".replace('"%s"', f'"{user.write("shared")}"'))
    user.host(need("gcc"), "-static", "-o", "standin", "standin.c")
    shutil.copy(next(Path(MOTTE).parents[1].rglob("motte-microvm")), user.work)
    done = user.sh("""mkdir /.motte-vm; cp standin /.motte-vm/ld.so; cp motte-microvm /.motte-vm
        cd /.motte-vm; mkdir scratch; touch qemu lib firmware snapshot backlog.so; ./ld.so
        ./motte-microvm writable=1 scratch=/dev/shm emulated=1 size=1 cores=1 -- true""",
                   *user.policy(filesystem={"rootfs": "scratch"}), status=125)
    assert done.stderr.startswith("[1 1 1 1]") and "QEMU said: [0 0 0 1]" in done.stderr


def test_the_gateway_is_the_only_way_out(user, internet, vm):
    site, plain = internet.web(API), internet.web(OTHER, port=80, tls=False)
    allowed, other = [internet.web(port=0, tls=False, address="127.0.0.1") for _ in range(2)]
    flags = user.policy(network={"ca": [str(internet.ca)], "allow": [f"localhost:{allowed.port}"]})
    done = user.sh(f"""echo $TOKEN; curl -so/dev/null -w '%{{http_code}}\\n' -H "X-Key: $TOKEN" \\
        https://{API} -o/dev/null {OTHER} -o/dev/null {internet.PUBLIC} \\
        -o/dev/null localhost:{allowed.port} -o/dev/null localhost:{other.port} \\
        -o/dev/null 198.19.255.2:{other.port}""", *vm, *flags, "--secret", f"TOKEN@{API}=X-Key",
                   env={"TOKEN": TOKEN}, status=None)
    placeholder, *statuses = done.stdout.split()
    assert placeholder != TOKEN
    assert [status == "200" for status in statuses] == [True, False, False, True, False, False]
    assert [sent.headers["X-Key"] for sent in site.requests] == [TOKEN]
    assert (allowed.connections, other.connections, plain.connections) == (1, 0, 0)
    assert {OTHER, internet.PUBLIC} <= {
        event.get("host") for event in user.events() if event.get("decision") == "deny"}


def test_a_published_port_and_an_approval(user, internet, vm):
    site = internet.web(API, port=8080, tls=False)
    user.write("serve.pl", r"""use Socket; $| = 1; socket(S, PF_INET, SOCK_STREAM, 0);
        bind(S, pack_sockaddr_in(3000, INADDR_LOOPBACK)) and listen(S, 1) or die; print "\n";
        accept(C, S); while (<C>) { last if /^\r/ }
        print C "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nguest"; close C;""")
    box = user.start(f"""perl serve.pl && motte-ask --allow {API}:8080 please &&
        bash -c 'exec 3<>/dev/tcp/{API}/8080; printf "GET / HTTP/1.0\\r\\n\\r\\n" >&3; read <&3'""",
                     *vm, "--publish", 3000)
    with socket.create_connection(("localhost", 3000), 20) as line:
        line.sendall(request("localhost", "/"))
        assert response(line).body == b"guest"
    [asked] = wait_for(lambda: json.loads(user.motte("requests", "--json").stdout))
    assert not site.requests
    user.motte("approve", asked["id"])
    assert box.wait(60) == 0 and len(site.requests) == 1
    assert attempts(user, "connect")[0]["published"]


def test_limits_hold(user, vm):
    hog = "dd if=/dev/zero of=/dev/null count=1 status=none bs="
    done = user.sh(f"""{hog}16M; echo $?; {hog}200M; echo $?; head -c 100M /usr/bin/qemu* >/dev/null
        for i in 1 2 3 4 5 6; do sleep 60 & echo $i; done""", *vm,
                   *user.policy(limits={"memory_mb": 48, "max_processes": 4}), status=2)
    assert done.stdout.split() == ["0", "137", "1", "2", "3"]
    assert {event["limit"] for event in user.events("limit")} == {"memory", "processes"}
    fill = "dd if=/dev/zero bs=1M count=3 status=none of="
    done = user.sh(f"{fill}/dev/shm/a; echo $?; {fill}$XDG_RUNTIME_DIR/b; echo $?; {fill}c; "
                   f"{fill}d; sleep 60", *vm, *user.policy(limits={"disk_mb": 4}), status=137)
    assert done.stdout == "0\n1\n" and user.events("limit")[0]["limit"] == "disk"
    done = user.sh(f"{fill}/tmp/a; {fill}/tmp/b", *vm, *user.policy(limits={"disk_mb": 4}),
                   status=None)
    assert done.returncode in (1, 137)  # the guest refuses the write, or the watchdog comes first
    assert "hit its disk limit" in done.stderr and "EMULATED" in user.motte("log", "last").stdout
    user.sh("sleep 60", *vm, "--timeout", "1", status=124)


def test_signals_pass_and_nothing_outlives_a_killed_motte(user, vm):
    box = user.start("trap 'echo caught' USR1; echo; while :; do sleep 60 & wait; done", *vm)
    box.send_signal(signal.SIGUSR1)
    assert box.stdout.readline() == "caught\n"
    others = [Path(f"/proc/{pid}") for pid in descendants(box.pid)]
    [qemu] = [path for path in others if b"-sandbox" in (path / "cmdline").read_bytes()]
    assert "Seccomp:\t2" in (qemu / "status").read_text()
    assert "backlog.so" in (qemu / "maps").read_text()
    box.kill()
    wait_for(lambda: not qemu.exists())


def test_either_side_of_a_tool_call_can_be_a_microvm(user, vm):
    tool = script(user, "inbox", "cat question; uname -r >answer; exit 3")
    call = "echo asked >question; uname -r; inbox; echo $?; cat answer"
    host, guest = os.uname().release, label_of(PREPARED / "emulated")["kernel"]["release"]
    tool["inbox"]["sandbox"] = {"filesystem": {"inputs": "copy_in"}}
    assert user.sh(call, *vm, *user.policy(tools=tool)).stdout.split() == [
        guest, "asked", "3", host]
    tool["inbox"]["sandbox"]["boundary"] = "microvm"
    assert user.sh(call, "--emulate", *user.policy(tools=tool)).stdout.split() == [
        host, "asked", "3", guest]


def test_what_it_cannot_give_is_refused(user, vm):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(user.top / "s"))
        for reason, sandbox in {
            "`execute`": dict(filesystem={"execute": ["sh"]}),
            "no IPv6": dict(network={"allow": ["[2a0f:1122:33::1]:22"]}),
            "only by the name localhost": dict(network={"allow": ["127.0.0.2:22"]}),
            "sockets cannot cross": dict(filesystem={"write": [str(user.top / "s")]}),
        }.items():
            assert reason in user.sh("true", *vm, *user.policy(**sandbox), status=125).stderr
            user.sh("true", *user.policy(**sandbox))
    assert "has its own" in user.sh("true", *vm, "--read", "/sys/class", status=125).stderr
    # With KVM or without, a run that does not ask for the emulated snapshot never gets it.
    refusal = user.sh("true", "--boundary", "microvm", status=125).stderr
    assert "--emulate runs" in refusal or "run `motte prepare microvm`" in refusal


def test_a_stale_snapshot_is_not_restored(user):
    snapshot = store_with_kernel(user) / "emulated"
    run = ["run", "--boundary", "microvm", "--emulate", "true"]
    assert "run `motte prepare microvm --emulate`" in user.motte(*run, status=125).stderr
    parts = "motte", "kernel", "QEMU", "processor", "machine"
    for change, reason in [
            *[({part: "x"}, f"another {part}") for part in parts],
            ({"version": 2}, "another version"), ({}, "QEMU said")]:  # the last has only the label
        label = json.dumps({**label_of(PREPARED / "emulated"), **change})
        snapshot.write_bytes(b"\0" + label.encode().ljust(LABEL_SIZE, b"\0"))
        assert reason in user.motte(*run, status=125).stderr


def test_the_first_run_offers_to_prepare_and_another_waits(user, terminal):  # noqa: F811
    store = store_with_kernel(user)
    # exec, since Ctrl-Z does not stop a shell that it finds in vfork, in a box or outside one.
    terminal.type("motte run --boundary microvm --emulate sh -c 'tty; stty size; exec tr a-z A-Z'")
    terminal.expect(r"prepare it now\?")
    terminal.type("y")
    terminal.expect("booting the guest")
    with pytest.raises(BlockingIOError):
        fcntl.flock(os.open(store, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    said = user.motte("prepare", "microvm", "--emulate").stderr
    assert "waiting" in said and "ready" in said and "booting" not in said
    terminal.expect(r"^/dev/pts/0\n40 100$")
    terminal.press("C-z")
    terminal.expect("Stopped")
    terminal.type("fg")
    terminal.type("again")
    terminal.expect("^AGAIN$")
    terminal.press("C-c")
    assert terminal.ask("echo $?") == "130"
    terminal.assert_restored()
