"""E2B's client gets from the cluster's endpoint what it gets from one server."""
import pytest


def test_commands_files_and_listings(release):
    release.js("""
      const boxes = [];
      for (let i = 0; i < 6; i++) boxes.push(await create());
      for (const n of [0, 1]) assert(boxes.some(box => startedOn(box, n)), `none on server ${n}`);
      assert.deepEqual(await listed(), boxes.map(box => box.sandboxId).sort());
      for (const {sandboxId} of boxes) {
        const box = await Sandbox.connect(sandboxId);
        await box.files.write('id.py', `print("${sandboxId}")`);
        assert.equal(await out(box, 'python id.py'), sandboxId + '\\n');
      }
      const data = require('node:crypto').randomBytes(20 << 20), box = boxes[0];
      await box.files.write('large', new Blob([data]));
      assert(data.equals(await box.files.read('large', {format: 'bytes'})));
      await assert.rejects(out(box, 'exit 7'), {exitCode: 7});
      assert(await box.kill());
      assert(!await box.isRunning());""")


def test_the_image_is_a_useful_system_with_the_packages_that_were_added(release):
    release.js("""
      const box = await create();
      assert.equal(await out(box, `git init -q repo && python3 -m venv venv && curl -V >&2 &&
        test -s /etc/ssl/certs/ca-certificates.crt && echo 1 | jq .+1 && echo $HOME &&
        find /usr/bin repo -perm /6000`, {timeoutMs: 0}), '2\\n/home/user\\n');""")


def test_a_wrong_key_is_refused(release):
    release.js("""
      const apiKey = 'e2b_' + '0'.repeat(40);
      await assert.rejects(create('base', {apiKey}), e2b.AuthenticationError);
      await create();""")


def test_a_port_needs_its_token(release):
    release.js("""
      for (const n of [0, 1]) {
        const box = await createOn(n);
        await serveHello(box);
        assert.equal(await (await visit(box, 3000)).text(), 'hello');
        assert.equal((await visit(box, 3000, '')).status, 403);
      }""")


@pytest.mark.parametrize("keeps_memory", ["true", "false"])
def test_pause_and_resume(release, keeps_memory):
    release.js(f"""
      const box = await create();
      await out(box, 'echo kept > file');
      await box.commands.run('sleep 900', {{background: true, timeoutMs: 0}});
      await box.pause({{keepMemory: {keeps_memory}}});
      assert.equal((await box.getInfo()).state, 'paused');
      const resumed = await Sandbox.connect(box.sandboxId);
      assert.equal(await out(resumed, 'cat file'), 'kept\\n');
      assert.equal(await succeeds(out(resumed, 'pgrep -x sleep')), {keeps_memory});""")


def test_a_snapshot_and_a_template_work_on_every_server(release):
    release.js("await checkSharing();")
