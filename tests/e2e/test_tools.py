"""A listed tool runs in a box of its own, and inherits nothing from its caller."""
import json
import os
import signal
from pathlib import Path

import pytest

from conftest import MOTTE, need, wait_for
from test_approvals import decisions, waiting
from test_terminal import terminal  # noqa: F401

API, FORUM = "api.example.com", "forum.example.com"
TOKEN = "made-up-token-7e02c41b9d35"


def script(user, name, text="", **tool):
    """A tool of the user's own. With no text, it runs its first argument in a shell."""
    path = user.write(user.top / "tools" / name, "#!/bin/sh\n" + (text or 'eval "$1"'), 0o755)
    return {name: {"program": str(path), **tool}}


def shell(user, sandbox={}, agent={}, **tool):
    """The flags for a tool `inbox` that runs a script."""
    return user.policy(tools=script(user, "inbox", sandbox=sandbox, **tool), **agent)


def calls(user):
    return [(event["caller"], event["argv"], event.get("reason", "allow"))
            for event in user.events("tool") if "argv" in event]


def web(internet, *allow, **more):
    return {"network": {"allow": allow, "ca": [str(internet.ca)], **more}}


def secret(**more):
    return {"credentials": {"secrets": {"api": {"from": "env:TOKEN", "hosts": [API], **more}}}}


def get(host=API, path="/", more=""):
    return (f'curl -s -o /dev/null -w "%{{http_code}}\\n" -H "Authorization: Bearer $TOKEN" {more} '
            f"https://{host}{path}")


def test_a_tool_inherits_nothing_from_its_caller(user):
    granted = user.write(user.home / "notes", "granted")
    look = (f'echo "${{PASSED-none}} ${{EXPORTED-none}} $(umask)"; '
            f"cat {granted} /tmp/left ~/left /proc/self/fd/7 2>/dev/null; "
            "pgrep -c sleep; ulimit -n")
    flags = shell(user, agent={"filesystem": {"read": [str(granted)]}, "env": {"pass": ["PASSED"]}})
    setup = ("export EXPORTED=1; echo tmp >/tmp/left; echo home >~/left; exec 7</tmp/left; "
             "umask 077; ulimit -n 99; sleep 9 & until pgrep sleep >/dev/null; do :; done; ")
    options = dict(env={"PASSED": "1"}, umask=0o22)
    user.write("look", look)
    assert user.sh(setup + ". ./look", *flags, **options).stdout == (
        "1 1 0077\ngrantedtmp\nhome\ntmp\n1\n99\n")
    seen = user.sh(setup + "inbox '. ./look'", *flags, **options).stdout.split("\n")
    assert seen[:2] == ["none none 0022", "0"] and seen[2] != "99"


def test_the_caller_gets_nothing_of_the_tools(user):
    private = user.write(user.home / "private", "only the tool's")
    flags = shell(user, {"filesystem": {"read": [str(private)], "home": "kept"},
                         "env": {"set": {"OWN": "yes"}}})
    look = f"cat {private} ~/saved; echo $OWN"
    done = user.sh(f"inbox 'echo saved >~/saved'; inbox '{look}'; {look}", *flags)
    assert done.stdout == "only the tool'ssaved\nyes\n\n"


def test_each_box_has_its_own_egress_and_secret(user, internet):
    site = internet.web(API, FORUM)
    flags = shell(user, {**web(internet, {"host": API, "paths": ["/ours/**"]}), **secret()},
                  web(internet, {"host": FORUM, "methods": ["GET"]}))
    user.write("probe", "\n".join([get(API, "/ours/1"), get(API, "/theirs"),
                                   f"curl -s -o /dev/null -w '%{{http_code}}\\n' https://{FORUM}"]))
    done = user.sh("inbox '. ./probe'; . ./probe; env | grep -c TOKEN; true", *flags,
                   env={"TOKEN": TOKEN})
    assert done.stdout.split() == ["200", "403", "403", "403", "403", "200", "0"]
    assert [(seen.path, seen.headers["Authorization"]) for seen in site.requests] == [
        ("/ours/1", f"Bearer {TOKEN}"), ("/", None)]
    assert [(event.get("tool"), event.get("call"), event["decision"])
            for event in user.events("http") if event["host"] == API][:2] == [
        ("inbox", 1, "allow"), ("inbox", 1, "deny")]
    assert f"{API}:443/theirs for the tool inbox" in done.stderr
    assert TOKEN not in user.motte("log", "last", "--json").stdout
    user.motte("verify", "last")
    assert user.events("run.end")[0]["resources"]["upload_bytes"] > 0


