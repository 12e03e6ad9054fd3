"""MCP's streamable HTTP from `motte serve`, through the two official clients."""
import json

import pytest

from serving import KEY, Server
from test_serve import OTHER_KEY, configured

CONNECT = """
const old = {...require('@modelcontextprotocol/sdk/client/index.js'),
             ...require('@modelcontextprotocol/sdk/client/streamableHttp.js')};
const connect = async (path, mode) => {
  const {Client, StreamableHTTPClientTransport} =
    mode ? require('@modelcontextprotocol/client') : old;
  const client = new Client({name: 'test', version: '1'}, {versionNegotiation: {mode}});
  const headers = {Authorization: `Bearer ${process.env.E2B_API_KEY}`};
  await client.connect(new StreamableHTTPClientTransport(
    new URL(process.env.E2B_API_URL + path), {requestInit: {headers}}));
  await client.listTools();
  return client;
};
const call = (client, command, options) => client.callTool(
  {name: 'run_command', arguments: {command}},
  ...client instanceof old.Client ? [undefined, options] : [options]);
const sh = async (client, command) => (await call(client, command)).structuredContent.stdout;
const count = async () => (await Sandbox.list().nextItems()).length;
const NEW = {pin: '2026-07-28'};
"""
META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {}}


def post(server, path, method, key=KEY, headers=None, **params):
    fields = {"Authorization": f"Bearer {key}", "Content-Type": "application/json",
              "MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method,
              "Mcp-Name": params.get("name", ""), **(headers or {})}
    response = server.open("POST", path, json.dumps({
        "jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": META}}), fields)
    return response.status, json.load(response)


def test_each_session_has_a_box(user):
    Server(user).js(CONNECT + """
      const first = await connect('/mcp'), second = await connect('/mcp', 'auto');
      assert.equal(await sh(first, 'echo one >note; cat note; pwd'), 'one\\n/home/user\\n');
      assert.equal(await sh(second, 'cat note'), '');
      const box = await Sandbox.connect(first.transport.sessionId);
      assert.equal(await box.files.read('note'), 'one\\n');
      assert.equal(await sh(await connect(`/mcp/${box.sandboxId}`, NEW), 'cat note'), 'one\\n');
      const own = await Sandbox.create({timeoutMs: 60000, envs: {GIVEN: 'yes'}});
      const guest = await connect(`/mcp/${own.sandboxId}`);
      assert.equal(await sh(guest, 'echo $GIVEN $E2B_SANDBOX_ID'), `yes ${own.sandboxId}\\n`);
      const left = async (each) => ((await each.getInfo()).endAt - Date.now()) / 1000;
      assert(await left(own) <= 60 && await left(box) > 1000);
      await own.kill();
      await second.transport.terminateSession();
      assert.equal(await count(), 1);

      const [named, twin] = await Promise.all([connect('/mcp/job', NEW), connect('/mcp/job')]);
      await sh(named, 'echo shared >note');
      assert.equal(await sh(twin, 'cat note'), 'shared\\n');
      assert.equal(await count(), 2);
      await assert.rejects(connect('/mcp', NEW));
      await assert.rejects(connect('/mcp/job?template=other'), /has the template base/);
      await connect('/mcp/job?template=base');
      await assert.rejects(connect('/mcp?template=absent'), /no template 'absent'/);

      const sleeps = async () => (await out(box, 'cat /proc/[0-9]*/comm; :')).includes('sleep');
      for (const client of [first, await connect(`/mcp/${box.sandboxId}`, NEW)]) {
        const stop = new AbortController();
        const ended = assert.rejects(call(client, 'sleep 40', {signal: stop.signal}));
        await until(sleeps);
        stop.abort();
        await ended;
        await until(async () => !await sleeps());
      }
      await box.kill();
      await assert.rejects(sh(first, 'true'), /session has ended/);
      await assert.rejects(connect(`/mcp/${box.sandboxId}`), /no sandbox/);
    """)


@pytest.mark.soak
def test_a_long_call_becomes_a_stream_with_progress(user):
    Server(user).js(CONNECT + """
      let progress = 0;
      const result = await call(await connect('/mcp'), 'sleep 5.5; echo done',
                                {onprogress: () => progress++});
      assert.deepEqual([result.structuredContent.stdout, progress], ['done\\n', 1]);
    """)


def test_a_session_needs_its_tenants_key(user):
    server = Server(user, *configured(user, two={}, allow_tenants_without_kvm=True))

    def run(path, command, **options):
        return post(server, path, "tools/call", name="run_command", arguments={"command": command},
                    **options)

    said = run("/mcp/job", "echo mine >note")[1]["result"]["content"]
    assert "started a new, empty sandbox" in said[-1]["text"]
    [box] = server.ask("GET", "/v2/sandboxes")[1]
    for key, path, status, stdout in [(KEY, "job", 200, "mine\n"), (OTHER_KEY, "job", 200, ""),
                                      (KEY, box["sandboxID"], 200, "mine\n"),
                                      (OTHER_KEY, box["sandboxID"], 404, None),
                                      ("", "job", 401, None)]:
        got, answer = run(f"/mcp/{path}", "cat note", key=key)
        assert (got, answer.get("result", {}).get("structuredContent", {}).get("stdout")) == (
            status, stdout)
    assert run("/mcp/job", "true", headers={"Origin": "http://page.example"})[0] == 403
    for field in ["Mcp-Name", "Mcp-Method", "MCP-Protocol-Version"]:
        status, answer = run("/mcp/job", "true", headers={field: "other"})
        assert (status, answer["error"]["code"]) == (400, -32020)
    assert post(server, "/mcp/job", "prompts/list")[0] == 404
    assert [server.ask("DELETE", "/mcp/job")[0] for _ in range(2)] == [204, 404]


def test_only_a_session_that_was_never_used_makes_room(user):
    server = Server(user, *configured(user, {"max_boxes": 1}))
    assert post(server, "/mcp/idle", "tools/list")[0] == 200
    assert post(server, "/mcp/busy", "tools/call", name="list_files", arguments={})[0] == 200
    assert post(server, "/mcp/late", "tools/list")[0] == 429
    [box] = server.ask("GET", "/v2/sandboxes")[1]
    assert box["metadata"] == {"mcp_session": "busy"}


def test_mcp_can_use_a_box_that_is_running(user):
    user.box()
    user.exec("echo kept >/tmp/note")
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
            "params": {"name": "read_file", "arguments": {"path": "/tmp/note"}}}
    assert "kept" in user.motte("mcp", "--box", "dev", input=json.dumps(call)).stdout
    assert user.exec("echo still").stdout == "still\n"
    assert "is for a new box" in user.motte("mcp", "--box", "dev", "--allow", "a.example",
                                            status=125).stderr
