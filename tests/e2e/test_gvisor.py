"""boundary: gvisor. A box takes a while to start, so each test checks several things in one."""
import json
import os
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

from conftest import MOTTE, need, wait_for
from test_approvals import waiting
from test_limits import FORK, HOLD, limits_hit
from test_terminal import terminal  # noqa: F401
from test_tools import API, FORUM, TOKEN, calls, get, script, secret, web

GVISOR = ["--boundary", "gvisor"]
RUN = "motte run --boundary gvisor"
KERNEL = "dmesg 2>/dev/null | grep -c 'Starting gVisor'"


@pytest.fixture(autouse=True)
def runsc():
    need("runsc")


def execs(user):
    return [event for event in user.events("exec") if event["source"] == "guest"]


def descendants(pid):
    listed = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout
    return [one for child in map(int, listed.split()) for one in [child, *descendants(child)]]


def read_about(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:
        return ""


def test_another_kernel_runs_the_command_as_a_container_would(user):
    user.write("sub/tool", "#!/bin/sh\n", 0o755)
    look = (f"{KERNEL}; id; hostname; pwd; umask; env | grep -v MOTTE_RUN | sort; "
            "stat -c '%U %a' . tool /usr ~ /tmp; grep CapEff /proc/self/status; "
            "unshare --user true 2>&1; ./tool 'a b'")
    options = dict(cwd=user.work / "sub", umask=0o27)
    flags = ["--env", "GODEBUG=inittrace=1", "--env", "SAID=made-up-value"]
    plain = user.sh(look, *flags, **options).stdout
    walled = user.sh(look, *GVISOR, *flags, **options).stdout
    assert (plain[0], walled[0]) == ("0", "1") and plain[1:] == walled[1:]
    assert "not permitted" in walled and user.host("unshare", "--user", "true")

    layers = user.motte("log", "last", "--json", cwd=options["cwd"]).stdout.split("\n")[0]
    layers = json.loads(layers)["layers"]
    assert (layers["boundary"], layers["landlock"], layers["seccomp"]) == ("gvisor", 0, True)
    offered = user.host("sh", "-c", "runsc flags 2>&1").stdout
    assert layers["gvisor"]["platform"] == ("systrap" if "systrap" in offered else "ptrace")


def test_each_exec_is_recorded_as_the_guests_word(user):
    user.write("tool", "#!/bin/sh\n", 0o755)
    user.sh("/bin/echo $SAID; env ./tool 'a b'", *GVISOR, "--env", "SAID=made-up-value")
    seen = execs(user)
    assert [os.path.basename(event["argv"][0]) for event in seen] == ["sh", "echo", "env", "tool"]
    assert seen[3]["argv"] == ["./tool", "a b"] and seen[1]["path"].endswith("/bin/echo")
    assert "made-up-value" not in str(user.events())

    # A command in a container can send the same note, and is taken to be asking for something.
    user.python("""import socket
line = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); line.bind("")
line.sendto(b"\\1" + bytes(11) + b"/forged\\0forged\\0", b"\\0motte".ljust(108, b"\\0"))
assert line.recv(99)[:1] == b"n" """)
    assert not execs(user)


def test_streams_and_the_exit_status(user):
    data = os.urandom(1 << 20).hex()
    done = user.sh("cat; echo apart >/dev/stderr; exit 7", *GVISOR, input=data, status=7)
    assert (done.stdout, done.stderr) == (data, "apart\n")

    user.write("lines", "1\n2\n3\n")
    run = f"{MOTTE} run -q --boundary gvisor"
    done = user.host("bash", "-c", f"""
        {{ {run} sh -c 'read a; echo box $a; echo then >&2; echo last' 2>&1; cat; }} <lines
        {run} yes | head -1; echo ${{PIPESTATUS[0]}}""")
    assert done.stdout == "box 1\nthen\nlast\n2\n3\ny\n141\n"

    assert "no-such" in user.motte("run", *GVISOR, "no-such", status=127).stderr
    assert "Permission denied" in user.motte("run", *GVISOR, "./lines", status=126).stderr


def test_signals_reach_the_command_also_when_nobody_reads_it(user):
    box = user.start("trap 'echo got; exec yes' USR1; echo; while sleep .05; do :; done", *GVISOR)
    box.send_signal(signal.SIGUSR1)
    assert box.stdout.readline() == "got\n" and box.stdout.readline() == "y\n"
    time.sleep(1)  # until every buffer on the way is full
    box.terminate()
    box.wait(20)
    assert user.events("run.end")[0]["signal"] == signal.SIGTERM


def test_work_on_the_copy(user):
    user.write("old/deep/file", "text\n")
    user.write(".env", "hidden")
    user.write("job.py", """import multiprocessing, os
if __name__ == "__main__":
    os.rename("old", "new")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(sum(pool.map(abs, range(10))))
""")
    user.write(user.home / ".gitconfig", "[user]\nname = Made Up\nemail = made-up@example.com\n")
    user.host("sh", "-c", "git init -q && git add old job.py && git commit -qm first")
    done = user.sh(f"""set -e; python3 job.py; ls -A | xargs; ls -l new/deep >/dev/null
        {need('node')} -e 'fs.writeFileSync("made", "by node")'
        git add -A; git commit -qm second; git status -s""",
                   *GVISOR, *user.policy(filesystem={"hide": [".env"]}))
    assert done.stdout == "45\n.git job.py new\n" and not (user.work / "made").exists()
    user.motte("apply", "last")
    assert sorted(os.listdir(user.work)) == [".env", ".git", "job.py", "made", "new"]
    assert (user.work / "made").stat().st_uid == os.geteuid()
    assert user.host("git", "log", "--format=%s").stdout == "second\nfirst\n"


def test_a_blocking_socket_waits(user):
    done = user.python("""import os, socket, threading
server = socket.create_server(("127.0.0.1", 0))
near, far = socket.create_connection(server.getsockname()), server.accept()[0]
for read in (lambda: os.read(near.fileno(), 9), lambda: os.readv(near.fileno(), [bytearray(9)])):
    threading.Timer(0.1, far.send, [b"late"]).start()
    print(read())
for fd in (near.fileno(), os.pipe()[0]):
    os.set_blocking(fd, False)
    try:
        os.read(fd, 9)
    except BlockingIOError:
        print("empty")""", *GVISOR)
    assert done.stdout.split() == ["b'late'", "4", "empty", "empty"]


def test_grants_hold_and_follow_the_host(user):
    readable, writable, private = (user.write(user.home / name / "file", name + "\n").parent
                                   for name in ("readable", "writable", "private"))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(writable / "socket"))
        listener.listen()
        box = user.start(f"""cat {readable}/late 2>/dev/null; cat {readable}/file; read go
            for folder in {readable} {writable} {private} /usr; do
                cat $folder/file $folder/late; touch $folder/new && echo wrote
                chmod 600 $folder/file && echo changed
            done 2>/dev/null
            python3 -c 'import socket; socket.socket(1).connect("{writable}/socket")' 2>&- ||
                echo no socket""", *GVISOR, "--read", readable, "--write", writable)
        (readable / "late").write_text("late\n")
        refusal = user.motte("grant", "last", "--read", private, status=125).stderr
        assert box.communicate("\n")[0] == (
            "readable\nlate\nwritable\nwrote\nchanged\nno socket\n")
        assert "cannot be changed after it starts" in refusal
        assert (writable / "new").stat().st_uid == os.geteuid()

        reach = f"import socket; socket.socket(1).connect('{writable}/socket')"
        user.python(reach, "--write", writable / "socket")
        assert "host sockets cannot be reached" in user.python(
            reach, *GVISOR, "--write", writable / "socket", status=125).stderr


