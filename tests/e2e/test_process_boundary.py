"""`boundary: process`: Landlock and seccomp, with no namespace."""
import json
import os
import signal
import socket
import subprocess

import pytest

from conftest import MOTTE, need
from remote import attempts, denials, echo
from test_approvals import waiting
from test_terminal import terminal  # noqa: F401

PROCESS = ["--boundary", "process"]
API, OTHER = "api.example.com", "other.example.com"
TOKEN = "made-up-token-31d8e6a07c5b"

TRIES = """
import fcntl, os, resource, signal, socket, sys
for line in sys.argv[1:]:
    try:
        exec(line)
        print("done")
    except OSError:
        print("refused")
"""


def tries(user, lines, *flags, boxed=True):
    """The lines of Python that went through."""
    argv = [need("python3"), "-c", TRIES, *lines]
    done = user.motte("run", *PROCESS, *flags, "--", *argv) if boxed else user.host(*argv)
    return [line for line, word in zip(lines, done.stdout.split(), strict=True) if word == "done"]


@pytest.mark.ordinary
def test_it_runs_where_user_namespaces_are_refused_and_is_never_fallen_back_to(user):
    def without_namespaces(*argv, **options):
        return user.host(need("unshare"), "--map-current-user", "--keep-caps", "sh", "-c",
                         'echo 0 >/proc/sys/user/max_user_namespaces; exec setpriv --inh-caps -all '
                         '--ambient-caps -all "$@"', "sh", *argv, **options)

    without_namespaces("unshare", "-U", "true", status=1)
    done = without_namespaces(MOTTE, "run", "sh", "-c", "echo ran", status=125)
    assert not done.stdout and "sysctl" in done.stderr and "--boundary process" in done.stderr
    assert without_namespaces(MOTTE, "run", *PROCESS, "sh", "-c", "echo ran >f; cat f").stdout
    layers = user.events("run.start")[0]["layers"]
    assert (layers["boundary"], layers["namespaces"]) == ("process", [])


def test_host_files_are_unreadable_until_granted(user):
    key = user.write(user.home / "data/key", "made-up")
    user.write(user.home / "data/open", "open")
    lines = [f"open('{key}')", f"open('{key.parent}/open')", f"os.listdir('{user.home}')",
             f"open('{key}', 'a')", "open('/tmp/motte-test', 'w')",
             f"open('/proc/{os.getpid()}/cmdline')",
             "open('/proc/self/net/tcp')",
             f"open('{user.state}/runs/%s/events.jsonl' % os.environ['MOTTE_RUN'])"]
    assert tries(user, lines) == []
    assert tries(user, lines, "--read", user.home, "--inputs", "none") == lines[:3]
    assert tries(user, lines, "--read", key.parent, "--hide", key) == lines[1:2]
    assert tries(user, lines, "--write", key.parent) == [*lines[:2], lines[3]]
    assert tries(user, [f"os.stat('{key}')"]), "the manual says that it cannot hide this"


@pytest.mark.root
def test_roots_box_has_no_capability_and_no_private_file_of_a_public_grant(user):
    lines = ["open('/etc/shadow')", "open('/etc/debian_version'); open('/etc/fstab')",
             "open('f', 'w'); os.chown('f', 1, 1)", "open('f', 'w'); os.chmod('f', 0o4755)"]
    assert tries(user, lines, boxed=False) == lines
    (user.work / "f").unlink()
    assert tries(user, lines, "--read", "/etc") == lines[1:2]


ATTRIBUTES = ["os.chmod(F, 0o600)", "os.utime(F, (1, 2))", "os.chown(F, -1, os.getgid())",
              "os.truncate(F, 1)", "os.fchmod(os.open(F, 0), 0o640)", "os.utime(os.open(F, 0))",
              "os.symlink(F, 'link'); os.chmod('link', 0o604)",
              "os.chmod('/proc/self/fd/%d' % os.open(F, os.O_PATH), 0o644)",
              "os.utime(os.path.basename(F), (3, 4), "
              "dir_fd=os.open(os.path.dirname(F), os.O_PATH))"]


