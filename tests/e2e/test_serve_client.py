"""`motte serve` through the real e2b package, with only its three variables set."""
import hashlib
import json
import os
import shutil

import pytest

from conftest import SOURCE
from serving import CLIENTS, Server
from test_boxes import wall


def test_sandboxes_are_made_found_and_ended(user):
    Server(user, key=None).js("""
      const tag = {'a b&c': '100% é+='};
      const box = await Sandbox.create({metadata: tag, timeoutMs: 60000});
      const other = await Sandbox.create('base');
      const ids = async (options) => {
        const found = [];
        for (const pages = Sandbox.list(options); pages.hasNext;)
          found.push(...(await pages.nextItems()).map(row => row.sandboxId));
        return found;
      };
      assert.deepEqual(await ids({limit: 1}), [other.sandboxId, box.sandboxId]);
      assert.deepEqual(await ids({limit: 1, order: 'asc'}), [box.sandboxId, other.sandboxId]);
      assert.deepEqual(await ids({query: {metadata: tag}}), [box.sandboxId]);
      assert.deepEqual(await ids({query: {state: ['paused']}}), []);
      assert.deepEqual(await ids({query: {startedAfter: new Date(Date.now() + 9000)}}), []);

      const left = async () => ((await box.getInfo()).endAt - Date.now()) / 1000;
      const info = await box.getInfo();
      assert.deepEqual([info.templateId, info.state, info.metadata], ['base', 'running', tag]);
      assert(await left() <= 60);
      await box.setTimeout(1000000);
      await box.files.write('note', 'kept');
      const again = await Sandbox.connect(box.sandboxId, {timeoutMs: 5000});
      assert(await left() > 900);
      assert.equal(await again.files.read('note'), 'kept');
      assert.equal(await other.files.exists('note'), false);

      assert.deepEqual([await other.isRunning(), await other.kill()], [true, true]);
      assert.deepEqual([await other.isRunning(), await other.kill()], [false, false]);
      await assert.rejects(Sandbox.connect(other.sandboxId), e2b.SandboxNotFoundError);
      await assert.rejects(other.commands.run('true'), e2b.SandboxNotFoundError);

      await assert.rejects(Sandbox.create({apiKey: 'e2b_' + 'f'.repeat(40)}),
                           e2b.AuthenticationError);
      await assert.rejects(Sandbox.create('python'), /no template 'python'; this key has base/);
      await assert.rejects(box.commands.run('id', {user: 'root'}), /has one user/);
      await assert.rejects(box.files.read('note', {user: 'root'}), /has one user/);
      assert.equal(await out(box, 'cat note', {user: 'user'}), 'kept');

      const sleeper = await box.commands.run('sleep 600', {background: true});
      await box.setTimeout(1000);
      await assert.rejects(sleeper.wait(), /the sandbox has ended/);
      assert.deepEqual(await ids(), []);
    """)


def test_commands(user):
    Server(user).js(r"""
      const box = await Sandbox.create({envs: {A: 'of the box', B: 'of the box', C: '\x7f😀\n'}});
      const {commands} = box;
      assert.equal(await out(box, 'pwd; echo ~ $A, $B; cat', {envs: {B: 'é'}}),
                   '/home/user\n/home/user of the box, é\n');
      assert.equal(await out(box, 'printf "$C"; echo $PATH', {envs: {PATH: '/own:/bin'}}),
                   '\x7f😀\n/own:/bin:/home/user/.local/bin\n');
      assert.equal(await out(box, 'pwd', {cwd: '/tmp'}), '/tmp\n');
      await assert.rejects(commands.run('pwd', {cwd: '/nowhere'}),
                           {name: 'InvalidArgumentError', message: /nowhere/});
      await assert.rejects(commands.run('echo out; echo err >&2; exit 3'),
                           {exitCode: 3, stdout: 'out\n', stderr: 'err\n', error: 'exit status 3'});
      await assert.rejects(commands.run('kill -TERM $$'), {error: 'signal: terminated'});
      assert.equal((await out(box, 'head -c 5000000 /dev/zero')).length, 5000000);
      assert.equal(await out(box, 'sleep 600 & echo left'), 'left\n');
      assert.deepEqual(await Promise.all([...Array(30).keys()].map(n => out(box, `printf ${n}`))),
                       [...Array(30).keys()].map(String));

      let heard = '';
      const cat = await commands.run('cat', {background: true, stdin: true,
                                             onStdout: text => { heard += text; }});
      await commands.sendStdin(cat.pid, 'first');
      await until(() => heard == 'first');
      assert.deepEqual((await commands.list()).map(row => [row.pid, row.args[2]]),
                       [[cat.pid, 'cat']]);
      await cat.disconnect();
      const joined = await commands.connect(cat.pid), much = 'x'.repeat(2000000);
      await joined.sendStdin(much);
      await joined.sendStdin('last');
      await joined.closeStdin();
      assert.equal((await joined.wait()).stdout, much + 'last');

      const count = () => out(box, 'pgrep -fc "^sleep 700" || true');
      const sleeper = await commands.run('sleep 700 | sleep 700', {background: true});
      await until(async () => await count() == '2\n');
      await assert.rejects(sleeper.sendStdin('x'), /stdin: true/);
      assert.equal(await sleeper.kill(), true);
      await assert.rejects(sleeper.wait(), {exitCode: -1, error: 'signal: killed'});
      assert.equal(await sleeper.kill(), false);
      await assert.rejects(commands.connect(sleeper.pid), e2b.NotFoundError);
      await assert.rejects(commands.run('sleep 700', {timeoutMs: 300}), /timeout|timed out/i);
      await until(async () => await count() == '0\n');
      await assert.rejects(commands.run('#'.repeat(200000)), /write a file/);

      let screen = '';
      const pty = await box.pty.create({cols: 91, rows: 17,
                                        onData: data => { screen += Buffer.from(data); }});
      const type = async (keys, shown) => {
        await box.pty.sendInput(pty.pid, Buffer.from(keys));
        await until(() => screen.includes(shown));
      };
      await type('stty size; echo $TERM\r', '17 91\r\nxterm-256color');
      await box.pty.resize(pty.pid, {cols: 120, rows: 40});
      await type('stty size\r', '40 120');
      await type('sh -c "echo asleep$((6 * 7)); exec sleep 600"\r', 'asleep42');
      await type('\x03', '^C');
      await type('echo status $?\r', 'status 130');
      assert.equal(await box.pty.kill(pty.pid), true);
      await assert.rejects(pty.wait(), {exitCode: -1});
    """)