def test_the_runtime_is_out_of_reach_and_nothing_outlives_a_kill(user):
    user.write("look.py", """import os, socket
own = socket.socket(socket.AF_UNIX); own.bind("\\0own"); own.listen()
print([socket.socket(socket.AF_UNIX).connect_ex("\\0" + name) == 0
       for name in ("own", "runsc-sandbox.box")], os.listdir("/.motte/gvisor/private"),
      sum("runsc" in open(f"/proc/{pid}/cmdline").read()
          for pid in os.listdir("/proc") if pid.isdigit()))""")
    box = user.start("echo; setsid sleep 1000 & python3 look.py; exec sleep 1000", *GVISOR)
    assert box.stdout.readline() == "[True, False] [] 0\n"

    started = descendants(box.pid)
    named = {read_about(pid, "cmdline").split("\0")[0]: pid for pid in reversed(started)}
    sockets = read_about(named["runsc"], "net/unix")
    assert "@runsc-sandbox.box" in sockets or "/.motte/gvisor/private/state/runsc-box" in sockets
    assert os.listdir(f"/proc/{named['runsc']}/root/.motte/gvisor/private/state")
    assert not os.listdir(f"/proc/{named['runsc-gofer']}/root/proc")
    for name, capabilities in [("/.motte/gvisor/launcher", 0), ("runsc-sandbox", 1 << 19)]:
        status = read_about(named[name], "status")
        assert f"CapEff:\t{capabilities:016x}" in status and "Seccomp:\t2" in status

    box.kill()
    wait_for(lambda: not any(read_about(pid, "cmdline") for pid in started))


