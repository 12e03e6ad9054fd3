"""`motte serve` as its operator meets it: tenants, quotas, bad requests, stops and crashes."""
import fcntl
import gzip
import hashlib
import json
import os
import resource
import signal
import socket
import subprocess
import termios
from datetime import datetime
from pathlib import Path

import pytest

from conftest import MOTTE, SOURCE, need, wait_for
from serving import KEY, Server, envelope, messages, output
from test_boxes import running, unique_seconds

OTHER_KEY = "e2b_" + "abcdefabcd" * 4


def configured(user, one=None, two=None, **top):
    """Flags for a configuration with one tenant, or with two."""
    tenants = {"one": {"key_env": "E2B_API_KEY", **(one or {})}}
    if two is not None:
        tenants["two"] = {"key_sha256": hashlib.sha256(OTHER_KEY.encode()).hexdigest(), **two}
    return ["--config", user.write(user.top / "serve.yaml",
                                   json.dumps({"version": 1, "tenants": tenants, **top}))]


def templates(user, **sandbox):
    return {"templates": {"base": {"policy": user.policy(**sandbox)[1]}}}


def refusal(user, *flags, key=KEY):
    return user.motte("serve", "--listen", "0", *flags, env={"E2B_API_KEY": key}, status=125).stderr


def test_tenants_cannot_see_or_reach_each_other(user):
    server = Server(user, *configured(user, {"templates": {"base": {}, "own": {}}}, {},
                                      allow_tenants_without_kvm=True))
    mine, theirs = server.create(templateID="own"), server.create(OTHER_KEY)
    assert server.ask("POST", "/v2/sandboxes", {"templateID": "own"}, OTHER_KEY)[0] == 404
    for key, box in [(KEY, mine), (OTHER_KEY, theirs)]:
        [listed] = server.ask("GET", "/v2/sandboxes", key=key)[1]
        assert listed["sandboxID"] == box.id
    stat = ("POST", "/filesystem.Filesystem/Stat", {"path": "/"})
    for headers, status in [(mine.headers, 200), (theirs.headers, 401), ({}, 401)]:
        assert server.ask(*stat, headers={**headers, "E2b-Sandbox-Id": mine.id,
                                          "Content-Type": "application/json"})[0] == status
    metrics = server.open("GET", "/metrics").read().decode()
    assert "motte_boxes 2\n" in metrics and mine.id not in metrics and '"one"' not in metrics
    for method, rest, status in [("GET", "", 200), ("POST", "/connect", 200),
                                 ("POST", "/timeout", 204), ("DELETE", "", 204)]:
        assert [server.ask(method, mine.path + rest, {"timeout": 60}, key)[0]
                for key in [OTHER_KEY, "", KEY[:-1], KEY]] == [404, 401, 401, status]


def test_what_a_server_will_not_start_with(user):
    assert "allow_tenants_without_kvm" in refusal(user, *configured(user, two={}))
    emulated = templates(user, boundary="microvm")
    emulated["templates"]["base"]["emulate"] = True
    assert "microvm` on KVM" in refusal(user, *configured(user, emulated, emulated))
    for shared in [{"filesystem": {"write": [str(user.work)]}}, {"filesystem": {"home": "kept"}},
                   {"filesystem": {"caches": ["~/.npm"]}}, {"network": {"publish": [3000]}}]:
        assert "shared with other tenants" in refusal(user, *configured(
            user, templates(user, **shared), {}, allow_tenants_without_kvm=True))
    for inputs in "live", "direct":
        tenant = templates(user, filesystem={"inputs": inputs})
        tenant["templates"]["base"]["workspace"] = str(user.work)
        assert f"`inputs: {inputs}` could be shared" in refusal(
            user, *configured(user, tenant, {}, allow_tenants_without_kvm=True))
        Server(user, *configured(user, templates(user, **shared)))
    assert "per_task" in refusal(user, *user.policy(lifetime="per_task"))
    assert "`motte desktop" in refusal(user, *user.policy(boundary="vm"))
    assert "at least 16" in refusal(user, key="short")
    assert "same key" in refusal(user, *configured(user, two={}), key=OTHER_KEY)
    assert "cannot be used with" in refusal(user, *configured(user), "-p", "python")
    assert "choose another" in refusal(user, "--listen", Server(user).port)