def test_what_a_tool_was_denied_is_not_suggested_for_the_agent(user, internet):
    user.sh(f"inbox 'curl -s http://{API}'; curl -s http://{FORUM} http://own.example.com",
            *shell(user, web(internet, "own.example.com"), web(internet, "other.example.com")))
    done = user.motte("suggest", "last")
    rules = [line for line in done.stdout.splitlines() if not line.lstrip().startswith("#")]
    assert FORUM in str(rules) and API not in str(rules) and "own.example" not in str(rules)
    assert "is for the tool inbox" in done.stdout + done.stderr
    assert "tools.inbox.sandbox.network" in done.stdout + done.stderr


def test_suggest_keeps_each_reason_for_a_refused_call(user):
    tool = script(user, "deploy", args={"allow": [["status"]], "deny": [["destroy"]]})
    user.sh("deploy destroy; deploy other; true", *user.policy(tools=tool))
    shown = user.motte("suggest", "last").stdout
    assert "deploy destroy" in shown and "deploy other" in shown


def test_running_a_tools_file_in_the_workspace_says_that_it_is_no_call(user):
    program = user.write("scripts/deploy", "#!/bin/sh\necho ran", 0o755)
    flags = user.policy(tools={"deploy": {"program": f"{program.parent}/./deploy"}})
    assert "write deploy" in user.motte("run", *flags, "./scripts/deploy").stderr
    assert calls(user) == []
    assert "write deploy" not in user.motte("run", *flags, "deploy").stderr
    assert calls(user) == [("agent", ["deploy"], "allow")]


def test_by_name_by_path_and_by_link_but_a_copy_gains_nothing(user):
    private = user.write(user.home / "private", "seen\n")
    user.write("copy", Path(need("cat")).read_bytes(), 0o755)
    flags = user.policy(tools={"cat": {"sandbox": {"filesystem": {"read": [str(private)]}}}})
    done = user.sh(f"""ln -s /usr/bin/cat link; for cat in cat /usr/bin/cat /bin/cat ./link ./copy
                       do $cat {private} || echo no; done
                       bash -c 'exec -a other cat {private}'""", *flags)
    assert done.stdout.split() == ["seen"] * 4 + ["no", "seen"]
    assert calls(user) == [("agent", ["cat", str(private)], "allow")] * 5


def test_a_program_under_the_home_is_found_and_one_in_the_workspace_is_not(user):
    user.write(user.home / "bin/hello", "#!/bin/sh\necho the real one", 0o755)
    user.write("bin/hello", "#!/bin/sh\necho planted", 0o755)
    user.write("bin/uname", "#!/bin/sh\necho planted", 0o755)
    path = {"PATH": f"{user.work}/bin:{user.home}/bin:/usr/bin:/bin"}
    flags = user.policy(tools={"hello": {}, "absent": {}, **script(user, "inbox")})
    done = user.sh("hello; ~/bin/hello; inbox uname; uname", *flags, env=path)
    assert done.stdout == "the real one\nthe real one\nLinux\nplanted\n"
    assert "'absent' is not on your PATH" in done.stderr


FORGE = """
import array, os, socket, struct, sys
def send(kind, text=b"", fds=[], value=0):
    socket.send_fds(line, [struct.pack("iiiQ", kind, value, 0, 0) + text], fds)
def hear():
    message = line.recv(8192)
    return struct.unpack_from("ii", message), message[24:].decode()
line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
line.connect("\\0motte-tools".ljust(108, "\\0"))
call = os.memfd_create("call")
os.pwrite(call, os.getcwd().encode() + b"\\0echo ran\\0", 0)
how = sys.argv[2]
send(1, sys.argv[1].encode(), [os.pipe()[0] if how == "pipe" else call])
(kind, status), text = hear()
if kind == 6:
    stdin = {"file": call, "folder": os.open("/", os.O_RDONLY)}.get(how, os.pipe()[0])
    send(2, fds=[stdin, 1, 2])
    (kind, status), text = hear()
print(status, text)
"""


