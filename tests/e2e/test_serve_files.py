"""Signed URLs, metadata, watchers, metrics and logs of `motte serve`, and E2B's command line."""
import json
from pathlib import Path

import pytest

from conftest import wait_for
from serving import CLIENTS, Server

pytestmark = pytest.mark.ordinary


def test_signed_urls(user):
    Server(user).js("""
      const [other, box] = [await Sandbox.create(), await Sandbox.create()];
      for (const each of [other, box])
        await each.files.write('é +.txt', each.sandboxId);
      const status = async (url, options) => (await fetch(url, options)).status;
      const post = {method: 'POST', body: new Blob(['new'])};
      for (const useSignatureExpiration of [undefined, 60]) {
        const url = await box.downloadUrl('é +.txt', {useSignatureExpiration});
        const got = await fetch(url, {headers: {Origin: 'https://page.example.com'}});
        assert.equal(await got.text(), box.sandboxId);
        assert.equal(got.headers.get('Access-Control-Allow-Origin'), '*');
        assert.equal(decodeURIComponent(got.headers.get('Content-Disposition')),
                     "attachment; filename*=UTF-8''é +.txt");
        assert.equal(await status(url, post), 401);
        for (const forged of [url.replace('.txt', '.key'), url.replace('v1_', 'v1_A'),
                              url + '&signature_expiration=9999999999', url + '&username=user'])
          assert.equal(await status(forged), 401);
        assert.equal(await status(url, {headers: {'E2b-Sandbox-Id': other.sandboxId}}), 401);
        assert.equal(await status(url.replace('/files', '/filesystem.Filesystem/Stat'), {
          method: 'POST', headers: {'Content-Type': 'application/json'}, body: '{}'}), 401);
      }
      const late = await fetch(await box.downloadUrl('é +.txt', {useSignatureExpiration: -5}));
      assert.deepEqual(await late.json(), {code: 401, message: 'signature is already expired'});
      const upload = await box.uploadUrl('a/new.txt');
      assert.deepEqual([await status(upload), await status(upload, post)], [401, 200]);
      assert.equal(await box.files.read('a/new.txt'), 'new');
      await box.kill();
      assert.equal(await status(upload, post), 401);""")


def test_metadata_and_entries(user):
    Server(user).js("""
      const box = await Sandbox.create(), {files} = box;
      const metadata = {author: 'a = b', empty: ''};
      assert.deepEqual((await files.write('a/file', 'longer text', {metadata})).metadata, metadata);
      assert.deepEqual((await files.rename('a/file', 'a/moved')).metadata, metadata);
      assert.deepEqual((await files.list('a'))[0].metadata, metadata);
      await assert.rejects(files.write('a/moved', '', {metadata: {k: 'v'.repeat(4096)}}), /4096/);
      assert.equal(await files.read('a/moved'), 'longer text');

      const events = [];
      await files.watchDir('~/a', event => events.push(event), {includeEntry: true});
      await files.write('a/moved', 'short', {metadata: {other: '1'}});
      await until(() => events.some(event => event.entry.size === 5));
      assert.deepEqual(['path', 'metadata'].map(name => events.at(-1).entry[name]),
                       ['/home/user/a/moved', {other: '1'}]);
      await files.write('a/moved', 'none');
      assert.equal((await files.getInfo('a/moved')).metadata, undefined);
      await out(box, 'ln -s a/moved one; ln -s one two; ln -s a/absent broken');
      for (const [link, target] of [['two', 'a/moved'], ['broken', 'a/absent']])
        assert.equal((await files.getInfo(link)).symlinkTarget, '/home/user/' + target);
      await files.remove('a/moved');
      await until(() => events.at(-1).type === 'remove');
      assert.equal(events.at(-1).entry, undefined);""")
    Server(user, *user.policy(boundary="process")).js("""
      const {files} = await Sandbox.create();
      await files.write('~/old', 'kept');
      for (const path of ['~/old', '~/new'])
        await assert.rejects(files.write(path, '', {metadata: {a: 'b'}}), /cannot store metadata/);
      assert.deepEqual([await files.read('~/old'), await files.exists('~/new')], ['kept', false]);
    """)