def test_a_configuration_is_checked_without_starting_anything(user):
    def check(keys, status, memory_mb=1024, **tenant):
        user.write(user.top / "keys", keys)
        path = user.write(user.top / "serve.yaml", json.dumps({
            "capacity": {"memory_mb": memory_mb}, "allow_tenants_without_kvm": True, "tenants": {
                "one": {"key_file": "keys", **tenant}, "two": {"key_env": "E2B_API_KEY"}}}))
        return user.motte("serve", "--check", "--config", path, env={"E2B_API_KEY": OTHER_KEY},
                          status=status).stderr

    assert "is valid" in check(f"{KEY}\n\n{KEY}2\n", 0)
    assert "is valid" in check(KEY, 0, **templates(user, filesystem={"image": "localhost/absent"}))
    assert "a box needs 528 MiB" in check(KEY, 125, memory_mb=256)
    for keys, words in [("\n", "at least 16"), (f"{KEY}\nshort", "at least 16"),
                        (f"{KEY} {KEY}2", "one word"), (f"{KEY}\n{KEY}2\n{KEY}3", "too many"),
                        (f"{KEY}\n{OTHER_KEY}", "same key")]:
        assert words in check(keys, 125)
    assert "too many" in refusal(user, key=f"{KEY}\n{OTHER_KEY}")


def test_a_template_is_checked_again_after_an_edit(user):
    own = templates(user)
    server = Server(user, *configured(user, own, {}, allow_tenants_without_kvm=True))
    server.create()
    Path(own["templates"]["base"]["policy"]).write_text("sandbox: {filesystem: {home: kept}}")
    status, error = server.ask("POST", "/sandboxes", {})
    assert status == 500 and "kept" not in error["message"]
    assert "shared with other tenants" in next(line for line in server.process.stderr
                                               if "did not start" in line)


def test_a_box_has_neither_the_key_nor_the_servers_folder(user):
    user.write("plain.txt", "plain")
    key_file = user.write("key", f"\ufeff{KEY}\r\n")
    look = f"cat {user.work}/plain.txt {key_file} 2>/dev/null; printenv E2B_API_KEY"
    assert Server(user, *user.policy(env={"pass": ["E2B_API_KEY"]})).create().run(look) == ""
    granted = Server(user, "--key-file", key_file, *user.policy(filesystem={"read": ["."]}),
                     key=None)
    assert granted.create(KEY).run(look) == "plain"


def test_a_box_has_no_other_templates_sources(user):
    for name in ["plain.txt", "token", "shop.db", "shop.db-wal"]:
        user.write(name, name)
    owner = user.write(user.top / "owner.yaml", json.dumps({"sandbox": {
        "network": {"allow": ["api.example.com"]},
        "credentials": {"secrets": {"api": {"from": f"file:{user.work}/token", "env": "TOKEN",
                                            "hosts": ["api.example.com"]}}},
        "data": {"shop": {"from": f"sqlite:{user.work}/shop.db", "views": ["sales"]}}}}))
    for more, seen in [({}, "plain.txtshop.dbshop.db-waltoken"),
                       ({"owner": {"policy": str(owner)}}, "plain.txt")]:
        flags = configured(user, {"templates": {"base": {"workspace": str(user.work)}, **more}})
        assert Server(user, *flags).create().run("cat plain.txt shop* token 2>/dev/null") == seen


def test_a_narrowed_box_cannot_ask_for_more(user):
    server = Server(user, *user.policy(network={"allow": ["*.example.com"]}))
    ask = "motte-ask --allow b.example.com please 2>&1"
    for wish in [{"allow_internet_access": False}, {"network": {"allowOut": ["a.example.com"]}}]:
        box = server.create(**wish)
        assert "restricted by its client, and that excluded b.example.com" in box.run(ask)
        assert user.events("run.start")[0]["narrowed"] and not user.events("request")
    user.motte("grant", "last", "--allow", "b.example.com")
    assert "you may now" in box.run(ask)
    server.create().start("motte-ask --allow other.test please")
    wait_for(lambda: user.events("request"))
    assert "narrowed" not in user.events("run.start")[0]


def deeds(user):
    return [event["action"] for event in user.events("action") if "action" in event]