def test_modes_owners_and_times_change_only_where_the_box_may_write(user):
    file = user.write(user.home / "data/file", "whole", 0o666)
    lines = [f"F = '{file}'; {line}" for line in ATTRIBUTES]
    never = [f"os.setxattr('{file}', 'user.a', b'b')", f"os.open('{file}', os.O_TRUNC)",
             f"fcntl.ioctl(os.open('{file}', 0), 0x40086602, bytes([0x40, 0, 8] + [0] * 5))"]
    before = file.stat()
    assert tries(user, lines + never, "--read", file.parent) == []
    assert (file.stat().st_ctime_ns, file.read_text()) == (before.st_ctime_ns, "whole")
    assert tries(user, lines, "--write", file.parent) == lines
    assert (file.stat().st_mode & 0o777, file.stat().st_mtime, file.read_text()) == (0o644, 4, "w")
    assert tries(user, never[:2], boxed=False) == never[:2]


def test_host_processes_are_out_of_reach(user):
    def on(pid):
        return [f"os.kill({pid}, signal.SIGCONT)", f"os.killpg({pid}, signal.SIGCONT)",
                f"os.pidfd_open({pid})", f"os.setpriority(os.PRIO_PROCESS, {pid}, 19)",
                f"resource.prlimit({pid}, resource.RLIMIT_CORE, (0, 0))",
                f"os.sched_setaffinity({pid}, os.sched_getaffinity(0))",
                f"fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {pid})"]

    user.started.append(subprocess.Popen(["sleep", "100"], **user.options()))
    outside, inside = on(user.started[0].pid), on("child")
    start = "import subprocess; child = subprocess.Popen(['sleep', '9'], process_group=0).pid"
    others = ["os.kill(os.getppid(), 0)", "os.kill(-1, 0)", "os.setpgid(0, os.getppid())"]
    assert tries(user, [start, *outside, *inside, *others]) == [start, *inside]
    by_folder = f"signal.pidfd_send_signal(os.open('/proc/{user.started[0].pid}', 0), 0)"
    reading = [f"open('/proc/{user.started[0].pid}/{name}')" for name in ("cmdline", "environ")]
    assert tries(user, [*reading, by_folder], "--read", "/proc") == reading[:1]
    assert tries(user, [*outside, *reading, by_folder], boxed=False) == [*outside, *reading,
                                                                         by_folder]


def test_host_sockets_are_out_of_reach(user, internet):
    path, abstract = str(user.top / "shared/socket"), f"\0{user.top.name}"
    os.mkdir(user.top / "shared")
    servers = [socket.create_server(name, family=socket.AF_UNIX) for name in (path, abstract)]
    local, anywhere = (internet.tcp(echo, 0, address).port for address in ("127.0.0.1", "0.0.0.0"))
    talk = "s = socket.create_connection(('%s', %d)); s.send(b'x'); s.recv(1) or os.close(-1)"
    lines = [f"socket.socket(socket.AF_UNIX).connect({path!r})", talk % ("127.0.0.1", local),
             f"socket.socket(socket.AF_UNIX).connect({abstract!r})", talk % ("127.0.0.1", anywhere),
             talk % (internet.PUBLIC, anywhere), "socket.socket(type=socket.SOCK_DGRAM)",
             "socket.socketpair(type=socket.SOCK_DGRAM)",
             f"socket.socket(socket.AF_INET6).connect(('::ffff:127.0.0.1', {anywhere}))",
             f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', {local}))",
             f"socket.socket().bind(('{internet.OWN}', 0))"]
    assert tries(user, lines, boxed=False) == lines
    assert tries(user, lines, "--write", user.top / "shared") == []
    assert denials(user) == [(internet.PUBLIC, anywhere, "unlisted")]
    assert tries(user, lines, "--write", path, "--allow", f"localhost:{local}",
                 "--allow", f"{internet.PUBLIC}:{anywhere}") == [*lines[:2], lines[4]]
    for server in servers:
        server.close()


SERVE = """
import asyncio, os, socket, tempfile
for family, name in [(socket.AF_INET, ("0.0.0.0", 0)), (socket.AF_INET6, ("::", 0)),
                     (socket.AF_UNIX, "relative"),
                     (socket.AF_UNIX, tempfile.gettempdir() + "/s"), (socket.AF_UNIX, "\\0own")]:
    server, client = socket.socket(family), socket.socket(family)
    server.bind(name)
    server.listen()
    client.connect((name[0], server.getsockname()[1]) if family != socket.AF_UNIX else name)
    server.accept()[0].send(b"served ")
    print(client.recv(9).decode(), end="")
unbound = socket.socket()
unbound.listen()
print(unbound.getsockname()[1], asyncio.run(asyncio.sleep(0, "async")))
"""


