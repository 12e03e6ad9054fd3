"""Scratch space: on disk, private to its box, and gone with it."""
import os
import signal

import pytest

import microvm
from conftest import SOAK, need, wait_for
from test_build import base  # noqa: F401
from test_full_disk import SmallDisk
from test_limits import children, limits_hit

# It uses what programs expect of /tmp: a socket, a FIFO, a lock, a nameless file and a
# program. Perl starts quickly in an emulated guest, but has no mmap, so MAP is apart.
USE = r"""use Socket; use POSIX; use Fcntl ':flock';
for my $dir (@ARGV) {
    chdir $dir or die;
    socket(S, PF_UNIX, SOCK_STREAM, 0); socket(C, PF_UNIX, SOCK_STREAM, 0);
    bind(S, pack_sockaddr_un("s")) and listen(S, 1) and connect(C, pack_sockaddr_un("s")) or die;
    mkfifo("p", 0600) and open(P, "+<", "p") and syswrite(P, "x") and sysread(P, $_, 1) or die;
    open(A, ">", "l") and open(B, "<", "l") and flock(A, LOCK_EX) or die;
    flock(B, LOCK_SH | LOCK_NB) and die;
    unlink("l") and truncate(A, 9) and (stat A)[7] == 9 or die;
    system("cp /bin/true t && ./t") and die;
}"""
MAP = """import mmap, os
with open("/tmp/m", "w+b") as file:
    file.truncate(1)
    shared = mmap.mmap(file.fileno(), 1)
    os.waitpid(os.fork() or os._exit(shared.write(b"x")), 0)
    assert shared[:] == file.read() == b"x"
"""
LITTER = ("mkdir -p /tmp/a/b ~/.c; echo left-behind | tee /tmp/a/b/f /var/tmp/f ~/.c/f >/dev/null;"
          "chmod 0 /tmp/a/b /tmp/a ~/.c; cd /tmp; perl -e 'mkdir d and chdir d for 1..3000';"
          "chmod 0 /tmp/d /var/tmp; ")


def scratch_folders(user):
    return list(user.state.glob("runs/*/scratch*"))


def boundary_flags(user, boundary):
    if boundary == "gvisor":
        need("runsc")
    return microvm.make_ready(user) if boundary == "microvm" else ["--boundary", boundary]


@pytest.mark.parametrize("boundary", [
    "container", "gvisor", pytest.param("microvm", marks=[] if SOAK else pytest.mark.ordinary)])
def test_it_holds_more_than_the_memory_limit(user, boundary):
    user.write("use.pl", USE)
    flags = [*boundary_flags(user, boundary), "--inputs", "read_only", "--memory", "40",
             *user.policy(filesystem={"writable": ["/data"]})]
    size = 160 if boundary == "gvisor" else 48  # gVisor's own 64 MiB come on top
    fill = f"dd if=/dev/zero bs=1M count={size} status=none of="
    is_thorough = SOAK or boundary == "container"
    places = "~ /tmp /var/tmp /data" if is_thorough else "/tmp"
    user.sh(f"perl use.pl {places} && for d in {places}; do {fill}$d/f || exit; done; sleep .1",
            *flags)
    assert limits_hit(user) == [] and not scratch_folders(user)
    assert user.events("run.start")[0]["layers"]["scratch"] == "disk"
    if is_thorough:
        user.python(MAP, *flags)
        user.sh(f"{fill}$XDG_RUNTIME_DIR/f && sleep 30", *flags, status=None)
        assert "memory" in limits_hit(user)


def test_a_writable_root_is_on_disk_too(user):
    fill = "for f in /f /usr/local/lib/f; do head -c 48M /dev/zero >$f || exit; done; sleep $0"

    def run(linger, status, **limits):
        flags = user.policy(filesystem={"rootfs": "scratch"}, limits=limits)
        user.motte("run", *flags, "sh", "-c", fill, linger, status=status)
        return limits_hit(user)

    assert run(0.1, 0, memory_mb=40) == []
    assert run(30, 137, disk_mb=70) == ["disk"] and not scratch_folders(user)


