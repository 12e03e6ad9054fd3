"""The vm boundary, emulated: the Linux of tests/e2e/vm_guest, and disks of a few instructions."""
import hashlib
import io
import json
import os
import re
import shutil
import string
import subprocess
import tarfile
from pathlib import Path

import pytest

from conftest import need, wait_for
from remote import attempts
from test_microvm import descendants

LINUX = Path(os.environ["MOTTE_TEST_RUNTIMES"]) / "vm/disk.img"
VM = ["--boundary", "vm", "--emulate"]
BOOKS, OTHER, LOCAL = "books.example.com", "other.example.com", "local.example.com"
ROUTER = "198.19.255.2"  # QEMU leads it to the container's loopback
BOOT_S = 120

# What vm_guest/marks.c paints.
READY, PRESSED, LEFT, MIDDLE, RIGHT, UP, DOWN = map(
    bytes.fromhex, "00ffff 800000 ff0000 00ff00 0000ff ffff00 ff00ff".split())
MARK_SIDE = 8

HALT = bytes.fromhex("fa f4")  # cli; hlt
SWITCH_OFF = bytes.fromhex("31c0 cd16 ba0406 b80020 ef") + HALT  # wait for a key; ACPI's S5


def sector(code):
    return (code.ljust(510, b"\0") + b"\x55\xaa").ljust(1 << 20, b"\0")


@pytest.fixture
def disk(user):
    need("qemu-system-x86_64")
    return user.write(user.top / "halt.img", sector(HALT))


@pytest.fixture
def linux(user):
    need("qemu-system-x86_64")
    if not LINUX.exists():
        pytest.skip("there is no disk for a vm; `make e2e` builds one")
    return Path(shutil.copyfile(LINUX, user.top / "golden, disk.img"))  # which its owner can write


class Machine:
    def __init__(self, user, image, *flags):
        self.user = user
        argv = [user.program, "desktop", "--name", "pc", *VM, "--image", image, *flags]
        self.motte = subprocess.Popen(argv, **user.options())
        user.started.append(self.motte)
        assert self.motte.stdout.readline() == "pc\n", self.motte.stderr.read()

    def do(self, *words, **options):
        return self.user.motte("screen", "pc", *words, **options)

    def look(self):
        images = pytest.importorskip("PIL.Image")
        return images.open(io.BytesIO(self.do("screenshot", errors=None).stdout)).convert("RGB")

    def marks(self):
        """The top left pixel of each colour that the screen has."""
        picture = self.look()
        pixels = picture.tobytes()
        colours = [bytes(colour) for _, colour in picture.getcolors()]
        return {colour: divmod(next(found.start() // 3
                                    for found in re.finditer(b"(?=%s)" % re.escape(colour), pixels)
                                    if found.start() % 3 == 0), picture.width)[::-1]
                for colour in colours}

    def enter(self, line):
        self.do("type", "--", line + "\n")

    def await_kernel(self):
        """The boot sector has loaded Linux, which has set the screen's mode."""
        wait_for(lambda: self.look().size == (800, 600), BOOT_S)

    def qemu(self):
        [pid] = [pid for pid in descendants(self.motte.pid)
                 if Path(f"/proc/{pid}/comm").read_text().startswith("qemu")]
        return Path(f"/proc/{pid}")

    def end(self):
        self.user.motte("stop", "pc")
        assert self.motte.wait(20) == 0, self.motte.stderr.read()


def work_the_pointer(machine):
    machine.do("click", 0, 0, "--button", "middle")
    machine.do("click", 799, 301, "--button", "right")
    machine.do("drag", 533, 417, 266, 599)
    machine.do("scroll", 101, 202, "up")
    machine.do("scroll", 303, 404, "down")
    wanted = {MIDDLE: (0, 0), RIGHT: (799, 301), PRESSED: (533, 417), LEFT: (266, 599),
              UP: (101, 202), DOWN: (303, 404), READY: (800 - MARK_SIDE, 600 - MARK_SIDE)}
    wait_for(lambda: DOWN in machine.marks())
    assert wanted.items() <= machine.marks().items()
    assert "no such button" in machine.do("scroll", 5, 5, "left", status=125).stderr


