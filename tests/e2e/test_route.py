"""`motte route` in front of real servers."""
import fcntl
import hashlib
import http.client
import http.server
import json
import os
import select
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import test_code_interpreter
from conftest import wait_for
from routing import PORT, Router, cluster  # noqa: F401
from serving import KEY, output
from test_serve_many import prefix_of
from test_serve_mcp import CONNECT, post
from test_serve_ports import listening, says_hello, seen, websocket
from test_serve_templates import HELPERS, root  # noqa: F401

SMALL = {"memory_mb": 560, "box_memory_mb": 120}  # room for three boxes
TWO_BOXES = """
const once = {retries: 0}, create = async isDoomed => {
  for (let i = 0; i < 50; i++) {
    const box = await Sandbox.create(once);
    if (box.sandboxId.startsWith(process.env.PREFIX) === isDoomed) return box;
    await box.kill();
  }
};
const [doomed, spared] = await Promise.all([create(true), create(false)]);
const stream = await doomed.commands.run('echo begun; sleep 60', {background: true});
await until(() => stream.stdout);
const listed = async () => (await Sandbox.list(once).nextItems()).map(box => box.sandboxId);
"""


def about(server):
    return {"PID": str(server.process.pid), "PREFIX": server.ask("GET", "/load")[1]["id_prefix"]}


def test_the_e2b_client_works_as_against_one_server(cluster):  # noqa: F811
    router = cluster()
    router.js(CONNECT + """
      const boxes = [];
      for (const number of '0123') boxes.push(await Sandbox.create({metadata: {number}}));
      assert.equal(new Set(boxes.map(box => box.sandboxId.slice(0, 8))).size, 2);
      const large = require('node:crypto').randomBytes(6 << 20);
      for (const box of boxes.slice(0, 2)) {
        const cat = await box.commands.run('cat', {background: true, stdin: true});
        await box.commands.sendStdin(cat.pid, box.sandboxId);
        await until(() => cat.stdout === box.sandboxId);
        await cat.kill();
        await box.files.write('large', new Blob([large]));
        assert(large.equals(await box.files.read('large', {format: 'bytes'})));
        const form = new FormData();
        form.append('file', new Blob([large]));
        assert((await fetch(await box.uploadUrl('/home/user/signed'),
                            {method: 'POST', body: form})).ok);
        assert(large.equals(Buffer.from(
          await (await fetch(await box.downloadUrl('/home/user/signed'))).arrayBuffer())));
        assert.equal((await fetch(await box.downloadUrl('large') + 'x')).status, 401);
      }

      const pages = async options => {
        const list = Sandbox.list(options), found = [];
        while (list.hasNext) found.push((await list.nextItems()).map(box => box.metadata.number));
        return found.map(page => page.join('')).join(' ');
      };
      assert.deepEqual([await pages(), await pages({limit: 3}), await pages({limit: 1}),
                        await pages({limit: 2, order: 'asc'}),
                        await pages({query: {metadata: {number: '1'}}})],
                       ['3210', '321 0', '3 2 1 0', '01 23', '1']);
      await assert.rejects(Sandbox.list({apiKey: 'e2b_' + '1'.repeat(40)}).nextItems(), /nauthor/);

      for (const box of boxes.slice(2)) {
        await box.files.write('note', box.sandboxId);
        await box.pause();
        await box.connect();
        const {snapshotId} = await box.createSnapshot();
        const copy = await Sandbox.create(snapshotId), [fork] = await box.fork();
        for (const each of [box, copy, fork])
          assert.equal(await out(each, 'cat note'), box.sandboxId);
      }
      const snapshots = Sandbox.listSnapshots({limit: 1});
      for (const page of [await snapshots.nextItems(), await snapshots.nextItems()])
        assert(page.length === 1 && await Sandbox.deleteSnapshot(page[0].snapshotId));
      assert(!snapshots.hasNext);
      await assert.rejects(Sandbox.create('absent'), /no template 'absent'/);
      assert.deepEqual([await boxes[0].kill(), await boxes[0].kill(), await boxes[0].isRunning(),
                        await boxes[1].isRunning(), await Sandbox.kill('unknown')],
                       [true, false, false, true, false]);
      await assert.rejects(out(boxes[0], 'true'), e2b.SandboxNotFoundError);

      const session = await connect('/mcp');
      const [named, twin] = await Promise.all([connect('/mcp/job', NEW), connect('/mcp/job')]);
      await sh(named, 'echo shared >note');
      assert.deepEqual([await sh(twin, 'cat note'), await sh(session, 'cat note')],
                       ['shared\\n', '']);
      assert.equal(await sh(await connect(`/mcp/${boxes[2].sandboxId}`), 'cat note'),
                   boxes[2].sandboxId);
      await session.transport.terminateSession();
      assert.equal(await count(), 8);
    """)
    assert [row["templateID"] for row in router.ask("GET", "/templates")[1]] == ["base"]
    assert router.metric("motte_router_errors_total") == 0