def test_the_gateway_secrets_and_asking(user, internet):
    site = internet.web(API, FORUM, "other.example.com")
    flags = user.policy(boundary="gvisor", **web(internet, API, egress="ask", publish=[3000]),
                        **secret())
    user.write("page", "from the box")
    fetch = "curl -s -o /dev/null -w '%{http_code}\\n' https://"
    box = user.start(f"""echo; echo $TOKEN; {get()}; {fetch}{FORUM}
        motte-ask --allow other.example.com for a test >/dev/null; {fetch}other.example.com
        exec python3 -u -m http.server -b 127.0.0.1 3000""", *flags, env={"TOKEN": TOKEN})
    assert TOKEN not in box.stdout.readline() and box.stdout.readline() == "200\n"
    assert site.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"

    [asked] = waiting(user)
    assert (asked["cause"], asked["host"]) == ("unlisted", FORUM)
    user.motte("deny", asked["id"])
    assert box.stdout.readline() != "200\n" and len(site.requests) == 1
    [asked] = waiting(user)
    assert (asked["cause"], asked["reason"]) == ("asked", "for a test")
    user.motte("approve", asked["id"], "--for", "10m")
    assert box.stdout.readline() == "200\n" and "Serving" in box.stdout.readline()
    assert urllib.request.urlopen("http://127.0.0.1:3000/page").read() == b"from the box"


def test_memory_and_the_wall_clock(user):
    done = user.python(HOLD.format(400, 30), *GVISOR, "--memory", "100", status=137)
    assert "memory limit (memory_mb: 100)" in done.stderr and limits_hit(user) == ["memory"]
    user.python(HOLD.format(90, 0.2), *GVISOR, "--memory", "100")
    assert user.events("run.start")[0]["layers"]["limits"]["memory_mb"]["spare"] == 64
    user.sh("trap '' TERM; sleep 100", *GVISOR, "--timeout", "0.5", status=124)


def test_processes_and_the_disk(user):
    limited = user.policy(boundary="gvisor", limits={"max_processes": 10, "disk_mb": 8})
    assert user.python(FORK, *limited, status=1).stdout == "9\n"
    assert user.python(FORK, *GVISOR).stdout == "60\n"
    fill = "for i in $(seq {}); do head -c 1M /dev/zero >{}/$i || exit; done; sleep {}"
    user.sh(fill.format(3, "/tmp", 0), *limited)
    for folder in ("/tmp", "."):
        assert user.sh(fill.format(12, folder, 30), *limited, status=None).returncode
        assert limits_hit(user) == ["disk"]


def test_a_tool_in_gvisor_under_an_agent_in_a_container(user, internet):
    user.write("package/index.js", "module.exports = 'installed'")
    packed = user.host("tar", "-cz", "package", errors=None).stdout
    user.host("rm", "-r", "package")
    site = internet.web(API, routes={"/left-pad.tgz": lambda peer: peer.reply(packed)})
    install = (f"{KERNEL}; curl -s https://{API}/left-pad.tgz | tar -xz && "
               "mkdir node_modules && mv package node_modules/left-pad")
    flags = user.policy(tools=script(user, "install", install,
                                     sandbox={"boundary": "gvisor", **web(internet, API)}))
    done = user.sh(f"""{KERNEL}; install; {need('node')} -p 'require("left-pad")'""", *flags)
    assert done.stdout == "0\n1\ninstalled\n" and len(site.requests) == 1
    assert {event["tool"] for event in execs(user)} == {"install"}