def work_the_keyboard(machine, told):
    text = string.ascii_letters + string.digits + " " + string.punctuation
    machine.enter("cat | tell")
    machine.enter(text)
    machine.do("type", "lost")
    machine.do("key", "ctrl+u")
    machine.do("type", "kept!")
    machine.do("key", "BackSpace")
    machine.do("key", "shift+a")
    assert "nothing was typed" in machine.do("type", "café", status=125).stderr
    machine.do("key", "Return")
    machine.do("key", "ctrl+d")
    assert told() == text + "\nkeptA\n"


@pytest.mark.ordinary
def test_a_linux_is_worked_through_its_screen_and_leaves_no_trace(user, internet, linux):
    books = internet.web(BOOKS, port=80, tls=False)
    other = internet.web(OTHER, port=80, tls=False, address="11.22.33.2")
    local = internet.web(port=8080, tls=False, address="127.0.0.1")
    secure = internet.web(BOOKS)
    golden = hashlib.sha256(linux.read_bytes()).digest()
    rules = [BOOKS, {"host": LOCAL, "port": 8080, "address": "127.0.0.1"}]
    flags = user.policy(limits={"memory_mb": 256, "disk_mb": 24, "cpu": 1},
                        network={"allow": rules})
    machine = Machine(user, linux, *flags)

    def told():
        return wait_for(lambda: books.requests and books.requests.pop()).body.decode()

    machine.await_kernel()
    wait_for(lambda: READY in machine.marks(), BOOT_S)
    work_the_pointer(machine)
    machine.enter(f"tell() {{ cat >/told; wget -qO- --post-file /told {BOOKS}; }}")
    work_the_keyboard(machine, told)

    machine.enter(f"printf 'GET / HTTP/1.0\\n\\n' | openssl s_client -quiet {BOOKS}:443 | tell")
    assert told().endswith("ok\n") and len(secure.requests) == 1

    machine.enter(f"for h in {LOCAL}:8080 {OTHER} 11.22.33.2 {ROUTER} {ROUTER}:8080; "
                  "do wget -qO- $h || echo no; done | tell")
    assert told().split() == ["ok", "no", "no", "no", "no"]
    assert (local.connections, other.connections) == (1, 0)
    assert OTHER not in internet.lookups
    decided = {(event["host"], event["decision"]) for event in attempts(user)}
    assert decided >= {(BOOKS, "allow"), (LOCAL, "allow"), (OTHER, "deny"), ("11.22.33.2", "deny")}
    assert decided & {("127.0.0.1", "deny"), ("localhost", "deny")}

    machine.enter("echo spoilt >/dev/sda; blockdev --flushbufs /dev/sda; "
                  "(head -n1 /dev/sda; nproc; grep MemTotal /proc/meminfo) | tell")
    written, cores, _, memory_kb, _ = told().split()
    assert (written, cores) == ("spoilt", "1") and 128 << 10 < int(memory_kb) < 256 << 10

    machine.do("type", "dd if=/dev/zero of=/dev/sda bs=1M oflag=direct")
    machine.do("key", "Return", status=None)
    assert machine.motte.wait(BOOT_S) and "its disk limit" in machine.motte.stderr.read()
    assert [event["limit"] for event in user.events("limit")] == ["disk"]
    user.motte("verify", "last")

    assert hashlib.sha256(linux.read_bytes()).digest() == golden
    Machine(user, linux).await_kernel()