def test_the_record_says_whose_a_box_was_and_why_it_ended(user):
    server = Server(user)
    for why, end in [("kill", lambda box: box.kill()),
                     ("expire", lambda box: server.ask("POST", box.path + "/timeout",
                                                       {"timeout": 0})),
                     ("shutdown", lambda box: server.process.terminate())]:
        end(server.create(metadata={"job": why}))
        wait_for(lambda: user.events("run.end"))
        assert deeds(user) == ["create", why]
        assert f'for the tenant default; from the template base; metadata {{"job":"{why}"}}' \
            in user.motte("log", "last").stdout
    large = {"job": "\x7fé" * 10000}
    assert Server(user).create(metadata=large).run("echo fine") == "fine\n"
    assert user.events("action")[0]["metadata"] == large


def test_a_command_past_the_memory_limit_leaves_the_box_its_files(user):
    box = Server(user, *user.policy(limits={"memory_mb": 64})).create()
    *_, last = box.start("echo file >kept; exec python3 -c \"b = b'x' * (200 << 20); "
                         "__import__('time').sleep(9)\"")
    assert "error" not in last or "hit its memory limit" in last["error"]["message"]
    assert "memory" in json.dumps(user.events("limit")) and box.run("cat kept") == "file\n"


def test_the_client_is_told_which_limit_ended_its_box(user):
    box = Server(user, *user.policy(limits={"disk_mb": 8})).create()
    *_, last = box.start("for i in 1 2 3 4; do head -c 7M /dev/zero >$i; done; sleep 9")
    assert last["error"] == {"code": "unavailable",
                             "message": "the sandbox has ended, after it hit its disk limit"}


def test_a_run_that_is_too_large_takes_no_other_with_it(user):
    server = Server(user, *configured(user, {"keep_mb": 1}))
    runs = []
    for size in [0, 2000000, 0]:
        box = server.create()
        runs.append(box.run(f"printf $MOTTE_RUN; head -c {size} /dev/zero").rstrip("\0"))
        assert server.metric("motte_runs_removed_total") == 0
        box.kill()
    wait_for(lambda: server.metric("motte_runs_removed_total") == 1)
    assert {path.name for path in user.state.glob("runs/*")} == {runs[0], runs[2]}
    said = next(line for line in server.process.stderr if "removed" in line)
    assert runs[1] in said and "of tenant one, which exceeded its keep_mb" in said


def test_quotas(user):
    server = Server(user, *configured(user, {"max_boxes": 2, "starts_per_minute": 3,
                                             "max_lifetime": "100s"}))

    def refused(**request):
        status, error = server.ask("POST", "/v2/sandboxes", request)
        return f"{status} {error.get('message')}"

    first, second = server.create(timeout=100), server.create(timeout=2 ** 60)
    began, ends = (datetime.fromisoformat(server.ask("GET", second.path)[1][name][:-1])
                   for name in ["startedAt", "endAt"])
    assert (ends - began).total_seconds() == 100
    assert refused().startswith("429 this key may have 2 sandboxes")
    first.kill()
    server.create().kill()
    assert refused().startswith("429 this key may create 3")
    ends = server.ask("GET", second.path)[1]["endAt"]
    assert server.ask("POST", second.path + "/timeout", {"timeout": 100})[0] == 204
    assert server.ask("GET", second.path)[1]["endAt"] == ends
    assert server.metric("motte_quota_refusals_total") == 2


@pytest.mark.parametrize("retention, left", [({"keep_runs": 2}, 2), ({"keep_mb": 1}, 1),
                                             ({"keep_for": "1s"}, 0)])
def test_old_records_go_and_no_others(user, retention, left):
    user.sh("true")
    own = [run["id"] for run in user.runs()]
    served = []
    for flags in [[], configured(user)]:  # the second server's tenant has another name
        server = Server(user, *flags)
        for _ in range(3 if flags else 1):
            box = server.create()
            (served if flags else own).append(box.run("printf $MOTTE_RUN"))
            box.run("head -c 600000 /dev/zero")
            box.kill()
    assert len(user.runs()) == 5
    live = Server(user, *configured(user, retention)).create().run("printf $MOTTE_RUN")
    wait_for(lambda: {path.name for path in user.state.glob("runs/*")} ==
             {*own, live, *served[3 - left:]})


def test_the_operator_can_reset_and_stop_a_sandbox(user):
    server = Server(user)
    box = server.create()
    assert box.run("touch left; ls") == "left\n"
    user.motte("reset", box.id)
    assert box.run("ls; echo fresh") == "fresh\n"
    user.motte("stop", box.id)
    wait_for(lambda: server.ask("GET", box.path)[0] == 404)
    assert len(list(user.state.glob("runs/*/served.json"))) == 2


