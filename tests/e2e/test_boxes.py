"""Long-lived boxes: start, exec, cp, ps, reset and stop."""
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

import microvm
from conftest import MOTTE, need, wait_for
from test_approvals import waiting
from test_limits import children
from test_terminal import terminal  # noqa: F401

WALLS = ["container", "process", "gvisor", "microvm"]


def wall(user, name):
    if name == "gvisor":
        need("runsc")
    return microvm.make_ready(user) if name == "microvm" else ["--boundary", name]


def ps(user):
    return json.loads(user.motte("ps", "--json").stdout)


def call(user, script, *flags):
    """Starts a call, and returns it once it has printed a line."""
    process = subprocess.Popen([MOTTE, "exec", "dev", *flags, "--", "sh", "-c", script],
                               **user.options(stdin=subprocess.PIPE))
    user.started.append(process)
    assert process.stdout.readline(), process.stderr.read()
    return process


def running(word):
    """The processes of this machine that have `word` as an argument."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if word.encode() in path.read_bytes().split(b"\0"):
                found.append(int(path.parent.name))
        except OSError:
            pass
    return found


def assert_servers_are_closed(user, name):
    """A call can open its own stdin and memory, but not those of its server, the exec server or
    the first process. A microvm does not even list them."""
    tries = user.exec("""server=$(cut -d' ' -f4 /proc/$PPID/stat)
        for file in $$/fd/0 self/mem $PPID/fd/3 $PPID/mem $server/fd/0 $server/fd/1 $server/mem \\
                1/fd/0 1/fd/1 1/fd/3 1/mem; do
            (: < /proc/$file) && echo $file
        done; true""", name=name)
    assert [line.split("/", 1)[1] for line in tries.stdout.split()] == ["fd/0", "mem"], tries.stdout


def unique_seconds():
    return f"600.{int.from_bytes(os.urandom(4), 'big')}"


@pytest.mark.parametrize("boundary", WALLS)
def test_a_box_from_start_to_stop(user, boundary):
    user.write("given.txt", "given\n")
    user.write(user.home / "private.txt", "made-up")
    user.box(*wall(user, boundary))
    [row] = ps(user)
    assert (row["id"], row["boundary"], row["workspace"]) == ("dev", boundary, str(user.work))

    # Files and background processes last, even those that still write to their old stdout.
    user.exec("echo one > made.txt; (while echo tick; do echo >> ticks; sleep 0.1; done) &")
    before = int(user.exec("sleep 0.3; wc -l < ticks").stdout)
    wait_for(lambda: int(user.exec("wc -l < ticks").stdout) > before)
    done = user.exec("cat given.txt made.txt -; echo bad >&2; exit 7", input="in\n", status=7)
    assert (done.stdout, done.stderr) == ("given\none\nin\n", "bad\n")
    user.exec(f"cat {user.home}/private.txt", status=1)
    if boundary != "process":
        assert_servers_are_closed(user, "dev")

    # Calls overlap.
    first = call(user, "echo waiting; until [ -e go ]; do sleep 0.05; done; echo went")
    user.exec("touch go")
    assert first.communicate(timeout=60)[0] == "went\n"

    data = os.urandom(700_000)
    user.write(user.top / "tree/deep/data", data, mode=0o755)
    user.motte("cp", user.top / "tree", "dev:~")
    user.exec("test -x ~/tree/deep/data")
    user.motte("cp", "dev:~/tree", user.top / "back")
    assert (user.top / "back/deep/data").read_bytes() == data

    user.motte("reset", "dev")
    assert user.exec("ls; test ! -e ~/tree").stdout == "given.txt\n"
    user.exec("echo two > second.txt")
    assert "second.txt" in user.motte("stop", "dev").stderr
    assert ps(user) == [] and not (user.work / "second.txt").exists()
    user.motte("apply", "dev")
    assert (user.work / "second.txt").read_text() == "two\n"
    assert "+one" in user.motte("diff", row["run"]).stdout
    for run in user.runs():
        assert (run["box"], run["status"]) == ("dev", 0)
        user.motte("verify", run["id"])
    programs = [event["argv"] for event in user.events("exec", "dev")]
    assert boundary == "microvm" or ["sh", "-c", "echo two > second.txt"] in programs


@pytest.mark.parametrize("boundary", WALLS)
def test_a_shell_on_a_terminal(terminal, boundary):  # noqa: F811
    terminal.user.box(*wall(terminal.user, boundary))
    terminal.type("motte exec dev --env 'PS1=box> ' -- bash --norc")
    assert terminal.ask("stty size <&2", "box") == "40 100"
    terminal.type("sh -c 'echo ready; exec sleep 100'")
    terminal.expect("^ready")
    terminal.press("C-c")
    assert terminal.ask("echo $?", "box") == "130"
    terminal.type("exit")
    terminal.assert_restored()
    terminal.type("motte exec dev -- sh -c '(sleep 1; echo late; touch a) &'; "
                  "motte exec dev -- sh -c '(sleep 1; touch b) >log 2>&1 &'")
    wait_for(lambda: terminal.user.exec("test -e a -a -e b", status=None).returncode == 0)


def test_each_call_is_in_the_record_and_no_value_is(user):
    user.box("--env", "TOKEN=made-up-value")
    user.exec("true made-up-value", "--env", "OTHER=another-made-up")
    user.exec("exit 3", status=3)
    user.motte("stop", "dev")
    begun, ended, _, failed, stop = user.events("action", "dev")
    assert stop["action"] == "stop"
    assert (begun["action"], begun["via"], begun["argv"]) == ("exec", "command",
                                                              ["sh", "-c", "true ${TOKEN}"])
    assert (ended["id"], ended["status"], failed["status"]) == (begun["id"], 0, 3)
    start = user.events("run.start", "dev")[0]
    assert (start["box"], start["policy"]["sandbox"]["lifetime"]) == ("dev", "per_session")
    assert ["sh", "-c", "exit 3"] in [event["argv"] for event in user.events("exec", "dev")]
    assert "made-up" not in user.motte("log", "dev", "--json").stdout


def test_a_calls_folder_and_variables_are_its_own(user):
    user.write("sub/file")
    user.box("--env", "KEPT=box")
    done = user.exec("echo $PWD $KEPT $ADDED $PASSED $HOST", "-C", "sub", "--env", "ADDED=a",
                     "--env", "PASSED", env={"PASSED": "p", "HOST": "h"})
    assert done.stdout == f"{user.work}/sub box a p\n"
    assert user.exec("echo $PWD $ADDED").stdout == f"{user.work}\n"
    assert "cannot enter gone" in user.exec("true", "-C", "gone", status=125).stderr
    assert "not found" in user.motte("exec", "dev", "nothing-here", status=127).stderr
    user.motte("exec", "dev", "./sub/file", status=126)
    assert user.motte("exec", "dev", "echo", "--env", "-q").stdout == "--env -q\n"


def test_a_call_ends_with_its_caller_or_at_its_timeout(user):
    user.box()
    for ending in ("timeout", signal.SIGTERM, signal.SIGKILL):
        mark = unique_seconds()
        process = call(user, f"echo started; exec sleep {mark}" if ending == signal.SIGTERM
                       else f"echo started; timeout 900 sleep {mark}; true",
                       *(["--timeout", "1"] if ending == "timeout" else []))
        if ending != "timeout":
            wait_for(lambda: running(mark))
            process.send_signal(ending)
        assert process.wait(60) == {"timeout": 124, signal.SIGTERM: 143}.get(ending, -9)
        wait_for(lambda: not running(mark))
    user.exec("true")


def test_a_reader_that_stalls_or_leaves_holds_up_no_other_call(user):
    user.box()
    stalled = call(user, "exec yes")
    assert user.exec("echo served").stdout == "served\n"
    stalled.stdout.close()
    assert stalled.wait(60) == 128 + signal.SIGPIPE
    assert call(user, "exec yes", "--timeout", "1").wait(20) == 124
    stalled = call(user, "exec yes")
    user.exec("sleep 0.5")
    stalled.terminate()
    assert stalled.wait(20) in (128 + signal.SIGTERM, -signal.SIGTERM)
    user.exec("yes &", stdout=subprocess.DEVNULL)


def test_output_through_a_filter_in_the_background_arrives(user):
    user.box()
    assert "hello\n" in {user.motte("exec", "dev", "bash", "-c",
                                    "exec > >(sleep 0.02; cat); echo hello").stdout
                         for _ in range(5)}


def test_output_that_cannot_be_written_is_an_error(user):
    user.box()
    with open("/dev/full", "w") as full:
        assert "No space" in user.exec("echo lost", stdout=full, status=125).stderr
        user.exec("true", stdout=full)


def test_too_many_calls_are_refused_and_then_served_again(user):
    user.box()
    calls = [call(user, "echo; exec cat") for _ in range(120)]
    assert "120 calls" in user.exec("true", status=125).stderr
    calls.pop().communicate()
    wait_for(lambda: user.exec("true", status=None).returncode == 0)


def test_a_box_ends_at_its_deadline_which_a_reset_does_not_move(user):
    user.box("--timeout", "1h")
    user.motte("reset", "dev")
    assert 3000 < ps(user)[0]["left_s"] < 3600
    assert user.events("run.start", "dev")[0]["layers"]["limits"]["wall_clock_s"]["value"] < 3600
    user.box("--timeout", "3", name="brief")
    assert "deadline" in user.exec("touch kept; sleep 100", name="brief", status=124).stderr
    wait_for(lambda: [row["id"] for row in ps(user)] == ["dev"])
    assert "kept" in user.motte("diff", "brief", "--stat").stdout
    assert "ended at its wall_clock limit" in user.exec("true", name="brief", status=125).stderr


def test_report_and_verify_name_the_run_before_a_reset(user):
    user.box()
    first = user.runs()[0]["id"]
    assert "previous run" not in user.motte("verify", "dev").stderr
    user.motte("reset", "dev")
    for command in (["verify"], ["report", "-o", user.top / "report.html"]):
        assert f"its previous run is {first}" in user.motte(*command, "dev").stderr
        assert "previous run" not in user.motte(*command, first).stderr


def test_a_reset_leaves_no_process_and_no_grant(user):
    mark = unique_seconds()
    data = user.write(user.top / "data/file", "granted")
    user.box()
    user.motte("grant", "dev", "--read", data.parent)
    user.exec(f"cat {data} && touch /tmp/left && (setsid sleep {mark} >&- 2>&- &)")
    wait_for(lambda: running(mark))
    cut = call(user, "echo; exec cat")
    user.motte("reset", "dev")
    assert not running(mark) and cut.wait(60) == 125 and "reset" in cut.stderr.read()
    user.exec(f"test ! -e {data} && test ! -e /tmp/left")


@pytest.mark.parametrize("boundary", ["container", "process"])
@pytest.mark.parametrize("victim", ["holder", "supervisor"])
def test_nothing_outlives_a_killed_motte(user, boundary, victim):
    mark = unique_seconds()
    user.box("--boundary", boundary)
    user.exec(f"echo kept > file; sleep {mark} >&- 2>&- &")
    wait_for(lambda: running(mark))
    pid = ps(user)[0]["pid"]
    if victim == "supervisor":
        pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not running(mark) and user.runs()[0]["state"] != "running" and not ps(user))
    assert "+kept" in user.motte("diff", "dev").stdout
    user.motte("verify", "dev")
    user.box()


def test_a_box_cannot_refuse_to_stop(user):
    user.box()
    mark = unique_seconds()
    frozen = call(user, f"echo; sleep 0.2; kill -STOP -1; exec sleep {mark}")
    wait_for(lambda: running(mark))
    user.motte("stop", "dev")
    assert frozen.wait(60) == 125 and user.runs()[0]["status"] == 137


def test_any_run_can_be_stopped_and_keeps_its_changes(user):
    running = user.start("trap '' TERM INT HUP; echo made > file; echo; sleep 60")
    assert "motte apply" in user.motte("stop", "last", "--apply", status=125).stderr
    user.motte("stop", "last")
    [run] = user.runs()
    assert (running.wait(20), run["status"], run["pending"]) == (137, 137, 1)
    assert [event["action"] for event in user.events("action")] == ["stop"]
    assert "already ended" in user.motte("stop", run["id"], status=125).stderr
    user.box()
    user.motte("stop", user.runs()[0]["id"])
    assert ps(user) == []


def test_a_call_cannot_reach_the_resident_or_another_call(user):
    user.box()
    assert user.exec("ls /proc/$$/fd | xargs").stdout.split()[:3] == ["0", "1", "2"]
    assert "socket" not in user.exec("ls -l /proc/$$/fd").stdout
    for whose in ("$PPID", "$(cut -d' ' -f4 /proc/$PPID/stat)"):
        assert "denied" in user.exec(f"test -d /proc/{whose} && ls /proc/{whose}/fd",
                                     status=2).stderr


def test_an_attached_box_ends_with_its_stdin(user):
    holder = subprocess.Popen([MOTTE, "start", "--attached"], **user.options(stdin=subprocess.PIPE))
    user.started.append(holder)
    box = json.loads(holder.stdout.readline())
    assert user.exec("echo $MOTTE_RUN", name=box["name"]).stdout == box["run"] + "\n"
    holder.communicate(timeout=60)
    assert holder.returncode == 0 and user.runs()[0]["state"] == "ended" and ps(user) == []


def test_what_cannot_start_says_why_and_leaves_nothing(user):
    for flags, why in [(user.policy(lifetime="per_task"), "per_task"),
                       (["--boundary", "wasm"], "does not support long-lived boxes"),
                       (["--name", "../up"], "cannot be a box's name"),
                       (["--name", "last"], "cannot be a box's name"),
                       (["--read", "/no/such/place"], "/no/such/place"),
                       (["-q", "--secret", "UNSET@api.example.com"], "UNSET"),
                       (["bash"], "motte exec")]:
        assert why in user.motte("start", *flags, status=125).stderr
    assert ps(user) == [] and user.runs() == []
    lasting = user.policy(lifetime="per_session")
    user.box(*lasting)
    assert "already" in user.motte("start", "--name", "dev", status=125).stderr
    user.sh("true", *lasting)
    assert user.events("run.start")[0]["policy"]["sandbox"]["lifetime"] == "per_task"


def test_stop_applies_and_start_goes_on_from_a_run(user):
    user.sh("echo first > a")
    user.box("--from", "last")
    user.exec("cp a b")
    user.motte("stop", "dev", "--apply")
    assert (user.work / "b").read_text() == "first\n"


def test_a_call_is_told_of_denials_and_of_approvals(user, internet):
    site = internet.web("docs.example.com", port=80, tls=False)
    user.box(*user.policy(network={"egress": "ask", "deny": ["bad.example.com"]}))
    done = user.exec("curl -sf http://bad.example.com/", status=None)
    assert done.returncode and "denied" in done.stderr and "bad.example.com" in done.stderr
    asking = call(user, "echo; curl -sf http://docs.example.com/")
    [request] = waiting(user)
    assert f"motte approve {request['id']}" in asking.stderr.readline()
    assert site.requests == []
    user.motte("approve", request["id"])
    assert asking.wait(60) == 0 and len(site.requests) == 1


def test_a_call_hears_of_its_own_denials_though_the_gateway_is_behind(user, internet):
    user.box()
    address = user.exec("getent ahostsv4 db.example.com").stdout.split()[0]
    [supervisor] = children(ps(user)[0]["pid"]).values()
    gateway = children(supervisor)["motte-gateway"]
    late = call(user, f"echo; read go; bash -c ': >/dev/tcp/{address}/6379'")
    os.kill(gateway, signal.SIGSTOP)
    print(file=late.stdin, flush=True)
    with pytest.raises(subprocess.TimeoutExpired):
        late.wait(0.3)
    os.kill(gateway, signal.SIGCONT)
    assert "db.example.com:6379: no rule" in late.communicate()[1]
    assert [event["type"] for event in user.events(run="dev")[-2:]] == ["connect", "action"]
    assert user.exec("false", status=1).stderr == ""


@pytest.mark.root
def test_a_call_hears_at_once_of_a_limit_that_the_kernel_held_it_to(user):
    user.box("--memory", "30")
    hog = "dd if=/dev/zero of=/dev/null count=1 bs="
    assert "limit" not in user.exec(hog + "5M").stderr
    assert "hit its memory limit" in user.exec(hog + "60M", status=137).stderr


def test_cp_takes_paths_as_cp_does(user):
    odd = "-a b\n\udcff"
    user.write(user.top / "src" / odd, "odd")
    (user.top / "src/link").symlink_to("/nowhere")
    (user.top / "src/empty").mkdir()
    user.box()
    user.motte("cp", user.top / "src", "dev:/tmp/new")
    user.motte("cp", user.top / "src", "dev:/tmp/new")
    user.motte("cp", user.top / "src" / odd, "dev:/tmp/made/here/")
    user.exec("test -L /tmp/new/link && test -d /tmp/new/src/empty && cat /tmp/made/here/*")
    (user.top / "out").mkdir()
    user.motte("cp", "dev:/tmp/new/src/.", user.top / "out")
    assert sorted(os.listdir(user.top / "out")) == [odd, "empty", "link"]
    for words, why in [(["dev:/tmp/none", "."], "No such file"), (["none", "dev:"], "none"),
                       ([user.top / "src", "dev:/usr"], "Read-only"), (["a", "b"], "RUN:PATH"),
                       (["dev:/dev/zero", "."], "not a file"), (["dev:/tmp", "no/dir"], "no:")]:
        assert why in user.motte("cp", *words, status=125).stderr
    assert os.listdir(user.work) == []


def test_cp_goes_on_past_what_it_cannot_read_and_keeps_a_private_mode(user):
    private = user.write(user.top / "out/a", "old", mode=0o600)
    user.box()
    user.exec("mkdir /tmp/out && cd /tmp/out && for f in a b c; do echo new > $f; done; chmod 0 b")
    assert "/tmp/out/b" in user.motte("cp", "dev:/tmp/out", user.top, status=125).stderr
    assert (private.read_text(), private.stat().st_mode & 0o777) == ("new\n", 0o600)
    assert sorted(os.listdir(private.parent)) == ["a", "c"]


def test_asking_for_what_is_granted_waits_for_nobody(user):
    user.box(*user.policy(approvals={"timeout_s": 0.1}))
    user.exec("motte-ask --allow a.example.com why", status=1)
    user.motte("grant", "dev", "--allow", "a.example.com")
    user.exec("motte-ask --allow a.example.com why")


def test_cp_follows_no_link_of_the_box_on_the_host(user):
    private = user.write(user.home / "private/file", "made-up")
    user.box()
    user.exec(f"mkdir /tmp/out && ln -s {private.parent} /tmp/out/way && ln -s {private} /tmp/in")
    user.motte("cp", "dev:/tmp/in", user.top / "stolen", status=125)
    user.motte("cp", "dev:/tmp/out", user.top)
    assert (user.top / "out/way/file").read_text() == "made-up"

    user.exec(
        "cd /tmp/out && rm way && mkdir way && echo planted > way/file && chmod 4755 way/file")
    assert "Not a directory" in user.motte("cp", "dev:/tmp/out", user.top, status=125).stderr
    assert private.read_text() == "made-up"
    user.motte("cp", "dev:/tmp/out", user.top / "fresh")
    assert (user.top / "fresh/way/file").stat().st_mode & 0o7700 == 0o700