def test_ports_and_the_guards_of_a_server(cluster):  # noqa: F811
    router = cluster(count=1, domain="boxes.localhost")
    [server] = router.servers
    box = listening(router.create())
    token = {"E2b-Traffic-Access-Token": box.traffic_token}
    by_name, body = {"Host": box.host(3000)}, os.urandom(5 << 20)
    by_fields = {"E2b-Sandbox-Id": box.id, "E2b-Sandbox-Port": "3000"}
    for naming in by_name, by_fields:
        got = seen(router.open("POST", "/metrics?a", body, {**naming, **token}))
        assert (got["path"], got["sha256"]) == ("/metrics?a", hashlib.sha256(body).hexdigest())
        assert got["headers"]["x-forwarded-for"] == "127.0.0.1" and "expect" not in got["headers"]
    assert router.open("POST", "/echo", iter([b"in ", b"pieces"]), {**by_name, **token}).read() \
        == b"in pieces"
    assert int(router.open("HEAD", "/", None, {**by_name, **token}).getheader("Content-Length"))
    with router.dial() as line:
        line.sendall(f"GET / HTTP/1.1\r\nHost: {box.host(3000)}\r\nConnection: Upgrade\r\n"
                     f"Upgrade: websocket\r\nSec-WebSocket-Key: a2V5\r\n"
                     f"E2b-Traffic-Access-Token: {box.traffic_token}\r\n\r\n".encode())
        assert says_hello(line)

    # The router is the server's own user on loopback, and its clients need not be.
    assert server.open("GET", "/", None, by_name).status == 200
    assert not says_hello(websocket(box))
    for more in [{}, {"X-Forwarded-For": ""}, {"X_Forwarded_For": ""},
                 {"Connection": "X-Forwarded-For"}]:
        assert router.open("GET", "/", None, {**by_name, **more}).status == 403
    page = {"Origin": "http://page.example.com", "Connection": "Origin"}
    for path in "/sandboxes", box.path, "/metrics":
        assert router.open("GET", path, None, {"X-API-Key": KEY}).status == 200
        assert router.ask("GET", path, headers=page)[0] == 403
    assert router.ask("GET", "/metrics", headers={"Host": "page.example.com"})[0] == 403

    # Only the router has the server's routes for routers.
    hidden = {**by_fields, "Connection": "E2b-Sandbox-Port"}
    assert server.ask("GET", "/load")[0] == 200
    assert [router.ask("GET", "/load", headers=more)[0] for more in [{}, box.headers, hidden]] \
        == [404, 404, 403]
    assert router.ask("GET", "/load", headers={"Host": "1-x.motte.localhost"})[0] == 404
    assert router.ask("POST", f"/claim/{box.id}")[0] == 404
    forged = b"HTTP/1.1 503 No\r\nMotte-Refused: absent\r\nContent-Length: 3\r\n\r\nown"
    response = router.open("POST", "/raw", forged, {**by_name, **token})
    assert (response.status, response.read()) == (503, b"own")
    assert router.metric("motte_router_retries_total") == 0