def test_an_agent_in_gvisor_calls_tools(user):
    private = user.write(user.home / "private", "seen\n")
    flags = user.policy(boundary="gvisor", tools={
        **script(user, "inbox", sandbox={"filesystem": {"read": [str(private)]}},
                 args={"deny": [["forbidden"]]}),
        "cat": {"args": {"boxed": [["-u"]]}}})
    done = user.sh(f"""head {private}; inbox 'head {private}'; inbox "{KERNEL}"
        test -e made; echo up | inbox 'tr a-z A-Z >made; exit 3'; echo $?; head made
        inbox forbidden; echo $?; inbox yes | head -1; inbox 'kill -9 $$'; echo $?
        echo unboxed | cat - /proc/version; cat -u /proc/version""", *flags)
    assert done.stdout.split("\n")[:8] == ["seen", "0", "3", "UP", "126", "y", "137", "unboxed"]
    # A call that is not boxed runs where its caller does, which is not where the launcher is.
    unboxed, boxed = done.stdout.split("\n")[8:10]
    assert boxed + "\n" == Path("/proc/version").read_text() != unboxed + "\n"
    assert ["inbox", "forbidden"] in [argv for _, argv, reason in calls(user) if reason != "allow"]


def test_a_list_of_programs_is_refused(user):
    flags = user.policy(filesystem={"execute": ["sh"]})
    user.sh(":", *flags)
    assert "leave out `filesystem.execute`" in user.sh(":", *flags, *GVISOR, status=125).stderr


def test_a_missing_runsc_is_named_and_nothing_runs(user):
    hide = 'for p in /usr/local/bin/runsc /usr/bin/runsc; do mount -B /dev/null $p; done 2>&-; "$@"'
    done = user.host("unshare", "--map-root-user", "--mount", "sh", "-c", hide, "sh", MOTTE, "run",
                     *GVISOR, "--inputs", "direct", "touch", "ran", status=125)
    assert "apt install runsc" in done.stderr and not os.listdir(user.work)


def test_a_terminal(terminal):  # noqa: F811
    terminal.type(f"{RUN} --env 'PS1=box> ' bash --norc")
    assert terminal.ask(f"{KERNEL} >/dev/null && tty", "box") == "/dev/pts/0"
    terminal.type("bash -c 'trap \"stty size\" WINCH; stty size; while sleep .05; do :; done'")
    terminal.expect("^40 100")
    terminal.tmux("resize-window", "-x", "90", "-y", "30")
    terminal.expect("^30 90")
    terminal.press("C-z")
    assert "Stopped" in terminal.ask("jobs", "box")
    terminal.type("kill -9 %1; sh -c 'echo rea\"\"dy; read a; echo got $a; exec sleep 100'")
    terminal.expect("^ready")
    terminal.press("junk", "C-u", "one two", "C-w", "worx", "BSpace", "d", "Enter")
    terminal.expect("^one word *\ngot one word")
    terminal.press("C-c")
    assert terminal.ask("echo $?", "box") == "130"
    terminal.type("python3 -c 'import getpass as g; print(len(g.getpass()))'; exit")
    terminal.expect("^Password:")
    terminal.type("made-up")
    terminal.expect(r"Password:\s+7")
    terminal.assert_restored()


@pytest.mark.parametrize("tail", ["", "| cat"])
def test_ctrl_z_and_fg(terminal, tail):  # noqa: F811
    terminal.type(f"{RUN} sh -c 'echo ready; read a; echo got $a' {tail}")
    terminal.expect("^ready")
    terminal.press("C-z")
    terminal.expect("Stopped")
    terminal.assert_restored()
    terminal.type("fg")
    terminal.expect(r"^motte run")
    terminal.type("word")
    terminal.expect("^word *\ngot word")
    terminal.assert_restored()