def test_a_private_qcow2_boots_and_nothing_outlives_a_kill(user, linux):
    image = user.top / "golden.qcow2"
    user.host(need("qemu-img"), "convert", "-Oqcow2", linux, image)
    image.chmod(0o600)
    before = image.read_bytes()
    machine = Machine(user, image, "--memory", "200")
    machine.await_kernel()

    [start] = user.events("run.start")
    assert start["layers"]["boundary"] == "vm"
    assert start["policy"]["sandbox"]["filesystem"]["inputs"] == "none"
    assert start["layers"]["vm"] == {
        "accelerator": "tcg", "hardware_boundary": False, "memory_mb": 200,
        "cores": min(2, len(os.sched_getaffinity(0))),
        "disk": {"path": str(image), "format": "qcow2", "bytes": len(before),
                 "modified_s": int(image.stat().st_mtime)}}

    mounts = {row[4]: row[5].split(",")
              for row in map(str.split, (machine.qemu() / "mountinfo").read_text().splitlines())}
    assert "ro" in mounts["/.motte/vm/disk"] and "rw" in mounts["/.motte/vm/layer"]
    assert str(user.work) not in mounts

    processes = [Path(f"/proc/{pid}/cmdline") for pid in descendants(machine.motte.pid)]
    machine.motte.kill()

    def lives(process):
        try:
            return process.read_bytes()
        except OSError:
            return False

    wait_for(lambda: not any(map(lives, processes)))
    assert json.loads(user.motte("ps", "--json").stdout) == [] and image.read_bytes() == before
    assert not [path for path in user.state.rglob("*")
                if path.lstat().st_size > 1 << 20 and path.parent.name != "reserve"]


def test_no_command_runs_beside_it_and_it_ends_with_its_guest(user, disk):
    disk.write_bytes(sector(SWITCH_OFF))
    machine = Machine(user, disk)
    first = machine.qemu()
    for words in (["exec", "pc", "--", "echo", "ran"], ["cp", "pc:/etc/hostname", "copied"],
                  ["run", *VM, "--image", disk, "echo", "ran"], ["start", *VM, "--image", disk],
                  ["mcp", *VM, "--image", disk]):
        done = user.motte(*words, status=125)
        assert "`motte desktop" in done.stderr and not done.stdout
    assert not (user.work / "copied").exists()
    assert "cannot see the host's files" in user.motte("grant", "last", "--read", "/usr/share",
                                                       status=125).stderr

    # Nor is there a shell for a caller that takes it for a container.
    info = user.state / "boxes/pc/box.json"
    info.write_text(json.dumps({**json.loads(info.read_text()), "boundary": "container"}))
    assert user.exec("echo ran", name="pc", status=126).stdout == ""

    user.motte("reset", "pc")
    wait_for(lambda: machine.do("screenshot", "-o", "/dev/null", status=None).returncode == 0)
    assert machine.qemu() != first and not first.exists()

    # The firmware drops what is typed before it boots.
    wait_for(lambda: machine.do("key", "a", status=None) and machine.motte.poll() is not None,
             BOOT_S)
    assert machine.motte.returncode == 0, machine.motte.stderr.read()


def test_it_never_emulates_unasked(user, disk):
    rows = json.loads(user.motte("doctor", "vm", "--json", status=None).stdout)
    [row] = [row for row in rows if row["id"] == "vm"]
    flags = ["--boundary", "vm", "--image", disk]
    [box] = json.loads(user.motte("explain", *flags, "--json").stdout)["boxes"]
    if row["status"] == "ok":
        assert not box["refusals"] and "under KVM" in box["axes"][0]["text"]
    else:
        assert "only with --emulate" in row["detail"] and "--emulate" in box["refusals"][0]["text"]
        assert "--emulate" in user.motte("desktop", *flags, status=125).stderr


def test_explain_and_selftest_claim_no_more_than_there_is(user, disk):
    flags = [*VM, "--image", disk, "--allow", BOOKS, "--json"]
    profile = json.loads(user.motte("explain", *flags, "--threat=multi-tenant", status=1).stdout)
    [box] = profile["boxes"]
    axes = {axis["id"]: axis["text"] for axis in box["axes"]}
    assert not box["refusals"] and "no hardware isolation" in axes["enforcement"]
    assert "workspace" not in axes["authority"] and "pending" not in axes["persistence"]
    changes = profile["threat"]["changes"]
    assert "leave out --emulate" in changes[0]["needs"]
    assert {edit["key"] for change in changes for edit in change["edits"]} == {
        f"limits.{key}" for key in ("wall_clock_s", "disk_mb", "upload_mb", "cpu", "memory_mb")}
    assert "cannot probe it" in user.motte("selftest", *VM, status=1).stdout