@pytest.mark.parametrize("name, how, told", [
    ("inbox", "", "ran\n0 \n"),
    ("inner", "", "126 inner was not run: it may be called only by inbox"),
    ("other", "", "125 there is no tool"), ("inbox", "pipe", "125 cannot read the call"),
    ("inbox", "file", "125 inbox: its stdin is neither"), ("inbox", "folder", "125 inbox: its"),
])
def test_a_stand_in_of_the_callers_own_making_gains_nothing(user, name, how, told):
    flags = user.policy(tools={**script(user, "inbox"), **script(user, "inner", callers=["inbox"])})
    assert user.motte("run", *flags, "python3", "-c", FORGE, name, how).stdout.startswith(told)


def test_the_caller_is_known_by_its_box(user):
    flags = user.policy(tools={**script(user, "outer"), **script(user, "other"),
                               **script(user, "inner", "echo inner", callers=["outer"])})
    done = user.sh("""inner; echo $?; MOTTE_CALLER=outer bash -c 'exec -a outer inner'
                      other inner; outer inner; outer 'other true'""", *flags, status=126)
    assert done.stdout == "126\ninner\n" and "called only by outer, not by agent" in done.stderr
    assert [(caller, argv[0], verdict) for caller, argv, verdict in calls(user)] == [
        ("agent", "inner", "caller"), ("agent", "inner", "caller"), ("agent", "other", "allow"),
        ("other", "inner", "caller"), ("agent", "outer", "allow"), ("outer", "inner", "allow"),
        ("agent", "outer", "allow"), ("outer", "other", "caller")]
    assert "DENIED inner; called by other" in user.motte("log", "last", "--denied").stdout


@pytest.mark.parametrize("agent", ["copy_in", "direct", "read_only"])
@pytest.mark.parametrize("inputs", ["copy_in", "read_only", "none"])
def test_the_workspace_is_the_agents_present_view_and_never_more(user, agent, inputs):
    for name in ("sub/old", "sub/.env", "sub/notes.md"):
        user.write(name, f"{name}\n")
    hides = agent != "direct"
    flags = shell(user, {"filesystem": {"inputs": inputs, "hide": ["*.md"] * hides}},
                  {"filesystem": {"inputs": agent, "hide": [".env"] * hides}})
    done = user.sh(f"cd sub; echo new >new; inbox 'cat old new {'.env notes.md' * hides}; "
                   "echo made >made'; cat made notes.md; true", *flags)
    writes = agent != "read_only" and inputs == "copy_in"
    assert done.stdout.split() == (
        ["sub/old"] * (inputs != "none") + ["new"] * (inputs != "none" and agent != "read_only")
        + ["made"] * writes + ["sub/notes.md"])
    assert (user.work / "sub/made").exists() == (writes and agent == "direct")
    assert ("sub/made" in [event["path"] for event in user.events("file")]) == writes


def test_a_tool_renames_a_folder(user):
    user.write("folder/file")
    rename = """inbox 'python3 -c "import os; os.rename(\\"folder\\", \\"moved\\")"'; ls"""
    assert user.sh(rename, *shell(user)).stdout == "moved\n"


def test_a_tool_cannot_hide_anything_in_a_direct_workspace(user):
    for inputs, status in ("read_only", 125), ("none", 0):
        flags = shell(user, {"filesystem": {"inputs": inputs, "hide": ["*.md"]}})
        done = user.sh("inbox true", *flags, "--inputs", "direct", status=status)
        assert ("cannot hide '*.md'" in done.stderr) == bool(status)


