"""`motte route` in front of real servers."""
import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor

from routing import Router, cluster  # noqa: F401
from serving import KEY
from test_serve_mcp import CONNECT
from test_serve_ports import listening, says_hello, seen, websocket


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
        for (const each of [box, copy, fork]) assert.equal(await out(each, 'cat note'), box.sandboxId);
      }
      const snapshots = Sandbox.listSnapshots({limit: 1});
      for (const page of [await snapshots.nextItems(), await snapshots.nextItems()])
        assert(page.length === 1 && await Sandbox.deleteSnapshot(page[0].snapshotId));
      assert(!snapshots.hasNext);
      await assert.rejects(Sandbox.create('absent'), /no template 'absent'/);
      assert.deepEqual([await boxes[0].kill(), await boxes[0].kill(), await boxes[0].isRunning(),
                        await boxes[1].isRunning(), await Sandbox.kill('unknown')],
                       [true, false, false, true, false]);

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
    router = cluster(count=1)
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
    for more in {}, {"X-Forwarded-For": ""}, {"X_Forwarded_For": ""}, {"Connection": "X-Forwarded-For"}:
        assert router.open("GET", "/", None, {**by_name, **more}).status == 403
    page = {"Origin": "http://page.example.com", "Connection": "Origin"}
    for path in "/sandboxes", box.path, "/metrics":
        assert router.open("GET", path, None, {"X-API-Key": KEY}).status == 200
        assert router.ask("GET", path, headers=page)[0] == 403
    assert router.ask("GET", "/health", headers={"Host": "page.example.com"})[0] == 403

    # Only the router has the server's routes for routers.
    hidden = {**by_fields, "Connection": "E2b-Sandbox-Port"}
    assert server.ask("GET", "/load")[0] == 200
    assert [router.ask("GET", "/load", headers=more)[0] for more in [{}, box.headers, hidden]] \
        == [404, 404, 403]
    assert router.ask("POST", f"/claim/{box.id}")[0] == 404
    forged = b"HTTP/1.1 503 No\r\nMotte-Refused: absent\r\nContent-Length: 3\r\n\r\nown"
    response = router.open("POST", "/raw", forged, {**by_name, **token})
    assert (response.status, response.read()) == (503, b"own")
    assert router.metric("motte_router_retries_total") == 0


def test_a_burst_spreads_until_all_servers_are_full(user, cluster):  # noqa: F811
    router = cluster(capacity={"memory_mb": 540, "box_memory_mb": 120})  # three boxes each
    second = Router(user, router.servers)
    with ThreadPoolExecutor(4) as pool:
        boxes = list(pool.map(Router.create, [router, second] * 2))
    assert router.counts() == [2, 2]
    boxes += [router.create(), router.create()]
    response = router.open("POST", "/sandboxes", "{}", {"X-API-Key": KEY})
    assert (response.status, response.getheader("Retry-After")) == (503, "1")
    assert "all servers are full" in json.load(response)["message"]
    for box in boxes[-2:]:  # whichever has room is found, though the last poll said otherwise
        box.kill()
        assert second.create().run("echo made") == "made\n"
    assert router.counts() == [3, 3]