def test_the_box_makes_ptys_and_opens_none_of_the_users(user):
    master, slave = os.openpty()
    lines = ["a, b = os.openpty(); os.write(a, b'x\\n'); assert os.read(b, 9) == b'x\\n'",
             f"os.open({os.ttyname(slave)!r}, os.O_RDWR)"]
    assert tries(user, lines) == lines[:1]
    assert tries(user, lines, boxed=False) == lines
    os.close(master)
    os.close(slave)


def test_the_box_reaches_its_own_servers(user):
    flags = {"env": {"MOTTE_STATE_DIR": str(user.top / "s")}}  # a socket's path must be short
    assert user.python(SERVE, *PROCESS, **flags).stdout == "served " * 5 + "0 async\n"


def test_egress_goes_through_the_gateway(user, internet):
    secure, plain = internet.web(API, OTHER), internet.web(API, OTHER, port=80, tls=False)
    flags = user.policy(network={"ca": [str(internet.ca)]})
    done = user.sh(f"""curl -s -H "Authorization: Bearer $TOKEN" https://{API}/a
        python3 -c 'import urllib.request as u; print(u.urlopen("https://{API}/b").status)'
        curl -s -o /dev/null -o /dev/null -w '%{{http_code}}\\n' http://{API}/c?d http://{OTHER}/
        curl -s https://{OTHER}/ | head -c 6; curl -s --noproxy '*' https://{API}/ || echo " no DNS"
        env | grep -c {TOKEN[:12]}""", *PROCESS, *flags, "--secret", f"TOKEN@{API}",
                   env={"TOKEN": TOKEN}, status=1)
    assert done.stdout == "ok\n200\n200\n403\nmotte: no DNS\n0\n"
    assert [(seen.path, seen.headers["Authorization"]) for seen in secure.requests] == [
        ("/a", f"Bearer {TOKEN}"), ("/b", None)]
    assert [seen.path for seen in plain.requests] == ["/c?d"] and OTHER not in internet.lookups
    assert {host for host, *_ in denials(user)} == {OTHER}


def test_approvals_and_grants(user, internet):
    internet.web(API, OTHER, port=80, tls=False)
    motte = user.start(f"echo; curl -s http://{API}/; read a; curl -s http://{OTHER}/", *PROCESS,
                       *user.policy(network={"egress": "ask"}))
    user.motte("approve", waiting(user)[0]["id"])
    user.motte("grant", "last", "--allow", OTHER)
    assert "cannot be changed" in user.motte("grant", "last", "--read", user.top, status=125).stderr
    assert motte.communicate("\n")[0] == "ok\nok\n" and len(attempts(user, "http")) == 2