@pytest.mark.parametrize("boundary", ["container", pytest.param("gvisor", marks=pytest.mark.soak)])
def test_polling_watchers(user, boundary):
    server = Server(user, *user.policy(boundary=boundary))
    box, other = server.create(), server.create()

    def call(name, asked=box, **message):
        return server.ask("POST", f"/filesystem.Filesystem/{name}", message,
                          headers={**asked.headers, "Content-Type": "application/json"})

    def fetch():
        events.extend(call("GetWatcherEvents", **watcher)[1]["events"])
        return [(event["name"], event["type"]) for event in events]

    events = []
    box.run("mkdir -p a/b; touch file")
    assert [call("CreateWatcher", path=path)[0] for path in ["absent", "file"]] == [404, 400]
    watcher = call("CreateWatcher", path="a", recursive=True, includeEntry=True)[1]
    assert fetch() == []
    box.run("echo text > a/b/c")
    assert fetch() == [("b/c", "EVENT_TYPE_CREATE"), ("b/c", "EVENT_TYPE_WRITE")]
    for name in map(str, range(30)):
        call("MakeDir", path=f"a/{name}")
        assert fetch()[-1] == (name, "EVENT_TYPE_CREATE")
    assert events[1]["entry"]["path"] == "/home/user/a/b/c"
    assert call("GetWatcherEvents", other, **watcher)[0] == 404
    assert [call("RemoveWatcher", **watcher)[0] for _ in range(2)] == [200, 404]
    assert server.metric("motte_calls") == 0

    watcher = call("CreateWatcher", path="a")[1]
    box.run("rm -r a")
    wait_for(lambda: "was removed" in call("GetWatcherEvents", **watcher)[1].get("message", ""))
    assert call("CreateWatcher", path=".")[0] == 200
    box.kill()
    wait_for(lambda: server.metric("motte_calls") == 0)


@pytest.mark.parametrize("boundary", ["container", *(
    pytest.param(name, marks=pytest.mark.soak) for name in ["process", "gvisor"])])
def test_metrics(user, boundary):
    Server(user, *user.policy(boundary=boundary, limits={"memory_mb": 512, "disk_mb": 300})).js("""
      const box = await Sandbox.create(), MIB = 1 << 20;
      const [idle] = await box.getMetrics();
      assert.deepEqual([idle.memTotal, idle.diskTotal], [512 * MIB, 300 * MIB]);
      assert(idle.memUsed < 20 * MIB && idle.diskUsed < 20 * MIB);
      await out(box, 'head -c 30M /dev/zero > ~/large');
      await box.commands.run(`python3 -c "held = b'x' * (100 << 20)\\nwhile True: pass"`,
                             {background: true});
      let last;
      await until(async () => (last = (await box.getMetrics()).at(-1)).memUsed > 100 * MIB);
      assert(last.diskUsed >= 30 * MIB && last.cpuUsedPct > 0 && last.cpuUsedPct <= 100);
      assert.deepEqual((await box.getMetrics({end: idle.timestamp})), [idle]);
      await box.kill();""")


@pytest.mark.soak
def test_logs_and_the_command_line(user):
    policy = user.policy(network={"allow": ["a.example.com"]})
    server = Server(user, *policy)

    def e2b(*words, **options):
        return server.node(Path(CLIENTS, "@e2b/cli/dist/index.js"), "sandbox", *words, **options,
                           env={"NO_UPDATE_NOTIFIER": "1"})

    def logs(query=""):
        return server.ask("GET", f"/v2/sandboxes/{name}/logs?{query}")[1]["logs"]

    printed = e2b("create", "base", "--detach")
    [name] = [row["sandboxId"] for row in json.loads(e2b("list", "--format", "json"))]
    assert name in printed and name in e2b("info", name)
    assert e2b("exec", name, "tr a-z A-Z; curl -sf b.example.com; exit 3", input="piped",
               status=3) == "PIPED"
    assert json.loads(e2b("metrics", name, "--format", "json").splitlines()[-1])["memUsed"] > 0
    shown = e2b("logs", name, "--format", "json")
    assert "a-z" in shown and "b.example.com" in shown and str(user.top) not in shown

    entries = logs()
    assert entries[0]["message"] == "action action=create"
    assert logs("limit=2") == entries[:2] and logs("limit=2&direction=backward") == entries[:-3:-1]
    assert {entry["fields"]["host"] for entry in logs("level=warn")} == {"b.example.com"}
    assert len(logs("search=status%3D3")) == 1 and logs("cursor=9999999999999") == []
    assert server.ask("GET", f"/sandboxes/{name}/logs?start=soon")[0] == 400
    e2b("kill", name)
    assert server.ask("GET", "/sandboxes")[1] == []