def test_nothing_is_lost_in_silence_where_the_tool_cannot_follow(user):
    flags = user.policy(tools={"touch": {}})
    done = user.sh("cd /tmp; touch here", *flags, status=1)
    assert "cannot see your working directory" in done.stderr
    assert "made /tmp/there in its own box" in user.sh("touch /tmp/there", *flags,
                                                       status=125).stderr
    assert "cannot see your /tmp/own" in user.sh(">/tmp/own; touch -r /tmp/own x", *flags,
                                                 status=1).stderr
    user.sh("touch -c /tmp/never ~ here", *flags)


def test_streams_and_the_exit_status_pass(user):
    data = os.urandom(3 << 20)
    user.write("data", data)
    user.write("lines", "one\ntwo\n")
    done = user.sh("""inbox cat <data >copy; cat data | inbox cat | cmp - data; cmp copy data
        inbox 'echo a; echo b >&2; echo c' >both 2>&1; cat both
        { inbox 'read a; echo $a'; cat; } <lines; inbox yes | head -1; inbox cat <&-
        inbox 'echo to >/dev/stdout'; inbox 'echo err >&2; exit 7'; echo $?
        inbox 'printf "[%s]" "$@"' '' 'a b' "$(printf '\\377')" """, "-q", *shell(user))
    assert done.stdout == ('a\nb\nc\none\ntwo\ny\nto\n7\n[printf "[%s]" "$@"][][a b][\udcff]')
    assert done.stderr == "err\n"


def test_a_tool_of_nodes_has_sockets_for_streams(user):
    code = "console.log(require('child_process').execSync('inbox rev', {input: 'ab'}) + '')"
    assert user.motte("run", *shell(user), need("node"), "-e", code).stdout.strip() == "ba"


SIGNALS = """
import signal, subprocess
for number in signal.SIGTERM, signal.SIGINT, signal.SIGKILL:
    tool = subprocess.Popen(["inbox", "trap 'exit 3' TERM; echo; while :; do sleep 0.05; done"],
                            stdout=subprocess.PIPE)
    tool.stdout.readline()
    tool.send_signal(number)
    print(tool.stdout.read(), tool.wait())
"""


def test_signals_pass_and_a_tool_ends_with_its_stand_in(user):
    assert user.python(SIGNALS, *shell(user)).stdout == "b'' 3\nb'' -2\nb'' -9\n"
    assert [(event["status"], event.get("signal")) for event in user.events("tool")
            if "status" in event] == [(3, None), (130, 2), (137, 9)]


def running(user, tag):
    return user.host(need("pgrep"), "-xf", f"sleep {tag}", status=None).stdout.split()


@pytest.mark.parametrize("how", ["exit", "kill", "timeout"])
def test_no_tool_outlives_its_run(user, how):
    tag = f"100.{os.getpid()}{len(how)}{ord(how[0])}"
    flags = user.policy(tools={**script(user, "outer"), **script(user, "inner", callers=["outer"])})
    motte = user.start(f"""outer 'echo made >made; inner "echo; sleep {tag}"' & read a""", *flags,
                       *["--timeout", "3"] * (how == "timeout"))
    wait_for(lambda: running(user, tag))
    if how == "kill":
        motte.send_signal(signal.SIGKILL)
    if how == "exit":
        motte.stdin.write("\n")
        motte.stdin.flush()
    assert motte.wait() == {"exit": 0, "kill": -9, "timeout": 124}[how]
    assert "made" in user.motte("diff", "last").stdout and not running(user, tag)
    assert user.events()[-1]["type"] == "run.end"
    for folder in user.runs()[0].get("cgroups", []):
        assert not Path(folder).exists()


def test_many_calls_at_once_wait_their_turn_and_endless_nesting_is_cut(user):
    done = user.sh("for i in $(seq 80); do inbox \"echo $i\" & done; wait", *shell(user))
    assert sorted(map(int, done.stdout.split())) == list(range(1, 81))
    user.motte("verify", "last")
    flags = user.policy(tools={**script(user, "ping", "pong", callers=["agent", "pong"]),
                               **script(user, "pong", "ping", callers=["ping"])})
    assert "too many are running" in user.sh("ping", *flags, status=126).stderr


