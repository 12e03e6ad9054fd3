"""`nested: true`: sandboxes inside a box, and the promises that hold in their namespaces."""
import errno
import json
import socket
import subprocess

import pytest

from browsers import Browser
from conftest import IS_ROOT, SOAK, need
from test_limits import FORK, limits_hit
from test_root import image
from test_scratch import boundary_flags
from test_tools import API, FORUM, web

NEST = "unshare --map-root-user --mount"
BWRAP = "bwrap --unshare-all --hostname inner --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp"


def nested(user, **sandbox):
    return user.policy(nested=True, **sandbox)


def as_nested_root(user, script, *flags, **options):
    return user.motte("run", *flags, "--", *NEST.split(), "sh", "-c", script, **options)


@pytest.mark.parametrize("boundary", ["container"] + ["microvm"] * SOAK)
def test_bubblewrap(user, boundary):
    need("bwrap")
    behind = boundary_flags(user, boundary)
    # Where the user owns a cgroup that the box is in, it gets no cgroup namespace.
    script = f"""b='{BWRAP}'; test $(cat /proc/sys/user/max_cgroup_namespaces) != 0 ||
        b=$(echo $b | sed 's/--unshare-all/--unshare-pid --unshare-net --unshare-uts/')
        $b sh -c 'hostname; echo $$'"""
    done = user.sh(script, *behind, *nested(user))
    assert done.stdout == "inner\n2\n" and "nested" not in done.stderr
    assert "that needs `nested: true`" in user.sh(script, *behind, status=1).stderr


def test_chromiums_own_sandbox(user):
    chromium = f"{need('chromium')} --headless --disable-gpu --dump-dom 'data:text/html,<p>hello'"
    done = user.sh(chromium, status=None)
    assert done.returncode and "sandbox" in done.stderr and "`nested: true`" in done.stderr

    browser = Browser(user, "--site", f"https://{API}", *nested(user))
    assert browser.actions()[0]["chromium_sandbox"] is True
    renderers = user.exec("""for p in $(pgrep -f -- '--type=[r]enderer'); do
        grep -c '^NSpid:\t[0-9]*\t' /proc/$p/status; done; true""", name="web").stdout.split()
    assert "1" in renderers, "no renderer has a pid namespace of its own"
    browser.end()
    assert not any("--no-sandbox" in event["argv"] for event in user.events("exec", "web"))


def test_hidden_stays_hidden_and_read_only_stays_so(user):
    data = user.write("../data/open", "public\n").parent
    user.write(data / "key", "private\n")
    user.write(data / "keys/one", "private\n")
    user.write(data / "locked/key", "private\n").parent.chmod(0)
    script = f"""exec 2>/dev/null; mkdir /tmp/m /tmp/e /tmp/o
        mount -t tmpfs t /tmp/e && umount /tmp/e && echo mounts
        for d in {data}/key {data}/keys {data} {user.state}; do
            umount $d; umount -l $d; mount --move $d /tmp/m; done
        mount --bind {data} /tmp/m; mount -t overlay -o lowerdir={data}:/tmp/e o /tmp/o
        for d in {data} /tmp/m /tmp/o /usr /; do
            mount -o remount,bind,rw $d; touch $d/new && echo wrote $d; done
        cat {data}/open; grep -rh private {data} /tmp/m /tmp/o; ls {user.state}/runs; true"""
    shown = {"read": [str(data), str(user.state.parent)]}
    hiding = nested(user, filesystem={**shown, "hide": ["~/data/**/key", "~/data/keys"]})
    assert as_nested_root(user, script, *hiding).stdout == "mounts\npublic\n"
    assert "private" in as_nested_root(user, script, *nested(user, filesystem=shown)).stdout
    assert not (data / "new").exists()


def test_a_host_socket_in_a_granted_folder_is_covered(user):
    folder = user.write("../data/file").parent
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(folder / "s"))
        server.listen()
        (folder / "s").chmod(0o777)
        script = (f"umount {folder}/s; python3 -c 'import socket; "
                  f"socket.socket(socket.AF_UNIX).connect(\"{folder}/s\")'")
        as_nested_root(user, script, *nested(user), "--read", folder, status=1)
        if not IS_ROOT:
            as_nested_root(user, script, *nested(user), "--write", folder / "s")
        else:
            user.host("python3", "-c", f"import socket; socket.socket(1).connect('{folder}/s')")


def test_the_files_of_its_streams_stay_as_they_were_given(user):
    given, log = user.write("../given", "input\n", 0o666), user.write("../log", "earlier\n", 0o666)
    with open(given) as stdin, open(log, "a") as stdout:
        as_nested_root(user, "cat; echo x >/proc/self/fd/0; timeout .1 cat /proc/self/fd/1 >&2; :",
                       *nested(user), stdin=stdin, stdout=stdout, stderr=subprocess.STDOUT)
    assert given.read_text() == "input\n" and log.read_text().count("earlier") == 1
    assert "input" in log.read_text()