def test_a_burst_through_two_routers_fills_every_server(user, cluster):  # noqa: F811
    router = cluster(capacity=SMALL)
    second = Router(user, router.servers)
    with ThreadPoolExecutor(6) as pool:
        boxes = list(pool.map(Router.create, [router, second] * 3))
    response = router.open("POST", "/sandboxes", "{}", {"X-API-Key": KEY})
    assert (response.status, response.getheader("Retry-After")) == (503, "1")
    assert "all servers are full" in json.load(response)["message"]
    for box in boxes[-2:]:  # whichever has room is found, though the last poll said otherwise
        box.kill()
        assert second.create().run("echo made") == "made\n"
    assert router.counts() == [3, 3]


def test_a_killed_server_costs_only_its_own_boxes(cluster):  # noqa: F811
    router = cluster("--lost-after", "600")
    doomed = router.js(TWO_BOXES + """
      process.kill(process.env.PID, 'SIGKILL');
      await assert.rejects(stream.wait(), /the server pod-0 failed during the request/);
      for (const use of [() => out(doomed, 'true'), () => doomed.files.read('a'), listed,
                         () => doomed.files.list('.'), () => doomed.kill()])
        await assert.rejects(use, /the server pod-0 does not answer/);
      for (const box of [spared, await Sandbox.create(), await Sandbox.create()])
        assert.equal(await out(box, 'echo served'), 'served\\n');
      console.log(doomed.sandboxId);
    """, about(router.servers[0])).strip()
    cluster.server("pod-0", "--listen", router.servers[0].port)
    assert router.ask("GET", f"/sandboxes/{doomed}")[1]["state"] == "running"
    assert len(router.ask("GET", "/sandboxes")[1]) == 4


@pytest.mark.soak
def test_a_server_that_goes_silent_is_lost_until_it_answers(cluster):  # noqa: F811
    router = cluster("--lost-after", "3")
    router.js(TWO_BOXES + """
      process.kill(process.env.PID, 'SIGSTOP');
      await assert.rejects(stream.wait(), /the server pod-0 failed .*: it has stopped answering/);
      await assert.rejects(out(doomed, 'true'), e2b.SandboxNotFoundError);
      await assert.rejects(doomed.getInfo(), /the server pod-0 is lost/);
      assert.deepEqual([await doomed.isRunning(), await spared.isRunning(), await listed()],
                       [false, true, [spared.sandboxId]]);
      const missing = async () => (await fetch(process.env.E2B_API_URL + '/sandboxes', {
        headers: {'X-API-Key': process.env.E2B_API_KEY}})).headers.get('Motte-Missing-Servers');
      assert.equal(await missing(), '1');
      await Sandbox.create();
      process.kill(process.env.PID, 'SIGCONT');
      await until(() => doomed.isRunning().catch(() => false));
      assert.deepEqual([await missing(), (await listed()).length], [null, 3]);
    """, about(router.servers[0]))


