"""Pausing, snapshots and forks through the E2B server."""
import json
import signal
import time

import pytest

from conftest import wait_for
from serving import Box, Server, output
from test_boxes import running, unique_seconds, wall
from test_serve import OTHER_KEY, configured
from test_serve_network import REACH, serving, update, web  # noqa: F401


def stored(user):
    return sorted(path.parent.name for kind in ("boxes", "snapshots", "layers")
                  for path in user.state.glob(f"{kind}/*"))


def test_a_sandbox_is_paused_and_resumed(user):
    Server(user).js("""
      const box = await Sandbox.create({envs: {WORD: 'kept'}}), id = box.sandboxId;
      const ids = async state =>
        (await Sandbox.list({query: {state: [state]}}).nextItems()).map(one => one.sandboxId);
      const reader = await box.commands.run('read line; echo got $line', {background: true,
                                                                         stdin: true});
      await box.files.write('file', 'before');
      assert.deepEqual([await box.pause(), await box.pause(), await box.isRunning()],
                       [true, false, false]);
      assert.deepEqual([await ids('paused'), await ids('running')], [[id], []]);
      await assert.rejects(out(box, 'true'), /not running/);
      await box.connect({timeoutMs: 1000e3});
      assert((await box.getInfo()).endAt > Date.now() + 900e3);
      await box.commands.sendStdin(reader.pid, 'it\\n');
      assert.equal((await reader.wait()).stdout, 'got it\\n');

      const sleeper = await box.commands.run('sleep 999', {background: true});
      await box.pause({keepMemory: false});
      await assert.rejects(sleeper.wait(), /paused without its memory/);
      assert.equal((await box.getInfo()).state, 'paused');
      await box.connect();
      assert.equal(await out(box, 'cat file; echo $WORD'), 'beforekept\\n');
      assert.deepEqual(await box.commands.list(), []);
      await box.pause({keepMemory: false});
      assert(await box.kill());
    """)
    assert stored(user) == []


def test_a_sandbox_pauses_at_its_timeout_and_resumes_when_it_is_used(user):
    server = Server(user)
    waking = server.create(autoPause=True, autoResume={"enabled": True})
    waking.run("python3 -m http.server 8000 >/dev/null 2>&1 &")
    wait_for(lambda: waking.visit(8000).status == 200)
    token = {"E2b_Traffic_Access_Token": waking.traffic_token}
    mcp = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    for use in (lambda: waking.run("echo up") == "up\n", lambda: waking.visit(8000).status == 200,
                lambda: waking.visit(49999, "/contexts", **token).status == 200,
                lambda: server.ask("POST", f"/mcp/{waking.id}", mcp)[0] == 200):
        waking.ask("timeout", timeout=0)
        wait_for(lambda: waking.state() == "paused")
        assert server.open("GET", "/health", headers=waking.headers).status == 502
        assert waking.visit(8000, Origin="https://elsewhere.test").status == 403
        assert waking.state() == "paused" and use() and waking.state() == "running"
    assert waking.ask("pause", memory=False)[0] == 204
    assert b"is paused" in waking.visit(8000).read()
    assert waking.state() == "paused"

    cold, seconds = server.create(autoPause=True, autoPauseMemory=False), unique_seconds()
    cold.run(f"echo kept >file; sleep {seconds} &")
    cold.ask("timeout", timeout=0)
    wait_for(lambda: cold.state() == "paused" and not running(seconds))
    assert cold.ask("timeout", timeout=9)[0] == 409
    assert [cold.ask("resume")[0], cold.ask("resume")[0]] == [201, 409]
    assert cold.run("cat file") == "kept\n"
    cold.ask("timeout", timeout=0)
    wait_for(lambda: cold.state() == "paused")
    user.motte("stop", cold.id)
    assert cold.state() is None


def test_snapshots_and_forks(user):
    Server(user).js("""
      const box = await Sandbox.create({envs: {A: 'parent', B: 'parent'}});
      await box.files.write('file', 'one');
      const first = await box.createSnapshot({name: 'work:v1'}), plain = await box.createSnapshot();
      await box.files.write('file', 'two');
      await box.createSnapshot({name: 'work'});
      await box.files.write('file', 'three');
      await box.createSnapshot({name: 'work'});
      const ids = async options => {
        const found = [];
        for (const pages = Sandbox.listSnapshots({limit: 1, ...options}); pages.hasNext;)
          found.push(...(await pages.nextItems()).map(one => one.snapshotId));
        return found;
      };
      assert.deepEqual(await ids(), ['work:default', plain.snapshotId, first.snapshotId]);
      assert.deepEqual(await ids({name: 'work'}), ['work:default', 'work:v1']);
      await assert.rejects(box.createSnapshot({name: 'base'}), /taken by a template/);

      const forks = await box.fork({count: 2});
      await forks[0].files.write('file', 'changed');
      await box.kill();
      const boxes = [...forks, await Sandbox.create('work'),
                     await Sandbox.create('work:v1', {envs: {B: 'own'}})];
      for (const id of ['work', plain.snapshotId]) assert(await Sandbox.deleteSnapshot(id));
      assert.deepEqual(await ids(), []);
      assert.deepEqual(await Promise.all(boxes.map(one => out(one, 'echo $(cat file) $A $B'))), [
        'changed parent parent\\n', 'three parent parent\\n', 'three parent parent\\n',
        'one parent own\\n']);
      assert.equal(new Set([box, ...boxes].map(one => one.trafficAccessToken)).size, 5);
      await Promise.all(boxes.map(one => one.kill()));
    """)
    wait_for(lambda: stored(user) == [])


