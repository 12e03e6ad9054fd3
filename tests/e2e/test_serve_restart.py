"""Sandboxes outlast their server, and the server reloads its configuration."""
import base64
import contextlib
import hashlib
import http.client
import json
import random
import signal
import socket
import ssl
import threading
import time
from urllib.parse import urlencode

import pytest

from conftest import need, wait_for
from serving import KEY, Box, Server, output
from test_boxes import running, unique_seconds
from test_serve import OTHER_KEY, configured, deeds
from test_serve_pause import stored
from test_serve_ports import listening, says_hello, websocket


def restartable(user, *flags):
    """A server whose port is given, and not chosen by the kernel."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return Server(user, *flags, "--listen", f"127.0.0.1:{port}")


def listed(server, key=None):
    return {box["sandboxID"]: box for box in server.ask("GET", "/v2/sandboxes", key=key)[1]}


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_server_finds_its_sandboxes_again(user, how):
    server = restartable(user, *user.policy(network={"allow": ["a.test", "b.test"]}))
    box = server.create(metadata={"job": "7"}, envVars={"WORD": "kept"}, timeout=1000,
                        network={"allowPublicTraffic": False})
    frozen, saved = server.create(autoResume={"enabled": True}), server.create()
    for each in box, frozen, saved:
        each.run("echo file >file")
    server.ask("PUT", box.path + "/network", {"denyOut": ["b.test"]})
    frozen.ask("pause")
    saved.ask("pause", memory=False)
    saved.ask("snapshots", name="work")
    before = listed(server)
    assert ("running sandboxes (1), paused ones (2) and snapshots (1)" in server.end(how)) \
        == (how == signal.SIGTERM)
    server.start_again()
    after = listed(server)
    assert before[box.id]["endAt"][:16] <= after[box.id]["endAt"] and list(before) == list(after)
    for description in *before.values(), *after.values():
        del description["endAt"]
    assert after == before
    assert box.run("echo $WORD") == "kept\n"
    assert box.visit(80).status == 403
    assert box.visit(80, E2b_Traffic_Access_Token=box.traffic_token).status == 502
    assert saved.ask("connect")[0] == 201
    copy = server.create(templateID="work")
    for each in box, frozen, saved, copy:
        assert each.run("cat file") == "file\n"
        each.kill()


def test_clients_reconnect_to_their_commands(user):
    server, seconds = Server(user), [unique_seconds() + str(i) for i in range(2)]
    started = server.js(f"""
      const box = await Sandbox.create();
      const run = async (script, options) =>
        (await box.commands.run(script, {{background: true, ...options}})).pid;
      console.log(JSON.stringify({{
        id: box.sandboxId,
        reader: await run('read line; echo got $line; cat; exit 3', {{stdin: true}}),
        flood: await run('until [ -e go ]; do sleep 0.01; done; seq 1000000; exit 4'),
        sleeper: await run('sleep {seconds[0]}'),
        terminal: (await box.pty.create({{cols: 80, rows: 24, onData() {{}}}})).pid,
        late: await run('sleep {seconds[1]}', {{timeoutMs: 1500}}),
      }}));
    """)
    server.end()
    user.motte("exec", json.loads(started)["id"], "--", "sh", "-c",
               "touch ~/go; sleep 0.2; while pgrep -x seq; do sleep 0.05; done")
    wait_for(lambda: not running(seconds[1]))
    assert running(seconds[0])
    server.start_again()
    server.js(f"const had = {started};" + """
      const box = await Sandbox.connect(had.id);
      const pids = async () => (await box.commands.list()).map(one => one.pid);
      await until(async () => (await pids()).length == 3);
      assert.deepEqual((await pids()).sort(), [had.reader, had.sleeper, had.terminal].sort());
      assert((await box.commands.list()).some(one => /read line/.test(one.args)));

      const reader = await box.commands.connect(had.reader);
      await box.commands.sendStdin(had.reader, 'it\\nmore');
      await box.commands.closeStdin(had.reader);
      await assert.rejects(reader.wait(), {exitCode: 3, stdout: 'got it\\nmore'});

      const flood = await (await box.commands.connect(had.flood)).wait().catch(error => error);
      assert(flood.exitCode == 4 && flood.stdout.endsWith('999999\\n1000000\\n'));
      await assert.rejects(box.commands.connect(had.flood), /no such command/);
      await assert.rejects((await box.commands.connect(had.late)).wait(), /past its timeout/);

      let screen = '';
      const terminal = await box.pty.connect(had.terminal,
                                             {onData: data => screen += Buffer.from(data)});
      await box.pty.resize(had.terminal, {cols: 99, rows: 33});
      await box.pty.sendInput(had.terminal, Buffer.from('stty size; exit\\n'));
      await terminal.wait();
      assert.match(screen, /33 99/);
      assert(await box.commands.kill(had.sleeper));
    """)
    wait_for(lambda: not running(seconds[0]))
    found = [event for event in user.events("action") if "missed_bytes" in event]
    execs = {event["id"] for event in user.events("action") if event.get("action") == "exec"}
    assert {event["exec"] for event in found} <= execs
    assert [event["missed_bytes"] for event in found if event["missed_bytes"]] \
        == [len("".join(f"{n}\n" for n in range(1, 1000001))) - (192 << 10)]


def test_servers_on_one_state_folder_keep_to_their_own(user):
    first, twin = Server(user), Server(user)
    box = first.create()
    box.ask("snapshots", name="work")
    first.end()
    others = [twin, Server(user), Server(user, "--listen", first.port, key=OTHER_KEY)]
    for other in others:
        assert listed(other) == {} and other.ask("GET", "/snapshots")[1] == []
    assert "have left sandboxes (1) and snapshots (1)" in [
        other.end(signal.SIGINT) for other in others][1]
    first.start_again()
    assert box.run("echo alive") == "alive\n" and len(first.ask("GET", "/snapshots")[1]) == 1


def test_ctrl_c_leaves_no_process_and_says_what_it_keeps(user):
    for server, kept in (Server(user), 0), (restartable(user), 2):
        boxes = plain, frozen, pausing = [server.create(autoPause=i == 2) for i in range(3)]
        seconds = unique_seconds()
        for box in boxes:
            box.run(f"echo file >file; sleep {seconds} &")
        frozen.ask("pause")
        plain.ask("snapshots")
        said = server.end(signal.SIGINT)
        assert not running(seconds) and stored(user).count("boxes") == kept
        assert "paused ones (2) and snapshots (1)" in said if kept else stored(user) == []
    server.start_again()
    assert [box.ask("connect")[0] for box in boxes] == [404, 201, 201]
    assert frozen.run("cat file") == pausing.run("cat file") == "file\n"


def test_a_reload_changes_tenants_keys_and_templates(user):
    def reload(one, two=None, **top):
        configured(user, one, two, allow_tenants_without_kvm=True, **top)
        return server.reload()

    both = {"templates": {"base": {}, "extra": {}}}
    server = Server(user, *configured(user, both, {}, allow_tenants_without_kvm=True))
    box, extra = server.create(), server.create(templateID="extra")
    theirs, seconds = server.create(OTHER_KEY), unique_seconds()
    extra.run(f"echo file >file; sleep {seconds} &")
    waiting, cut = [each.start("until [ -e go ]; do sleep 0.02; done; echo went")
                    for each in (box, theirs)]
    next(waiting), next(cut)

    assert "unknown key 'oops'" in reload({"oops": 1})
    assert "only a restart" in reload(both, {}, domain="other.test")
    assert extra.state() == theirs.state() == "running"

    new_key = "e2b_" + "9" * 40
    user.write(user.top / "two.key", new_key)
    policy = user.policy(env={"set": {"WORD": "new"}})[1]
    user.write(user.top / "serve.yaml", json.dumps({
        "version": 1, "allow_tenants_without_kvm": True, "tenants": {
            "two": {"key_file": "two.key"},
            "one": {"key_env": "E2B_API_KEY", "templates": {"base": {"policy": policy}}}}}))
    assert "reloaded" in server.reload()
    with pytest.raises(http.client.IncompleteRead):
        list(cut)
    assert server.ask("GET", theirs.path, key=OTHER_KEY)[0] == 401
    assert server.open("GET", "/health", headers=theirs.headers).status == 401
    theirs = Box(server, server.ask("GET", theirs.path, key=new_key)[1], new_key)
    assert theirs.run("echo $WORD") == "\n" and server.create().run("echo $WORD") == "new\n"
    assert extra.state() is None
    wait_for(lambda: not running(seconds))
    box.run("touch go")
    assert output(waiting) == b"went\n"

    assert "reloaded" in reload(both)
    assert server.ask("GET", theirs.path, key=new_key)[0] == 401
    assert server.open("GET", "/health", headers=theirs.headers).status == 502
    assert extra.ask("connect")[0] == 201 and extra.run("cat file") == "file\n"
    assert server.process.poll() is None


def test_a_key_is_replaced_while_both_work(user):
    def write(*keys):
        return user.write(user.top / "keys", "".join(f"{key}\r\n" for key in keys))

    def statuses(box):
        """Of the key, the access token, the traffic token and a signed URL."""
        signed = hashlib.sha256(f"file:read::{box.headers['X-Access-Token']}".encode()).digest()
        query = urlencode({"path": "file",
                           "signature": "v1_" + base64.b64encode(signed).decode().rstrip("=")})
        return [server.ask("GET", box.path, key=box.key)[0],
                server.open("GET", "/files?path=file", headers=box.headers).status,
                box.visit(3000, X_Forwarded_For="192.0.2.1",
                          E2b_Traffic_Access_Token=box.traffic_token).status,
                server.open("GET", f"/files?{query}").status]

    server = Server(user, "--key-file", write(KEY), key=None)
    old = server.create(KEY)
    old.run("echo file >file")
    old.start("python3 -m http.server 3000")
    wait_for(lambda: statuses(old) == [200] * 4)
    first, cut = [old.start(f"until [ -e {name} ]; do sleep 0.02; done; echo went")
                  for name in ("first", "second")]
    next(first), next(cut)
    assert server.ask("GET", old.path, key=OTHER_KEY)[0] == 401

    write(OTHER_KEY, KEY)
    assert "reloaded" in server.reload()
    new = Box(server, server.ask("GET", old.path, key=OTHER_KEY)[1], OTHER_KEY)
    assert statuses(old) == statuses(new) == [200] * 4
    new.run("touch first")
    assert output(first) == b"went\n"
    second = new.start("until [ -e second ]; do sleep 0.02; done; echo went")
    next(second)

    write(OTHER_KEY)
    assert "reloaded" in server.reload()
    assert statuses(old) == [401, 401, 403, 401] and statuses(new) == [200] * 4
    new.run("touch second")
    assert output(second) == b"went\n"
    with pytest.raises(http.client.IncompleteRead):
        list(cut)


def test_a_reload_replaces_the_certificate(user):
    certificate, key = user.top / "tls.crt", user.top / "tls.key"

    def renew():
        user.host(need("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "group:P-256",
                  "-nodes", "-keyout", key, "-out", certificate, "-subj", "/CN=api.test")
        return certificate.read_text()

    first = renew()
    server = Server(user, "--tls-certificate", certificate, "--tls-key", key)
    certificate.write_text("damaged")
    assert "stays as it was" in server.reload()
    assert ssl.get_server_certificate(("127.0.0.1", server.port)) == first
    second = renew()
    assert "reloaded" in server.reload()
    assert ssl.get_server_certificate(("127.0.0.1", server.port)) == second != first


def test_a_client_that_leaves_gets_no_snapshot_and_no_fork(user):
    server = Server(user)
    box = server.create()
    for what in "snapshots", "fork":
        with server.dial() as line:
            line.sendall(f"POST {box.path}/{what} HTTP/1.1\r\nX-API-Key: {KEY}\r\n\r\n".encode(),
                         socket.MSG_MORE)  # so that it arrives with the hang-up
        wait_for(lambda: "snapshot" in deeds(user))
        assert box.run("echo alive") == "alive\n"
    wait_for(lambda: stored(user) == ["boxes"])


@pytest.mark.soak
def test_kills_at_random_moments_lose_no_file_and_leave_nothing(user):
    server = Server(user, *configured(user, {"templates": {"base": {"start": "true"}}}))
    box = server.create()
    steps = [("pause", {}), ("connect", {}), ("snapshots", {}), ("pause", {"memory": False}),
             ("fork", {"count": 2}), ("connect", {}), ("fork", {})]

    def work(first):
        with contextlib.suppress(OSError, http.client.HTTPException, ValueError):
            for what, request in steps[first:] + steps:
                box.ask(what, **request)
                server.ask("POST", "/sandboxes", {})

    for turn in range(40):
        box.run(f"echo {turn} >>file; head -c {turn % 3 * 10}M /dev/zero >large")
        worker = threading.Thread(target=work, args=[random.randrange(len(steps))])
        worker.start()
        time.sleep(random.uniform(0, 0.15))
        server.process.kill()
        server.process.wait()
        worker.join()
        server.start_again()
        assert box.ask("connect")[0] in (200, 201)
        assert box.run("cat file").split() == [str(i) for i in range(turn + 1)]
        for other in listed(server).keys() - {box.id}:
            assert server.ask("DELETE", f"/sandboxes/{other}")[0] == 204
        for snapshot in server.ask("GET", "/snapshots")[1]:
            assert server.ask("DELETE", f"/templates/{snapshot['snapshotID']}")[0] == 204
    box.kill()
    wait_for(lambda: stored(user) == [])


def test_a_server_waits_for_the_one_that_is_still_stopping(user):
    server = restartable(user)
    box, old = server.create(), server.process
    events = box.start("echo; sleep 1")
    next(events)
    old.send_signal(signal.SIGTERM)

    def has_closed_its_port():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.port))
    wait_for(has_closed_its_port)
    server.start_again()
    assert list(listed(server)) == [box.id]


def test_a_reload_ends_public_visits_and_leaves_a_running_box_as_it_was(user):
    def configure(base, **top):
        return configured(user, {"templates": {"base": base}}, **top)

    server = Server(user, *configure({}, public_ports=True))
    box = listening(server.create())
    with websocket(box) as visitor:
        assert says_hello(visitor)
        configure({"workspace": str(user.work)})
        assert "reloaded" in server.reload()
        assert visitor.recv(1) == b""
    assert box.run("pwd") == "/home/user\n"
    assert server.create().run("pwd") == f"{user.work}\n"


def test_a_resume_follows_a_tighter_policy_and_the_quota_of_starts(user):
    policy = user.policy(network={"allow": ["a.test", "b.test"]})[1]
    server = Server(user, *configured(user, {"starts_per_minute": 2,
                                             "templates": {"base": {"policy": policy}}}))
    box = server.create(network={"allowOut": ["a.test", "b.test"]})
    user.write(policy, json.dumps({"sandbox": {"network": {"allow": ["a.test"]}}}))
    for status in 201, 429:
        box.ask("pause", memory=False)
        assert box.ask("connect")[0] == status