def test_a_box_that_nobody_waits_for_ends(user):
    server = Server(user)
    with server.dial() as line:
        line.sendall(f"POST /sandboxes HTTP/1.1\r\nX-API-Key: {KEY}\r\n\r\n".encode(),
                     socket.MSG_MORE)  # so that it arrives with the hang-up
    wait_for(lambda: server.metric("motte_boxes_started_total") > server.metric("motte_boxes"))
    assert len(list(user.state.glob("runs/*/served.json"))) == 1


def answer_to(server, request):
    with server.dial() as line:
        line.sendall(request)
        return line.makefile("rb").read().decode()


def test_bad_requests_are_refused_and_harm_nobody(user):
    server = Server(user)
    box = server.create()
    post = f"POST /sandboxes HTTP/1.1\r\nConnection: close\r\nX-API-Key: {KEY}\r\n".encode()
    slow = [server.dial() for _ in range(3)]
    slow[0].sendall(post)
    slow[1].sendall(post + b"Content-Length: 2\r\n\r\n{")
    for request, expected in [
            (b"\x05\x01 not HTTP\r\n\r\n", "400"), (post + b"A: " + b"a" * 70000, "400"),
            (post + b"Content-Length: 1000000000\r\n\r\n", "413"),
            (post + b"Transfer-Encoding: chunked\r\n\r\n40000\r\n" + b" " * 200000, "413"),
            (post + b"Transfer-Encoding: chunked\r\n\r\nxyz\r\n", "400"),
            (post + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n", "400"),
            (post + b"Origin: http://page.example.com\r\n\r\n", "403"),
            (b"GET /metrics HTTP/1.0\r\nHost: rebound.example.com\r\n\r\n", "403"),
            (b"GET /health HTTP/1.0\r\nHost: localhost:80\r\n\r\n", "200"),
            (b"GET /v3/unheard-of HTTP/1.0\r\n\r\n", "501")]:
        assert answer_to(server, request).split()[1] == expected, request[:200]
    head = answer_to(server, b"HEAD /health HTTP/1.0\r\nHost: localhost\r\n\r\n")
    assert head.split()[1] == "200" and head.endswith("\r\n\r\n")
    for body in ["{", "[]", "[" * 50000, '{"timeout": -1}', '{"timeout": "1"}', '{"metadata": 1}',
                 '{"envVars": {"A=B": ""}}', '{"envVars": {"A": "\\u0000"}}', '{"network": []}',
                 '{"network": {"allowOut": ["not a host"]}}']:
        assert server.ask("POST", "/sandboxes", body)[0] == 400, body[:50]
    stream = {**box.headers, "Content-Type": "application/connect+json"}
    for body in [b"", b"\0\0\0\0\x09{}", envelope({}), envelope({"process": {"cmd": "missing"}}),
                 envelope({"process": {"cmd": "sh", "args": [1]}})]:
        [last] = messages(server.open("POST", "/process.Process/Start", body, stream))
        assert last["error"]["code"] == "invalid_argument"
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    for query, body, more in [
            ("path=a", b"--x\r\n\r\ncut short", form), ("", b"no path", {}),
            ("path=a%00b", b"", {}),
            ("path=a", gzip.compress(b"text")[:-4], {"Content-Encoding": "gzip"})]:
        assert server.open("POST", f"/files?{query}", body, {**box.headers, **more}).status == 400
    assert box.run("echo fine") == "fine\n"
    assert [line.recv(12) for line in slow] == [b"HTTP/1.1 408", b"HTTP/1.1 408", b""]


def test_idle_strangers_do_not_keep_a_tenant_out(user):
    server = Server(user, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    strangers = [server.dial() for _ in range(300)]
    assert server.create().run("echo in") == "in\n"
    assert server.metric("motte_connections") <= 32 and strangers[0].recv(1) == b""


def test_a_client_that_does_not_read_holds_up_only_its_command(user):
    server = Server(user)
    box = server.create()
    flood = box.start("head -c 40000000 /dev/zero; touch done")
    download = server.open("GET", "/files?path=/usr/bin/python3", headers=box.headers)
    wait_for(lambda: server.metric("motte_buffered_bytes") > 250000)
    assert box.run("sleep 0.3; ls") == "" and server.metric("motte_buffered_bytes") < 4 << 20
    assert len(output(flood)) == 40000000 and box.run("ls") == "done\n"
    assert download.read() == Path("/usr/bin/python3").read_bytes()
    box.kill()
    assert any(event.get("kept", {}).get("stdout", {}).get("omitted") == 40000000 - (8 << 20)
               for event in user.events("action"))


def test_a_stop_lets_commands_finish(user):
    server = Server(user)
    idle, busy, seconds = server.create(), server.create(), unique_seconds()
    idle.run(f"sleep {seconds} &")
    events = busy.start(f"sleep 1{seconds}; echo finished")
    wait_for(lambda: running(seconds) and running(f"1{seconds}"))
    server.process.terminate()
    wait_for(lambda: not running(seconds))
    with pytest.raises(ConnectionRefusedError):
        server.dial()
    os.kill(*running(f"1{seconds}"), signal.SIGINT)
    assert output(events).endswith(b"finished\n")
    assert server.process.wait(30) == 0
    for run in user.runs():
        user.motte("verify", run["id"])


def test_only_the_hangup_of_its_terminal_stops_it(user):
    master, slave = os.openpty()
    server = Server(user, stdin=slave, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY))
    os.close(slave)
    box = server.create()
    assert "reloaded" in server.reload()
    assert box.run("echo alive") == server.create().run("echo alive") == "alive\n"
    os.close(master)
    assert server.process.wait(30) == 0 and list(user.state.glob("boxes/*")) == []


def test_a_crash_leaves_no_orphan_and_loses_no_record(user):
    server = Server(user)
    seconds = unique_seconds()
    box = server.create(timeout=2)
    events = box.start(f"echo so far; sleep {seconds}")
    assert output([next(events), next(events)]) == b"so far\n"
    wait_for(lambda: running(seconds))
    assert running(f"--name={box.id}")
    server.process.kill()
    server.process.communicate(timeout=30)  # its helpers hold these pipes
    wait_for(lambda: not running(seconds) and not running(f"--name={box.id}"))
    assert list(user.state.glob("boxes/*")) == [] and user.events()[-1]["type"] == "run.end"
    assert deeds(user) == ["create", "exec", "expire"]
    [rest] = [event for event in user.events("action") if event.get("unfinished")]
    assert user.motte("log", "last", "--kept", rest["kept"]["stdout"]["hash"]).stdout == "so far\n"
    user.motte("verify", "last")


def test_the_front_is_confined_and_stops_without_its_launcher(user):
    server = Server(user)
    server.create()
    pid = server.process.pid
    status = dict(line.split(":\t") for line in Path(f"/proc/{pid}/status").read_text().splitlines()
                  if ":\t" in line)
    assert (status["NoNewPrivs"], status["Seccomp"], int(status["CapEff"], 16)) == ("1", "2", 0)
    [launcher] = [child for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
                  if Path(f"/proc/{child}/comm").read_text() == "motte-launcher\n"]
    os.kill(int(launcher), signal.SIGKILL)
    assert server.process.wait(30) == 125 and user.events()[-1]["type"] == "run.end"


def test_a_unix_socket_and_the_word_to_systemd(user):
    path = user.top / "api"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(user.top / "notify"))
        manager.settimeout(30)
        for _ in range(2):  # the second finds the first's socket in its way
            process = subprocess.Popen([MOTTE, "serve", "--listen", f"unix:{path}"], **user.options(
                env={"E2B_API_KEY": KEY, "NOTIFY_SOCKET": manager.getsockname()}))
            user.started.append(process)
            assert manager.recv(100) == b"READY=1"
            curl = [need("curl"), "-s", "--unix-socket", path, "-d{}", "http://motte/sandboxes"]
            assert json.loads(user.host(*curl).stdout)["code"] == 401
            assert "sandboxID" in user.host(*curl, "-H", f"X-API-Key: {KEY}").stdout
            process.kill()
            process.communicate()


def test_the_configuration_in_the_manual_is_one(user):
    text = (SOURCE / "docs/integrations/e2b.md").read_text().split("```yaml\n")[1].split("```")[0]
    for name in ["analysis.yaml", "research.key", "datasets/rows.csv"]:
        user.write(name, KEY if name.endswith("key") else "{}")
    server = Server(user, "--config", user.write("serve.yaml", text), key=None)
    assert server.create(KEY, templateID="analysis").run("ls") == "rows.csv\n"