def test_files(user):
    Server(user).js(r"""
      const box = await Sandbox.create(), {files} = box;
      const {name, type, path} = await files.write('a/b.txt', 'héllo');
      assert.deepEqual([name, type, path], ['b.txt', 'file', '/home/user/a/b.txt']);
      assert.equal(await files.read('~/a/b.txt'), 'héllo');
      const odd = ['sp ace+%41&.txt', 'quo"te;=.txt', 'new\nline', 'é/-dash', 'empty'];
      await files.write(odd.map(path => ({path, data: path == 'empty' ? '' : path})));
      for (const path of odd)
        assert.equal(await files.read(path), path == 'empty' ? '' : path);

      const big = require('node:crypto').randomBytes(6000000), zeros = Buffer.alloc(6000000);
      for (const [data, given, options] of [
          [big, new Blob([big])], [big, new Blob([big]).stream()],
          [big, new Blob([big]), {gzip: true}], [zeros, new Blob([zeros]), {gzip: true}]]) {
        await files.write('/tmp/big', given, options);
        assert(data.equals(await files.read('/tmp/big', {format: 'bytes'})));
        await files.remove('/tmp/big');
      }

      assert.deepEqual([await files.makeDir('a/c/d'), await files.makeDir('a/c/d')], [true, false]);
      await out(box, 'ln -s b.txt a/link; chmod 640 a/b.txt; touch -d @1000000000 a/b.txt');
      const rows = async depth => (await files.list('a', {depth})).map(e => `${e.name} ${e.type}`);
      assert.deepEqual(await rows(1), ['b.txt file', 'c dir', 'link file']);
      assert.deepEqual(await rows(2), ['b.txt file', 'c dir', 'd dir', 'link file']);
      assert.deepEqual(await files.list('a/c/d'), []);
      const info = await files.getInfo('a/b.txt');
      assert.deepEqual([info.size, info.mode, info.permissions, info.owner, +info.modifiedTime],
                       [6, 0o640, '-rw-r-----', 'user', 1e12]);
      assert.equal((await files.getInfo('a/link')).symlinkTarget, '/home/user/a/b.txt');
      assert.equal((await files.rename('a/b.txt', 'e/f.txt')).path, '/home/user/e/f.txt');
      await files.remove('a');
      await files.remove('a');
      assert.deepEqual([await files.exists('a'), await files.exists('e/f.txt')], [false, true]);
      assert.equal(await files.exists('e/f.txt/x'), false);
      for (const method of ['read', 'list', 'getInfo', 'rename', 'watchDir'])
        await assert.rejects(files[method]('gone', method == 'rename' ? 'x' : undefined), /gone/);
      await assert.rejects(files.read('gone'), e2b.FileNotFoundError);
      await assert.rejects(files.read('e'), e2b.InvalidArgumentError);
      await assert.rejects(files.write('/usr/new', new Blob([big])), /Read-only|denied/);

      const seen = new Set();
      const watch = await files.watchDir('e', event => { seen.add(`${event.type} ${event.name}`); },
                                         {recursive: true});
      await files.makeDir('e/sub');
      await until(() => seen.has('create sub'));
      await out(box, 'cd e/sub; echo 1 >x; chmod +x x; mv x y; rm y');
      await until(() => ['create sub/x', 'write sub/x', 'chmod sub/x', 'rename sub/x',
                         'create sub/y', 'remove sub/y'].every(event => seen.has(event)));
      let ended;
      await files.watchDir('e/sub', () => {}, {onExit: error => { ended = error; }});
      await files.remove('e/sub');
      await until(() => ended);
      assert.match(ended.message, /sub was removed/);
      await files.write('e/later', '');
      await until(() => seen.has('create later'));
      await watch.stop();
    """)