RULES = {"allow": [["status|log"], ["remote", "-v", "$"]], "skip": [["-C", "*"]],
         "deny": [["push", "--force*|+*"]], "confirm": [["push"], ["^tag"]]}


def test_rules_for_arguments(user):
    flags = user.policy(tools=script(user, "vcs", 'echo "$@"', args=RULES),
                        approvals={"timeout_s": 0.05})
    lines = {"status --short": "allow", "remote -v": "allow", "remote": "arguments",
             "-c x status": "arguments", "": "arguments", "push origin": "unanswered",
             "remote -v x": "arguments", "-C a -C b log tag": "allow", "-C a tag": "unanswered",
             "reset push": "arguments", "log push": "unanswered", "-C": "arguments",
             "push origin --force-with-lease": "deny_rule", "+main -C x push": "deny_rule"}
    done = user.sh("; ".join(f"vcs {line}" for line in lines), *flags, status=126)
    assert done.stdout == "status --short\nremote -v\n-C a -C b log tag\n"
    assert "a call may start with: status|log" in done.stderr
    assert [verdict for *_, verdict in calls(user)] == list(lines.values())
    assert "vcs was not run: a deny rule forbids it: push '--force*|+*'" in done.stderr


def test_a_confirmed_call_shows_its_exact_arguments(user):
    flags = user.policy(tools=script(user, "vcs", 'echo "$@"', args=RULES))
    motte = user.start("""echo; for i in 1 2 3; do vcs push 'a b' "$(printf '\\033[2J')"; done
                          vcs push other; echo $?; vcs push gone & read _; kill $!; wait""", *flags)
    [asked] = waiting(user)
    assert {key: asked[key] for key in ("tool", "caller", "argv", "directory")} == dict(
        tool="vcs", caller="agent", argv=["vcs", "push", "a b", "\x1b[2J"],
        directory=str(user.work))
    shown = user.motte("requests").stdout
    assert "run vcs push 'a b' " in shown and "\x1b" not in shown
    user.motte("approve", asked["id"])
    user.motte("approve", waiting(user)[0]["id"], "--for", "run")
    user.motte("deny", waiting(user)[0]["id"])
    assert waiting(user)[0]["argv"][-1] == "gone"
    assert motte.communicate("\n")[0] == "push a b \x1b[2J\n" * 3 + "126\n"
    assert decisions(user) == [("allow", "command", "once"), ("allow", "command", "run"),
                               ("deny", "command", None), ("deny", "withdrawn", None)]


def test_only_boxed_calls_get_the_box(user):
    private = user.write(user.home / "private", "seen\n")
    flags = user.policy(tools={
        "cat": {"args": {"boxed": [["-u"]], "deny": [["-n"]]}, "callers": ["agent", "inbox"],
                "sandbox": {"filesystem": {"read": [str(private)]}}}, **script(user, "inbox")})
    done = user.sh(f"""echo own >/tmp/own; cat /tmp/own {private}; cat -u /tmp/own {private}
                       cat -n /tmp/own; inbox 'cat {private}'""", *flags)
    assert done.stdout == "own\nseen\nseen\n"


def test_a_yes_for_a_tool_gives_the_agent_nothing(user, internet):
    site = internet.web(API, port=80, tls=False)
    curl = f"curl -s http://{API}/"
    flags = shell(user, {"network": {"egress": "ask"}}, {"network": {"allow": [FORUM]}})
    motte = user.start(f"echo; inbox '{curl}'; inbox '{curl}'; {curl} -o /dev/null; "
                       f"inbox 'motte-ask --allow {FORUM} please'", *flags)
    [asked] = waiting(user)
    assert (asked["tool"], asked["host"]) == ("inbox", API)
    assert f"from the box of the tool: inbox '{curl}'" in user.motte("requests").stdout
    user.motte("approve", asked["id"], "--for", "run")
    out, errors = motte.communicate()
    assert out == "ok\nok\n" and len(site.requests) == 2 and not user.events("grant")
    assert "a tool's box cannot ask for more than its policy grants" in errors