@pytest.mark.soak
@pytest.mark.ordinary
def test_a_drained_servers_boxes_are_found_on_another(user, cluster):  # noqa: F811
    def listed():
        response = router.open("GET", "/v2/sandboxes", None, {"X-API-Key": KEY})
        assert (response.status, response.getheader("Motte-Missing-Servers")) == (200, None)
        return {row["sandboxID"] for row in json.load(response)}

    def shell(command):
        status, answer = post(router, "/mcp/job", "tools/call", name="run_command",
                              arguments={"command": command})
        assert status == 200, answer
        return answer["result"]["structuredContent"]["stdout"]

    (shared := user.top / "shared").mkdir()
    router = cluster(count=3, drain="1s", shared={"folder": str(shared)})
    boxes = [router.create(autoResume={"enabled": True}) for _ in range(4)]
    for box in boxes:
        box.run("echo $E2B_SANDBOX_ID >file")
    shell("echo kept >file")
    snapshot = boxes[0].ask("snapshots")[1]["snapshotID"]
    everything, large = listed(), os.urandom(5 << 20)
    assert len(everything) == 5
    for number, server in enumerate(router.servers):  # a rolling update
        server.process.send_signal(signal.SIGTERM)
        while server.process.poll() is None:
            assert listed() == everything
        assert listed() == everything
        for box in boxes:
            box.server = Router(user, router.servers) if box is boxes[0] else router
            assert box.ask("connect")[0] in (200, 201) and box.run("cat file") == box.id + "\n"
            assert box.server.open("POST", "/files?path=large", large, box.headers).status == 200
        assert shell("cat file") == "kept\n"
        router.servers[number] = cluster.server(server.name, "--listen", server.port, drain="1s",
                                                shared={"folder": str(shared)})
        router.await_metric("servers_accepting", 3)
        for box in boxes:  # a stream first, through a router that has not followed the move
            box.server = Router(user, router.servers)
            assert box.run("cat file") == box.id + "\n"
    assert router.create(templateID=snapshot).run("cat file") == boxes[0].id + "\n"
    assert len(router.ask("GET", "/snapshots")[1]) == 1
    (shared / "claims").chmod(0)  # the store fails, and running boxes do not need it
    for box in boxes:
        box.server = Router(user, router.servers)
        assert box.run("cat file") == box.id + "\n"
    assert router.ask("GET", f"/sandboxes/{boxes[0].id[:9]}{'0' * 11}")[0] == 500
    (shared / "claims").chmod(0o700)
    for box in boxes:
        box.kill()
        assert router.ask("GET", box.path)[0] == 404


def test_strangers_cannot_queue_lookups_without_end(user, cluster):  # noqa: F811
    def ask(number, key=None):
        """About a sandbox that never was: with a key, or with only a made-up token."""
        box = f"{prefix_of('pod-0')}s{number:011x}"
        connection = http.client.HTTPConnection("127.0.0.1", router.port, timeout=60)
        connection.request("GET", f"/sandboxes/{box}" if key else "/files?path=a", None, {
            "X-API-Key": key or "wrong", "E2b-Sandbox-Id": box, "X-Access-Token": "made-up"})
        return connection

    # An empty store, whose listings of claims wait for a lock.
    lock = user.write(user.top / "lock")
    user.write(user.top / "bin/rclone",
               f'#!/bin/sh\ncase "$*" in *claims/*) flock -s {lock} true;; esac', 0o755)
    user.env["PATH"] = f"{user.top}/bin:/usr/bin:/bin"
    router = cluster(count=1, shared={"rclone": "store:data"})
    with open(lock) as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        strangers = [ask(number) for number in range(4 + 32 + 3)]
        wait_for(lambda: len(select.select([one.sock for one in strangers], [], [], 0)[0]) == 3)
        tenant = ask(100, KEY)
        assert ask(101).getresponse().status == 503
    assert tenant.getresponse().status == 404
    assert sorted(one.getresponse().status for one in strangers) == [502] * 36 + [503] * 3
    assert ask(101).getresponse().status == 502


@pytest.mark.soak
def test_a_server_that_drained_with_paused_boxes_is_waited_for(cluster):  # noqa: F811
    def call(command):
        return post(router, "/mcp/job", "tools/call", name="run_command",
                    arguments={"command": command})

    router = cluster("--lost-after", "2", drain="1s")
    assert call("echo kept >file")[0] == 200
    [box] = router.ask("GET", "/sandboxes")[1]
    server = router.servers[router.counts().index(1)]
    server.end(signal.SIGTERM)
    wait_for(lambda: router.ask("GET", "/v2/sandboxes") == (200, []))
    assert router.ask("GET", f"/sandboxes/{box['sandboxID']}")[0] == call("true")[0] == 503
    cluster.server(server.name, "--listen", server.port, drain="1s")
    router.await_metric("servers", 2)
    assert call("cat file")[1]["result"]["structuredContent"]["stdout"] == "kept\n"


class Unreliable(http.server.BaseHTTPRequestHandler):
    """Reports a load as a server does, and hangs up on every other request once it has read it."""
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.close_connection = self.path != "/load"
        if self.close_connection:
            self.server.heard.append(self.path)
            return
        body = json.dumps({"name": "unreliable", "id_prefix": f"{self.server.port:08x}", "load": 0,
                           "accepting": True, "draining": False, "boxes": 1}).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    do_POST = do_GET