@pytest.mark.parametrize("boundary", ["process", "gvisor", "microvm"])
def test_a_template_may_have_any_wall(user, boundary):
    emulate = [flag for flag in wall(user, boundary) if flag == "--emulate"]
    user.write("given.txt", "given")
    Server(user, *user.policy(boundary=boundary), *emulate, "--workspace", user.work).js("""
      const box = await Sandbox.create({envs: {A: 'a'}});
      await box.files.write('~/made.txt', 'made');
      assert.equal(await out(box, 'cat given.txt ~/made.txt; printf $A | tee given.txt'),
                   'givenmadea');
      assert.equal(await box.files.read('given.txt'), 'a');
      await box.kill();
    """)
    assert (user.work / "given.txt").read_text() == "given"


def test_a_client_may_narrow_and_never_widen(user, internet):
    hosts = ["a.example.com", "b.example.com", "other.test"]
    internet.web(*hosts, routes={"/": lambda request: request.reply("here")}, port=80, tls=False)
    Server(user, *user.policy(network={"allow": ["*.example.com"]})).js(f"""
      const reached = async (options) => out(await Sandbox.create(options),
        'for h in {" ".join(hosts)}; do curl -sfo /dev/null $h && echo -n ${{h:0:1}}; done; :');
      assert.equal(await reached(), 'ab');
      assert.equal(await reached({{allowInternetAccess: false}}), '');
      assert.equal(await reached({{network: {{}}}}), 'ab');
      assert.equal(await reached({{network: {{allowOut: []}}}}), '');
      await assert.rejects(reached({{network: {{allowOut: ['https://a.example.com/']}}}}), /URLs/);
      assert.equal(await reached({{network: {{denyOut: [e2b.ALL_TRAFFIC]}}}}), '');
      assert.equal(await reached({{network: {{denyOut: ['a.example.com']}}}}), 'b');
      assert.equal(await reached({{network: {{allowOut: ['a.example.com'],
                                            denyOut: [e2b.ALL_TRAFFIC]}}}}), 'a');
      for (const allowOut of [['other.test'], ['a.example.com:22']])
        await assert.rejects(Sandbox.create({{network: {{allowOut}}}}), /400: .*not extend/);
      assert.equal(await reached({{network: {{allowOut: [e2b.ALL_TRAFFIC]}}}}), 'ab');
      assert.equal(await reached({{allowInternetAccess: true, timeoutMs: 2 ** 45, secure: true,
                                  network: {{allowPublicTraffic: true, rules: {{}}}}}}), 'ab');
      await assert.rejects(Sandbox.create({{network: {{egressProxy: {{address: 'a.test:1080'}}}}}}),
                           /not support network.egressProxy/);
    """)


def test_code_and_output_are_kept_and_variables_are_not(user):
    code = 'python3 step.py; /bin/echo "$FOR_BOX" >/dev/null; test -n "$FOR_CALL"; exit 4'
    Server(user).js(f"""
      const box = await Sandbox.create({{envs: {{FOR_BOX: 'made-up-for-the-box'}}}});
      await box.files.write('step.py', 'print(6 * 7)');
      await box.commands.run({json.dumps(code)}, {{envs: {{FOR_CALL: 'made-up-for-the-call'}}}})
        .catch(() => {{}});
      const lines = require('node:child_process').execSync('cat /proc/[0-9]*/cmdline || true');
      assert(lines.includes('--name=' + box.sandboxId));
      assert.equal(lines.toString().split('made-up-for-the-' + 'box').length, 2); // this script's
      await box.kill();
    """)
    actions = user.events("action")
    kept = {name: about["hash"] for event in actions
            for name, about in event.get("kept", {}).items()}
    for name, text in {"content": "print(6 * 7)", "code": code, "stdout": "42\n"}.items():
        assert kept[name] == hashlib.sha256(text.encode()).hexdigest()
        assert user.motte("log", "last", "--kept", kept[name]).stdout == text
    assert (actions[0]["tenant"], actions[0]["via"]) == ("default", "serve")
    assert actions[-2]["status"] == 4
    assert any(event["argv"][0] == "/bin/echo" for event in user.events("exec"))
    assert not [path for path in user.state.rglob("*")
                if path.is_file() and b"made-up-for" in path.read_bytes()]
    user.motte("verify", "last")


def test_the_example_agent(user):
    shutil.copytree(SOURCE / "examples/e2b", user.top / "example")
    os.symlink(CLIENTS, user.top / "example/node_modules")
    shown = Server(user).node(user.top / "example/agent.mjs")
    assert "KeyError" in shown and shown.endswith("The north sold most: 310.\n")
    assert [event["status"] for event in user.events("action") if "status" in event] == [1, 0, 0]