@pytest.mark.parametrize("reader", ["", "agent", "reader"])
def test_untrusted_content_tightens_every_box(user, internet, reader):
    internet.web(API, FORUM)
    forum = web(internet, {"host": FORUM, "untrusted": True, "methods": ["GET"]})
    flags = user.policy(tools={**script(user, "reader", sandbox=forum),
                               **script(user, "inbox", sandbox={**web(internet, API), **secret()}),
                               **script(user, "signer", "echo signed", ssh_agent=True)},
                        network={**forum["network"], "after_untrusted": "deny"})
    read = f"curl -so /dev/null https://{FORUM}"
    user.write("probe", f"{get()}; {get(more='-d x')}")
    first = {"": "", "agent": read, "reader": f"reader '{read}'"}[reader]
    done = user.sh(f"{first}\ninbox '. ./probe'; signer; true", *flags, env={"TOKEN": TOKEN})
    assert done.stdout.split() == (["200", "403"] if reader else ["200", "200", "signed"])


def test_a_new_call_brings_no_new_allowance(user, internet):
    site = internet.web(API)
    user.write("probe", get())
    done = user.sh("for i in 1 2 3; do inbox '. ./probe'; done",
                   *shell(user, {**web(internet, API), **secret(max_requests=2)}),
                   env={"TOKEN": TOKEN})
    assert done.stdout.split() == ["200", "200", "403"]
    user.write("data", b"x" * 400_000)
    for own, run in [({"limits": {"upload_mb": 1}}, {}), ({}, {"limits": {"upload_mb": 1}})]:
        site.requests.clear()
        user.sh(f"for i in 1 2 3; do inbox 'curl -sT data https://{API}/'; done; true",
                *shell(user, {**web(internet, {"host": API, "methods": ["PUT"]}), **own}, run))
        assert len(site.requests) == 2


HOG = "python3 -c 'import time; held = bytearray(200 << 20); time.sleep({}); print(1)'"


@pytest.mark.parametrize("own, run, survives", [({}, {}, True), ({"memory_mb": 64}, {}, False),
                                                ({"memory_mb": 900}, {"memory_mb": 64}, False)])
def test_a_tool_has_its_own_limits_within_those_of_the_run(user, own, run, survives):
    user.write("hog", HOG.format(0.2 if survives else 20))
    done = user.sh("inbox '. ./hog'; echo on", *shell(user, {"limits": own}, {"limits": run}))
    assert done.stdout == "1\n" * survives + "on\n"


def test_a_tools_wall_clock_ends_only_its_call(user):
    done = user.sh("inbox 'sleep 100'; echo $?", *shell(user, {"limits": {"wall_clock_s": 0.1}}))
    assert done.stdout == "124\n" and "inbox hit a limit: wall_clock" in done.stderr


STARTS = """
import shutil, subprocess
shutil.copy("/usr/bin/id", "/tmp/id")
loader = next(line.split()[-1] for line in open("/proc/self/maps") if "/ld-" in line)
for argv in (["id"], ["uname"], ["./id"], ["/tmp/id"], [loader, "./id"], [loader, "/usr/bin/uname"],
             [loader, "/proc/self/fd/0"]):
    try:
        print(subprocess.run(argv, stdout=subprocess.DEVNULL).returncode == 0)
    except PermissionError:
        print(False)
"""


@pytest.mark.parametrize("execute", [[], ["id"]])
def test_execute_leaves_only_its_programs(user, execute):
    user.write("id", Path(need("id")).read_bytes(), 0o755)
    files = {"execute": execute} if execute else {}
    flags = user.policy(tools={"python3": {"sandbox": {"filesystem": files}}})
    user.write("starts.py", STARTS)
    assert user.sh("python3 starts.py <id", *flags).stdout.split() == (
        ["True"] + [str(not execute)] * 5 + ["False"])


def test_execute_in_the_agents_box(user):
    flags = user.policy(filesystem={"execute": ["sh", "id"]}, tools={"uname": {}})
    assert user.sh("id >/dev/null && uname; ls", *flags, status=126).stdout == "Linux\n"