def test_so_is_what_a_box_or_a_build_writes_to_an_image(user, base):  # noqa: F811
    fill = "for f in a b; do busybox head -c 30000000 /dev/zero >/$f || exit; done; busybox sleep "
    flags, limited = ["--root", "--image", "base"], user.policy(limits={"disk_mb": 40})
    user.sh(fill + "0.1", *flags, "--memory", "40")
    assert limits_hit(user) == [] and not scratch_folders(user)
    user.sh(fill + "30", *flags, *limited, status=137)

    def build(linger, policy, status):
        user.write("Dockerfile", f"FROM base\nRUN {fill}{linger}\n")
        return user.motte("image", "build", "-t", "full", *policy, ".", status=status)

    assert "disk limit" in build(30, limited, 125).stderr
    build(0, user.policy(limits={"disk_mb": 99}), 0)


def test_deleted_files_count_toward_the_disk_limit(user):
    hog = "cd /tmp; exec 3>a 4>b; rm a b; head -c 7M /dev/zero | tee /dev/fd/3 >&4; sleep "
    user.sh(hog + "30", *user.policy(limits={"disk_mb": 10}), status=137)
    assert limits_hit(user) == ["disk"]
    user.sh(hog + ".1", *user.policy(limits={"disk_mb": 20}))


def test_no_other_box_or_user_sees_it(user):
    box = user.start("echo private >/tmp/note; echo; cat")
    [note] = user.state.glob("runs/*/scratch/*/note")
    assert note.read_text() == "private\n"
    assert [folder.stat().st_mode & 0o077 for folder in note.parents[1:3]] == [0, 0]
    user.sh(f"test ! -e /tmp/note && test ! -e {note} && test -d {user.state.parent}",
            "--read", user.home)
    box.communicate()
    assert not scratch_folders(user)


@pytest.mark.parametrize("victims", [
    [], ["motte"], ["motte-watchdog"], ["motte-watchdog", "motte"],
], ids=["nothing", "motte", "watchdog", "both"])
def test_it_is_removed_whatever_is_killed(user, victims):
    box = user.start(LITTER + "echo; cat")
    assert scratch_folders(user)
    pids = [{"motte": box.pid, **children(box.pid)}[victim] for victim in victims]
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in pids:
            os.kill(pid, number)
    box.communicate()
    if len(victims) == 2:  # as after a crash of the machine
        assert scratch_folders(user)
        user.motte("gc")
    if victims == ["motte"]:
        wait_for(lambda: not scratch_folders(user))
    assert not scratch_folders(user)
    assert not user.host("grep", "-rlsx", "left-behind", user.state, status=None).stdout


def test_each_call_of_a_tool_has_its_own(user):
    user.write("../bin/note", "#!/bin/sh\nls /tmp | grep -c mine; touch /tmp/mine\n", 0o755)
    box = user.start("touch /tmp/mine; echo; note; note; cat", *user.policy(tools={"note": {}}),
                     env={"PATH": f"{user.home}/bin:/usr/bin:/bin"})
    assert [box.stdout.readline() for _ in range(2)] == ["0\n", "0\n"]
    wait_for(lambda: [folder.name for folder in scratch_folders(user)] == ["scratch"])
    box.communicate()


def test_it_stays_in_memory_if_the_state_folder_cannot_hold_it(user):
    SmallDisk(user, "size=16m,noexec")
    user.sh("cp /bin/true /tmp && /tmp/true && head -c 20M /dev/zero >~/.big")
    assert user.events("run.start")[0]["layers"]["scratch"] == "memory"


@pytest.mark.root
def test_it_cannot_fill_the_disk(user):
    file = user.top / "ext4"
    user.host("/sbin/mke2fs", "-qt", "ext4", file, "64M")
    SmallDisk(user, "loop", f"-t ext4 {file}")
    fill = "head -c {}M /dev/zero >/tmp/big; sleep {}"
    done = user.sh(fill.format(100, 30), "--inputs", "none", status=137)
    assert "it kept writing when the disk" in done.stderr
    user.sh(fill.format(30, 0.3), "--inputs", "none")