def test_only_a_request_that_can_have_had_no_effect_is_repeated(user):
    heard = []
    servers = [http.server.ThreadingHTTPServer(("127.0.0.1", 0), Unreliable) for _ in range(2)]
    for server in servers:
        server.port, server.heard = server.server_port, heard
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    router, box = Router(user, servers), f"{servers[0].port:08x}s0123456789a"
    for method, path, fields in [("POST", "/sandboxes", {}), ("POST", "/mcp/job", {}),
                                 ("POST", f"/sandboxes/{box}/pause", {}),
                                 ("GET", "/visit", {"Host": f"80-{box}.motte.localhost"})]:
        status, error = router.ask(method, path, headers=fields)
        assert status == 504 and "unreliable failed during the request" in error["message"]
        assert heard.count(path) == 1
    assert router.ask("GET", "/templates/base")[0] == 503 and heard.count("/templates/base") > 1
    for server in servers:
        server.shutdown()


def test_a_stop_lets_requests_finish(user, cluster):  # noqa: F811
    router = cluster(count=1)
    box = router.create()
    short = box.start("echo begun; until [ -e go ]; do sleep 0.01; done; echo finished")
    endless = box.start("echo begun; sleep 60")
    for events in short, endless:
        while not output([next(events)]):
            pass
    router.process.send_signal(signal.SIGTERM)
    wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", router.port)))
    box.server = Router(user, router.servers)
    box.run("touch go")
    assert output(short) == b"finished\n"
    router.process.send_signal(signal.SIGTERM)
    assert "the router has stopped" in list(endless)[-1]["error"]["message"]
    assert router.process.wait(20) == 0 and len(box.commands()) == 1


def test_a_client_that_does_not_read_holds_the_box_back(cluster):  # noqa: F811
    router = cluster(count=1)
    box = router.create()
    box.run("truncate -s 64M large")
    download = router.open("GET", "/files?path=large", None, box.headers)
    wait_for(lambda: router.metric("motte_router_buffered_bytes") > 128 << 10)
    for _ in range(64):
        assert router.metric("motte_router_buffered_bytes") < 1 << 20
        assert download.read(1 << 20) == bytes(1 << 20)
    assert download.read() == b""