def test_copy_in_is_a_real_copy_that_is_reviewed(user):
    for name in ("kept", "changed", "gone/file", "moved/file", ".env"):
        user.write(name, name)
    user.write(user.home / ".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
    user.host("git", "init", "-q")
    done = user.sh("""set -e; ls -A | xargs; echo more >>changed; rm -r gone; touch $TMPDIR/a ~/b
        python3 -c 'import os; os.rename("moved", "there")'; git add .; git commit -qm first
        git log --format=%an""", *PROCESS, "--hide", ".env")
    assert done.stdout == ".git changed gone kept moved\nAda\n"
    assert (user.work / "changed").read_text() == "changed"
    assert user.sh("cat changed; touch later", *PROCESS, "--from", "last").stdout == "changedmore\n"
    user.motte("apply", "last")
    assert sorted(os.listdir(user.work)) == [".env", ".git", "changed", "kept", "later", "there"]
    assert user.host("git", "log", "--format=%s").stdout == "first\n"
    assert not list(user.state.glob("runs/*/box")) and not list(user.state.glob("runs/*/upper"))


def test_a_change_that_keeps_sizes_and_times_is_still_found(user):
    for name in ("a/x", "b/x", "c/x", "d/x", *(f"z/{number}" for number in range(300))):
        os.utime(user.write(name, name[0]), (1, 1))
    user.sh("mv a t; mv b a; mv t b; printf e >c/x; touch -r d/x c/x", *PROCESS)
    user.motte("apply", "last")
    assert [(user.work / name / "x").read_text() for name in "abcd"] == list("baed")


@pytest.mark.parametrize("inputs, seen",
                         [("read_only", "text"), ("direct", "textmore"), ("none", "")])
def test_other_inputs(user, inputs, seen):
    user.write("file", "text")
    done = user.sh("printf more >>file 2>&-; cat file; true", *PROCESS, "--inputs", inputs)
    assert done.stdout.removeprefix("more") == seen
    assert (user.work / "file").read_text() == (seen or "text")


@pytest.mark.parametrize("sandbox, named", [
    ({"tools": {"true": {}}}, "tools"), ({"filesystem": {"rootfs": "scratch"}}, "rootfs"),
    ({"filesystem": {"etc": {"a/b": "c"}}}, "filesystem.etc"),
    ({"network": {"publish": [3000]}}, "publish"), ({"filesystem": {"read": ["sub"]}}, "sub"),
    ({"filesystem": {"inputs": "direct", "read": ["sub"]}}, "sub"),
])
def test_what_it_cannot_give_is_refused(user, sandbox, named):
    user.write("sub/file")
    done = user.sh("echo ran", *user.policy(**sandbox), *PROCESS, status=125)
    assert not done.stdout and "boundary process: it cannot" in done.stderr and named in done.stderr


FLEE = """
import os, sys, time
if os.fork():
    time.sleep(0.2), print(flush=True), sys.stdin.read(1), sys.exit()
while True:
    if os.fork():
        os._exit(0)
    try:
        os.setsid()
    except OSError:
        pass
    os.write(3, b".")
"""


@pytest.mark.parametrize("how", ["exit", "kill", "timeout"])
def test_nothing_outlives_the_run(user, how):
    user.write("flee.py", FLEE)
    os.mkfifo(user.top / "fifo")
    with open(os.open(user.top / "fifo", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as alive:
        motte = user.start(f"exec 3>{user.top}/fifo; touch made; setsid sleep 100 & "
                           "exec python3 flee.py", *PROCESS, "--write", user.top / "fifo",
                           "--timeout", "3" if how == "timeout" else "60")
        if how == "kill":
            motte.send_signal(signal.SIGKILL)
        elif how == "exit":
            motte.stdin.write("x")
            motte.stdin.flush()
        assert motte.wait() == {"exit": 0, "kill": -9, "timeout": 124}[how]
        assert "made" in user.motte("diff", "last").stdout
        assert alive.read(1 << 20) and alive.read(1) == b""  # the last writer has gone


@pytest.mark.parametrize("limits, script, name", [
    ({"memory_mb": 64}, "python3 -c 'import time; a = bytearray(200 << 20); time.sleep(9)'",
     "memory"),
    ({"max_processes": 8}, "for i in $(seq 20); do sleep 9 & done; wait", "processes"),
    ({"disk_mb": 4}, "for i in 1 2 3; do head -c 3M /dev/zero >$TMPDIR/$i; done; sleep 9", "disk"),
    ({"disk_mb": 4}, "mkdir d; chmod 300 d; for i in 1 2; do head -c 3M /dev/zero >d/$i; done; "
                     "sleep 9", "disk"),
])
def test_limits(user, limits, script, name):
    assert user.sh(script.replace("sleep 9", "sleep 0").replace("(9)", "(0)"), *PROCESS)
    assert user.sh(script, *PROCESS, *user.policy(limits=limits), status=None).returncode
    assert user.events("run.end")[0]["limit"] == name


def test_runtimes_and_the_record(user):
    user.write("a.c", "int main(void) { return 7; }")
    user.write("A.java",
               'class A { public static void main(String[] a) { System.out.print("java"); } }')
    server = ("const s = require('http').createServer((q, r) => r.end('node ')).listen(0,"
              "async () => "
              "{ process.stdout.write(await (await fetch(`http://localhost:${s.address().port}`))"
              ".text()); process.exit() })")
    user.write("a.js", server)
    done = user.sh(f"""{need("node")} a.js; {need("java")} -XX:TieredStopAtLevel=1 A.java
        tar c a.c | tar xp -C $TMPDIR; cp -a a.c b.c && cc b.c && ./a.out""", *PROCESS, status=7)
    assert done.stdout == "node java"
    assert ["cp", "-a", "a.c", "b.c"] in [event["argv"] for event in user.events("exec")]
    user.motte("run", *PROCESS, "no-such-program", status=127)
    assert json.loads(user.motte("runs", "--json").stdout)


def test_a_terminal_with_job_control(terminal):  # noqa: F811
    outside = terminal.ask("tty <&2")
    terminal.type("motte run --boundary process --env 'PS1=box> ' bash --norc")
    assert terminal.ask("tty <&2", "box") not in (outside, "")
    assert terminal.ask(f"echo x 2>&- >{outside} || echo refused", "box") == "refused"
    terminal.type("sh -c 'echo ready; exec sleep 100'")
    terminal.expect("^ready")
    terminal.press("C-z")
    assert "Stopped" in terminal.ask("jobs", "box")
    terminal.type("kill -9 %1; disown -a; exit")
    terminal.assert_restored()