@pytest.mark.ordinary
def test_a_copy_has_no_more_network_than_its_parent(user, internet, web):  # noqa: F811
    server = serving(user, internet)
    assert server.create().run(REACH) == "ab"
    parent = server.create(network={"allowPublicTraffic": False})
    for narrowing in {"denyOut": ["b.example.com"]}, {"allowOut": ["a.example.com"]}:
        assert update(parent, **narrowing) == 204
        snapshot = parent.ask("snapshots")[1]["snapshotID"]
        fork = Box(server, parent.ask("fork")[1][0]["sandbox"], None)
        wider = {"allowOut": ["0.0.0.0/0"], "denyOut": [], "allowPublicTraffic": True}
        for copy in fork, server.create(templateID=snapshot, network=wider):
            assert copy.run(REACH) == "a" and copy.visit(80).status == 403
    assert server.ask("POST", "/sandboxes", {"templateID": snapshot,
                                             "network": {"allowOut": ["b.example.com"]}})[0] == 400
    assert update(fork, allowOut=["b.example.com"]) == 204
    fork.ask("pause", memory=False)
    server.end()
    server.start_again()
    assert fork.ask("connect")[0] == 201 and fork.run(REACH) == "b"
    assert parent.run(REACH) == "a"


def test_quotas_bad_input_and_other_tenants(user):
    server = Server(user, *configured(user, {"max_boxes": 2, "max_snapshots": 1}, {},
                                      allow_tenants_without_kvm=True))
    box = server.create()
    for what, request in [("pause", {"memory": "no"}), ("fork", {"count": 0}),
                          ("fork", {"count": 101}), ("fork", {"timeout": -1}),
                          ("snapshots", {"name": "../up"}), ("snapshots", {"name": 7})]:
        assert box.ask(what, **request)[0] == 400
    assert server.ask("POST", "/sandboxes", {"autoPause": "yes"})[0] == 400
    assert [box.ask("snapshots", name=name)[0] for name in ("a", "a", "b")] == [201, 201, 429]
    box.ask("pause")
    made, refused = box.ask("fork", count=2)[1]
    assert "sandbox" in made and refused["error"]["code"] == 429 and box.state() == "paused"

    for what in "pause", "resume", "connect", "fork", "snapshots":
        assert server.ask("POST", f"{box.path}/{what}", {}, OTHER_KEY)[0] == 404
    assert server.ask("GET", "/snapshots", key=OTHER_KEY)[1] == []
    assert server.ask("POST", "/sandboxes", {"templateID": "a"}, OTHER_KEY)[0] == 404
    assert server.ask("DELETE", "/templates/a", key=OTHER_KEY)[0] == 404
    assert server.ask("DELETE", "/templates/a")[0] == 204


def test_the_start_command_runs_whenever_the_memory_is_lost(user):
    start = {"start": "echo started >>log", "ready": "test -e log && sleep 0.1"}
    server = Server(user, *configured(user, {"templates": {"base": start}}))
    box = server.create()
    for memory, starts in (True, 1), (False, 2):
        box.ask("pause", memory=memory)
        assert box.ask("connect")[0] == 201 and box.run("cat log") == "started\n" * starts
    box.run("head -c 20M /dev/zero >large")  # so that the parent goes on in a new run
    fork = Box(server, box.ask("fork")[1][0]["sandbox"], None)
    assert (box.run("wc -l <log"), fork.run("wc -l <log")) == ("2\n", "3\n")
    assert len(user.runs()) == 4 and server.end(signal.SIGINT).count("\n") == 1


def test_a_paused_sandbox_keeps_its_run_and_does_not_stay_for_ever(user):
    server = Server(user, *configured(user, {"keep_paused": "2s", "keep_runs": 1}))
    lasting, saved, frozen = server.create(), server.create(), server.create()
    saved.ask("pause", memory=False)
    frozen.ask("pause")
    assert server.metric("motte_boxes_paused") == 2
    assert "create" in json.dumps(server.ask("GET", saved.path + "/logs")[1])
    wait_for(lambda: saved.state() is None and frozen.state() is None)
    assert lasting.state() == "running" and stored(user) == ["boxes"]


@pytest.mark.soak
def test_a_commands_timeout_stands_still_during_a_pause(user):
    box = Server(user).create()
    box.headers["Connect-Timeout-Ms"] = "3000"
    waiting = box.start("until [ -e go ]; do sleep 0.02; done; echo go")
    late = box.start("sleep 99")
    next(waiting), next(late)
    box.ask("pause")
    time.sleep(3.5)
    box.ask("connect")
    box.run("touch go")
    assert output(waiting) == b"go\n" and "past its timeout" in str(list(late))


@pytest.mark.soak
@pytest.mark.parametrize("boundary", ["gvisor", "process", "microvm"])
def test_behind_other_boundaries(user, boundary):
    emulate = [flag for flag in wall(user, boundary) if flag == "--emulate"]
    server = Server(user, *user.policy(boundary=boundary), *emulate)
    box = server.create()
    box.run("echo kept >file")
    for memory in True, False:
        assert box.ask("pause", memory=memory)[0] == 204
        assert box.ask("connect")[0] == 201 and box.run("cat file") == "kept\n"
    assert Box(server, box.ask("fork")[1][0]["sandbox"], None).run("cat file") == "kept\n"
    events = box.start("echo one; sleep 999")
    pid = next(events)["event"]["start"]["pid"]
    server.end()
    server.start_again()
    assert [command["pid"] for command in box.commands()] == [pid]


@pytest.mark.soak
def test_keep_paused_counts_from_the_pause(user):
    server = Server(user, *configured(user, {"keep_paused": "6s"}))
    box = server.create()
    time.sleep(8)
    box.ask("pause", memory=False)
    time.sleep(4)
    assert box.state() == "paused"
    wait_for(lambda: box.state() is None)