def test_bad_flags_and_requests_get_clear_errors(user):
    for flags, reason in [([], "name at least one server"), (["--server", "a"], "HOST:PORT"),
                          (["--server", "a:1", "--lost-after", "1"], "from 2 to"),
                          (["--server", "a:1", "--tls-key", "k"], "go together")]:
        assert reason in user.motte("route", *flags, status=125).stderr
    router = Router(user, [], "--server", "127.0.0.1:9")
    assert router.ask("GET", "/health")[0] == 200
    for method, path in ("GET", "/ready"), ("POST", "/sandboxes"), ("GET", "/sandboxes"):
        assert router.ask(method, path) == (503, {"code": 503, "message": "no server answers"})
    for request in [b"GET / HTTP/1.1\r\nA: " + b"a" * 70000, b"\x16\3\1",
                    b"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
                    b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nx\r\n"]:
        with router.dial() as line:
            line.sendall(request)
            answer = line.makefile("rb").read()
        assert answer.startswith(b"HTTP/1.1 400") and b"is malformed" in answer
    status = Path(f"/proc/{router.process.pid}/status").read_text()
    assert "Seccomp:\t2" in status and "CapEff:\t0000000000000000" in status
    assert "cannot use the server at 127.0.0.1:9" in router.end(signal.SIGTERM)


@pytest.mark.soak
def test_a_name_with_many_addresses_is_followed(user, cluster, internet):  # noqa: F811
    def start(name, address):
        return cluster.server(name, "--listen", f"{address}:7380")

    first, _ = start("pod-0", "11.22.33.10"), start("pod-1", "11.22.33.11")
    internet.name("pods.example.com", "11.22.33.10")
    router = Router(user, [], "--server", "pods.example.com:7380", "--warm-up", "600")
    box = router.create()

    # Another router has used a server of which this one's resolver does not know yet.
    early = Router(user, [], "--server", "11.22.33.11:7380").create()
    early.server, lookups = router, len(internet.lookups)
    with ThreadPoolExecutor() as pool:
        found = pool.submit(early.run, "echo found")
        wait_for(lambda: len(internet.lookups) >= lookups + 8)
        internet.name("pods.example.com", "11.22.33.11")
        assert found.result() == "found\n"
    assert box.run("echo kept >file; echo served") == "served\n"  # though no name leads there
    for other in [router.create() for _ in range(3)]:  # and the new one is still warming up
        assert other.id[:8] == box.id[:8]
        other.kill()

    first.end()
    start("pod-0", "11.22.33.12")
    internet.name("pods.example.com", "11.22.33.11", "11.22.33.12")
    wait_for(lambda: router.ask("GET", "/sandboxes")[0] == 200)
    assert box.run("cat file") == "kept\n"
    assert [router.metric(f"motte_cluster_{name}") for name in ["servers", "servers_missing"]] \
        == [2, 0]


@pytest.mark.soak
def test_tls_and_the_names_of_ports(user, cluster, authority):  # noqa: F811
    certificate, key = authority.certificate("*.boxes.localhost")
    router = cluster("--tls-certificate", certificate, "--tls-key", key,
                     domain=f"boxes.localhost:{PORT}", public_ports=True)
    router.js("""
      const box = await Sandbox.create(), large = require('node:crypto').randomBytes(9 << 20);
      await box.files.write('large', new Blob([large]));
      await box.commands.run('python3 -m http.server 3000', {background: true});
      const url = `https://${box.getHost(3000)}/large`;
      await until(async () => (await fetch(url, {method: 'HEAD'})).ok);
      for (const each of [url, await box.downloadUrl('/home/user/large')])
        assert(large.equals(Buffer.from(await (await fetch(each)).arrayBuffer())));
    """, {"NODE_EXTRA_CA_CERTS": str(authority.path), "E2B_DOMAIN": f"boxes.localhost:{PORT}",
          "E2B_API_URL": "", "E2B_SANDBOX_URL": ""})
    with pytest.raises((OSError, http.client.HTTPException)):
        router.ask("GET", "/sandboxes")


@pytest.mark.soak
def test_a_template_is_built_from_uploads(user, cluster, root):  # noqa: F811
    user.write(user.top / "context/root.tar.gz", root)
    user.write(user.top / "context/Dockerfile", "FROM scratch\nADD root.tar.gz /\n")
    user.write("large", os.urandom(5 << 20))
    router = cluster(count=3, tenant={"builds": {"template": "base"}})
    for server in router.servers:
        user.motte("image", "build", "-t", "small", user.top / "context",
                   env={"MOTTE_STATE_DIR": server.state})
    router.js(HELPERS + """
      await build(steps().copy('large', '/large').runCmd('echo built >note'), 'tool');
      await Template.assignTags('tool', 'stable');
      for (const name of ['tool', 'tool:stable', 'tool'])
        assert.equal(await out(await Sandbox.create(name), 'cat note; test -s /large'), 'built\\n');
      assert.deepEqual([await Template.exists('tool'), await Template.exists('other')],
                       [true, false]);
      await assert.rejects(build(Template().fromTemplate('typo'), 'b'), /no template 'typo'/);
    """)
    assert [row["templateID"] for row in router.ask("GET", "/templates")[1]] == ["base", "tool"]


@pytest.mark.soak
def test_cells(user, cluster, monkeypatch):  # noqa: F811
    router = cluster(count=1)
    user.env["MOTTE_STATE_DIR"] = router.servers[0].state
    user.state = Path(router.servers[0].state)
    monkeypatch.setattr(test_code_interpreter, "Server", lambda user: router)
    test_code_interpreter.test_cells_and_contexts(user)