def test_no_box_is_handed_anothers_secret(user):
    file = user.write("token", TOKEN)
    tool = {"network": {"allow": [API]}, **secret()}
    done = user.sh("true", *shell(user, tool), "--env", "TOKEN", env={"TOKEN": TOKEN}, status=125)
    assert "tool 'inbox': secret 'api': its value is in $TOKEN too" in done.stderr
    done = user.sh("true", *shell(user, {"env": {"pass": ["TOKEN"]}}), "--secret", f"TOKEN@{API}",
                   env={"TOKEN": TOKEN}, status=125)
    assert "in the box of 'inbox'" in done.stderr
    assert user.sh("cat token", *shell(user)).stdout == TOKEN
    tool.update(secret(**{"from": f"file:{file}", "env": "TOKEN"}))
    assert user.sh("cat token; inbox 'cat token'", *shell(user, tool), status=1).stdout == ""


def test_the_agent_cannot_choose_what_a_tool_runs_or_reads(user):
    flags = shell(user)
    done = user.sh("true", *flags, "--write", user.top / "tools", status=125)
    assert "tool 'inbox': a box could change" in done.stderr
    shared = user.write(user.home / "shared/data/file", "data\n").parent
    user.write(user.home / "keys/file", "key\n")
    flags = [*shell(user, {"filesystem": {"read": [str(shared)]}}), "--write", shared.parent]
    done = user.sh(f"inbox 'cat {shared}/file'; cd {shared.parent}; mv data old; "
                   f"ln -s ../keys data; inbox 'cat {shared}/file'", *flags, status=125)
    assert done.stdout == "data\n"
    assert "a box may have created it" in user.sh("true", *flags, status=125).stderr
    user.start("echo; cat", *shell(user), "--write", shared.parent)
    assert "the tool 'inbox'" in user.motte("grant", "last", "--write", user.top / "tools",
                                            status=125).stderr


def test_a_tools_file_in_the_workspace_is_the_hosts_and_is_sensitive(user):
    user.write("deploy", "#!/bin/sh\necho as reviewed", 0o755)
    policy = user.write("motte.yaml", "sandbox: {tools: {deploy: {program: ./deploy}}}")
    done = user.sh("echo 'echo changed' >deploy; deploy", "-p", policy)
    assert done.stdout == "as reviewed\n" and user.events("file")[0]["sensitive"]


def test_a_tool_has_a_terminal_with_job_control(terminal):  # noqa: F811
    flags = " ".join(shell(terminal.user))
    terminal.type(f"motte run {flags} --env 'PS1=box> ' bash --norc")
    modes = terminal.ask("stty -g | md5sum", "box")
    assert terminal.ask("inbox 'stty size </dev/tty'", "box") == "40 100"
    terminal.type("inbox 'stty -echo; echo ready; read a </dev/tty; echo got $a; read a'")
    terminal.expect("^ready")
    terminal.press("C-z")
    terminal.expect("Stopped")
    assert terminal.ask("stty -g | md5sum", "box") == modes
    terminal.type("fg")
    terminal.expect("^inbox")
    terminal.type("quiet")
    terminal.expect("^got quiet")
    terminal.press("C-c")
    assert terminal.ask("echo $?", "box") == "130" and "\nquiet" not in terminal.screen()
    assert terminal.ask("stty -g | md5sum", "box") == modes


def test_a_call_is_confirmed_on_the_terminal(terminal):  # noqa: F811
    flags = " ".join(terminal.user.policy(
        tools=script(terminal.user, "vcs", 'echo did "$@"', args=RULES)))
    terminal.type(f"motte run {flags} vcs push 'a b'")
    terminal.expect(r"called by agent, in .*\n.*run vcs push 'a b'")
    terminal.type(terminal.expect(r"Type (\d+) once")[1])
    terminal.expect("^did push a b")
    terminal.assert_restored()


def test_the_resolved_policy_has_the_tools(user):
    written = {"git": {"callers": ["agent"], "args": RULES, "ssh_agent": True}}
    shown = json.loads(user.host(MOTTE, "check", "--json", user.policy(tools=written)[1]).stdout)
    tool = shown["sandbox"]["tools"]["git"]
    assert tool.pop("sandbox")["network"]["allow"] == [] and tool == written["git"]