def test_a_file_that_cannot_boot_is_named_for_what_it_is(user, disk):
    def qcow2(*options):
        user.host(need("qemu-img"), "create", "-fqcow2", *options, made := user.top / "made", "1M")
        return made.read_bytes()

    with tarfile.open(user.top / "root.tar", "w") as archive:
        archive.add(disk, "disk")
    cases = {
        "backing file": qcow2("-b", disk, "-Fraw"),
        "in another file": qcow2("-o", f"data_file={user.top}/data"),
        "encrypted": (whole := qcow2())[:35] + b"\2" + whole[36:],
        "a tar archive": (user.top / "root.tar").read_bytes(),
        "an ISO": bytes(0x8000) + b"\1CD001",
        "a VMDK": b"KDMV",
        "gzip": b"\x1f\x8b\x08",
        "only with UEFI": sector(b"")[:512] + b"EFI PART",
        "with a boot sector": b"",
        "QEMU said": whole[:20] + b"\xff" * 4 + whole[24:],
    }
    paths = {reason: user.write(user.top / f"bad{number}", content)
             for number, (reason, content) in enumerate(cases.items())}
    os.mkfifo(user.top / "pipe")
    paths.update({"a folder": user.work, "special file": user.top / "pipe",
                  "No such file": user.top / "gone"})
    for reason, path in paths.items():
        assert reason in user.motte("desktop", *VM, "--image", path, status=125).stderr
    assert "--image" in user.motte("desktop", *VM, status=125).stderr
    Machine(user, user.write(user.top / "whole", whole)).end()


def test_a_policy_that_needs_more_than_it_gives_is_refused(user, disk):
    def check(boundary, status, **sandbox):
        files = {"image": str(disk), **sandbox.pop("filesystem", {})}
        _, path = user.policy(boundary=boundary, filesystem=files, **sandbox)
        return user.motte("check", path, status=status).stderr

    def allowing(rule, **more):
        return {"network": {"allow": [rule], **more}}

    secret = {"from": "env:TOKEN", "hosts": [BOOKS]}
    refused = [
        *((f"filesystem.{key}", {"filesystem": {key: value}}) for key, value in {
            "inputs": "live", "read": ["/opt"], "write": ["/opt"], "writable": ["/opt"],
            "home": "kept", "execute": ["sh"], "installed": ["sh"]}.items()),
        ("filesystem.inputs", {"filesystem": {"inputs": "direct"}}),
        ("`tools`", {"tools": {"env": {}}}),
        ("`env`", {"env": {"set": {"A": "1"}}}),
        ("`data`", {"data": {"books": {"from": "env:URL", "views": ["sales"]}}}),
        ("network.publish", {"network": {"publish": [3000]}}),
        ("max_processes", {"limits": {"max_processes": 64}}),
        ("`disk_mb` of at least", {"limits": {"disk_mb": 1}}),
        ("does not trust", {**allowing(BOOKS), "credentials": {"secrets": {"token": secret}}}),
        ("does not trust", allowing({"host": BOOKS, "methods": ["GET"]})),
        ("does not trust", allowing({"host": BOOKS, "confirm": ["POST"]})),
        ("does not trust", allowing(BOOKS, deny=[{"host": BOOKS, "paths": ["/admin"]}])),
        ("refers to the guest itself", allowing("localhost:8080")),
        ("no IPv6", allowing("[2a0f:1122:33::1]:443")),
    ]
    for reason, sandbox in refused:
        assert reason in check("vm", 125, **sandbox)
        check("container", 0, **sandbox)
    check("vm", 0, **allowing({"host": BOOKS, "port": 80, "confirm": ["POST"]}))
    assert "cannot run commands" in check("container", 125,
                                          tools={"env": {"sandbox": {"boundary": "vm"}}})
    assert "filesystem.read" in user.motte("desktop", *VM, "--image", disk, "--read", "/opt",
                                           status=125).stderr