def test_the_gateway_is_still_the_only_way_out(user, internet):
    site = internet.web(API, FORUM)
    script = f"""for to in {API} {FORUM}; do curl -fso /dev/null https://$to; echo $?; done
        ip link add inner type veth 2>/dev/null; echo $?
        unshare --net sh -c 'ip link set lo up && curl -fso /dev/null https://{API}; echo $?'"""
    done = as_nested_root(user, script, *nested(user, **web(internet, API)))
    assert [status == "0" for status in done.stdout.split()] == [True, False, False, False]
    assert (len(site.requests), site.connections) == (1, 1)


def test_limits_hold(user):
    fill = "mount -t tmpfs t /tmp && head -c 100M /dev/zero >/tmp/f && sleep "
    as_nested_root(user, fill + "30", *nested(user, limits={"memory_mb": 50}), status=None)
    assert limits_hit(user) == ["memory"]
    as_nested_root(user, fill + ".1", *nested(user, limits={"memory_mb": 150}))
    user.write("fork.py", FORK)
    done = as_nested_root(user, "ulimit -p unlimited; exec unshare --user python3 fork.py",
                          *nested(user, limits={"max_processes": 20}), status=1)
    assert done.stdout == "19\n"


CGROUPS = r"""unshare --cgroup true || exit 0
mkdir /tmp/c; cut -d: -f2 /proc/self/cgroup | while read of; do
    type="cgroup${of:+ -o }${of:-2}"
    unshare --cgroup --mount sh -c "mount -t $type c /tmp/c && cd /tmp/c && echo mounted &&
        for f in pids.max memory.max memory.limit_in_bytes; do
            test -w \$f && cat \$f >/tmp/now && cat /tmp/now >\$f && echo changed \$f; done; :"
done"""


def test_its_cgroups_cannot_be_changed(user):
    """It writes back what each limit is already."""
    done = as_nested_root(user, CGROUPS, *nested(user, limits={"memory_mb": 99}))
    assert "changed" not in done.stdout
    assert "mounted" in done.stdout or "No space left" in done.stderr


def test_programs_are_recorded_wherever_they_are_mounted(user):
    need("bwrap")
    user.sh("bwrap --tmpfs / --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 "
            "--ro-bind /usr/bin/true /only/inside /only/inside word", *nested(user))
    assert ["/only/inside", "word"] in [event["argv"] for event in user.events("exec")]
    layers = user.events("run.start")[0]["layers"]
    assert (layers["nested"], layers["landlock"]) == (True, 0)


CALLS = """import ctypes, fcntl, os, pty, termios, time
libc = ctypes.CDLL(None, use_errno=True)
def attach(pid):
    return ctypes.get_errno() if libc.ptrace(0x4206, pid, 0, 0) else 0  # PTRACE_SEIZE
child = os.fork() or time.sleep(30)
print(attach(1), attach(child), os.access("/proc/1/root", os.F_OK))
os.kill(child, 9)
for call in termios.TIOCSTI, termios.FIONREAD:
    try:
        fcntl.ioctl(os.pipe()[0], call, b"1234"); print(0)
    except OSError as error:
        print(error.errno)
"""


def test_init_cannot_be_traced_and_nothing_can_be_typed(user):
    """A pipe would answer TIOCSTI with ENOTTY, so EPERM is the filter's."""
    user.write("calls.py", CALLS)
    assert as_nested_root(user, "python3 calls.py", *nested(user)).stdout.split() == [
        str(errno.EPERM), "0", "False", str(errno.EPERM), "0"]


@pytest.mark.parametrize("boundary", ["container"] + ["microvm"] * SOAK)
def test_it_works_together_with_root(user, boundary):
    flags = ["--root", *image(user), *boundary_flags(user, boundary)]
    script = "sudo id -u; busybox unshare -rm busybox mount -t tmpfs t /srv; echo $?"
    assert user.sh(script, *flags, *nested(user)).stdout == "0\n0\n"
    assert user.sh(script, *flags).stdout == "0\n1\n"


@pytest.mark.parametrize("sandbox", [
    {"filesystem": {"execute": ["true"]}}, {"boundary": "gvisor"}, {"boundary": "process"},
    {"boundary": "wasm"}, {"tools": {"true": {"sandbox": {"nested": True}}}}])
def test_what_is_refused_with_it(user, sandbox):
    assert "`nested" in user.sh("true", *nested(user, **sandbox), status=125).stderr


def test_mounts_beneath_a_folder_that_it_writes_are_refused(user):
    out = user.write("../out/sub/file").parents[1]
    for more in {"hide": ["~/out/sub"]}, {"read": ["~/out/sub/file"]}:
        filesystem = {"write": ["~/out"], **more}
        user.sh("true", *user.policy(filesystem=filesystem))
        assert "`nested: true`" in user.sh("true", *nested(user, filesystem=filesystem),
                                           status=125).stderr
    done = as_nested_root(user, f"touch {out}/new", *nested(user), "--write", out, status=None)
    assert (out / "new").exists() != IS_ROOT and ("ordinary user" in done.stderr) == IS_ROOT


def test_explain_says_what_it_exposes(user):
    def said(*flags):
        return json.dumps(json.loads(user.motte("explain", "--json", *flags).stdout))

    for words in "namespaces, mounts and netfilter", "no Landlock file rules", "/proc/cmdline":
        assert words in said(*nested(user)) and words not in said()


@pytest.mark.ordinary
def test_selftest_holds_with_it(user):
    user.motte("selftest", "--nested", "--boundary", "container")
