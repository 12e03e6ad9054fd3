"""E2B's code interpreter, through `motte serve` and the real @e2b/code-interpreter package."""
import hashlib
import json
import re
import subprocess
from pathlib import Path

import pytest

import microvm
from conftest import SOURCE, need
from images import entry, folder, link, program, system, tar
from serving import Server

PRELUDE = """
const {Sandbox} = require('@e2b/code-interpreter');
const box = await Sandbox.create({envs: {GIVEN: 'to the box'}, timeoutMs: 900000});
const run = async (code, options) => {
  const done = await box.runCode(code, {requestTimeoutMs: 0, ...options});
  assert.equal(done.error, undefined, JSON.stringify(done.error));
  return done;
};
const text = async (...cell) => (await run(...cell)).text;
const printed = async (...cell) => (await run(...cell)).logs.stdout.join('');
"""


def test_cells_and_contexts(user):
    Server(user).js(PRELUDE + r"""
        assert.equal(await out(box, 'cat /proc/[0-9]*/comm | grep -c python || :'), '0\n');
        assert.deepEqual((await run('x = 6; print(1); print("é")')).logs,
                         {stdout: ['1\né\n'], stderr: []});
        const second = await run('import os, sys, time; print(2, file=sys.stderr); x * 7');
        assert.deepEqual([second.text, second.executionCount, second.logs.stderr],
                         ['42', 2, ['2\n']]);
        assert.equal((await printed('!pwd')).trim(), '/home/user');
        assert.equal(await text('os.environ["GIVEN"]', {envs: {GIVEN: 'to a cell'}}), 'to a cell');
        assert.equal(await text('os.environ["GIVEN"]'), 'to the box');
        assert.deepEqual((await run('{"a": [1, None]}')).results[0].json, {a: [1, null]});
        assert.equal(await text(`len("${'x'.repeat(1 << 20)}")`), `${1 << 20}`);
        assert.equal((await printed('print("é" * 3000000)')).length, 3000001);
        const {error} = await box.runCode('y');
        assert.deepEqual([error.name, error.value], ['NameError', "name 'y' is not defined"]);
        assert.match(error.traceback, /^[^\x1b]*Traceback[^\x1b]*$/);

        await run('print("waits")\nwhile not os.path.exists("go"): time.sleep(0.01)',
                  {onStdout: () => box.files.write('go', '')});
        await assert.rejects(box.runCode('time.sleep(600)', {timeoutMs: 200}), /timed out/);
        assert.equal(await text('x'), '6');

        const context = await box.createCodeContext({cwd: '/tmp'});
        const listed = await box.listCodeContexts();
        assert.deepEqual(listed.map(each => each.cwd), ['/home/user', '/tmp']);
        assert.deepEqual(listed[1], {id: context.id, language: 'python', cwd: '/tmp'});
        assert.equal(await text('import os; os.getcwd(), "x" in dir()', {context}),
                     "('/tmp', False)");
        await box.removeCodeContext(context);
        await assert.rejects(box.runCode('1', {context}), /there is no context/);
        await assert.rejects(box.createCodeContext({cwd: '/nowhere'}), /no folder \/nowhere/);
        await assert.rejects(box.runCode('1', {language: 'r'}), /for 'r'; it can run bash, python/);
        assert.equal((await box.listCodeContexts()).length, 1);

        const bash = {language: 'bash'};
        await run('cd /tmp; declare n=6', bash);
        assert.equal(await printed('echo $PWD $n; printenv A', {...bash, envs: {A: "it's"}}),
                     "/tmp 6\nit's\n");
        assert.equal((await box.runCode('printenv A', bash)).error.value, '1');
        assert.equal((await box.runCode('if', bash)).error.value, '2');
        await assert.rejects(box.runCode('sleep 600; n=0', {...bash, timeoutMs: 200}), /timed/);
        assert.equal(await printed('cat; echo $n', bash), '6\n');
        await box.restartCodeContext((await box.listCodeContexts())[1]);
        assert.equal(await printed('echo $PWD $n', bash), '/home/user\n');
        assert.match((await box.runCode('exit 3', bash)).error.value, /status 3/);
        assert.equal(await printed('echo again', bash), 'again\n');

        await assert.rejects(box.runCode('print(); time.sleep(600)', {onStdout: () => box.kill()}),
                             /sandbox was killed/);
        await box.kill();
    """)
    cells = [event for event in user.events("action") if event.get("action") == "code"]
    codes = [event["kept"]["code"]["hash"] for event in cells if "code" in event.get("kept", {})]
    assert hashlib.sha256(b'x = 6; print(1); print("\xc3\xa9")').hexdigest() == codes[0]
    output = next(event["kept"]["output"] for event in cells if "output" in event.get("kept", {}))
    lines = next(user.state.glob(f"runs/*/kept/{output['hash']}")).read_text().splitlines()
    assert json.loads(lines[0])["text"] == "1\né\n"
    assert "interrupted" in [event.get("error") for event in cells]


def test_tables_and_pictures(user):
    Server(user).js(PRELUDE + r"""
        const [table] = (await run(`import pandas as pd, matplotlib.pyplot as plt
days = pd.to_datetime(["2024-01-01", "2024-01-02"])
pd.DataFrame({"n": [1, 2], "share": [0.5, None], "day": days})`)).results;
        assert.match(table.html, /<table/);
        assert.deepEqual(table.data, {n: [1, 2], share: [0.5, null],
                                      day: ['2024-01-01T00:00:00', '2024-01-02T00:00:00']});

        const [figure] = (await run(`figure, (a, b, c, d, e, f) = plt.subplots(1, 6)
figure.suptitle("All")
a.plot(days, [1, 10], label="up"); a.axhline(3); a.set(yscale="log", ylabel="Mass (kg)", title="A")
b.scatter(["p", "q"], [3, 4])
c.barh(["p", "q"], [3, 4], label="sold")
d.pie([90, 10], labels=["most", "rest"])
e.boxplot([[1, 2, 3, 4, 100]]); e.set_xticklabels(["only"])
f.imshow([[0, 1]])
plt.show()`)).results;
        assert.equal(Buffer.from(figure.png, 'base64').subarray(1, 4).toString(), 'PNG');
        assert.deepEqual([figure.isMainResult, figure.chart.type, figure.chart.title],
                         [false, 'superchart', 'All']);
        const [line] = figure.chart.elements;
        assert.deepEqual([line.title, line.x_scale, line.y_scale, line.y_unit, line.x_unit],
                         ['A', 'datetime', 'log', 'kg', null]);
        assert.deepEqual(figure.chart.elements.map(each => [each.type, ...each.elements]), [
          ['line', {label: 'up', points: [['2024-01-01T00:00:00+00:00', 1],
                                          ['2024-01-02T00:00:00+00:00', 10]]}],
          ['scatter', {label: 'Dataset 0', points: [['p', 3], ['q', 4]]}],
          ['bar', {label: 'p', group: 'sold', value: 3}, {label: 'q', group: 'sold', value: 4}],
          ['pie', {label: 'most', angle: 324, radius: 1}, {label: 'rest', angle: 36, radius: 1}],
          ['box_and_whisker', {label: 'only', min: 1, first_quartile: 2, median: 3,
                               third_quartile: 4, max: 4, outliers: [100]}],
          ['unknown']]);
    """)


def test_only_a_token_runs_code_and_bad_requests_are_refused(user):
    server = Server(user)
    box = server.create(templateID="code-interpreter-v1")

    def execute(body, path="/execute", **headers):
        response = box.visit(49999, path, "POST", json.dumps(body), **headers)
        return response.status, response.read().decode()

    touch = {"code": "touch a", "language": "bash"}
    token = {"E2b_Traffic_Access_Token": box.traffic_token}
    assert execute(touch)[0] == execute({}, "/contexts")[0] == 403
    assert execute(touch, E2b_Traffic_Access_Token=server.create().traffic_token)[0] == 403
    assert execute(touch, **token, Origin="http://page.example.com")[0] == 403
    assert server.ask("POST", "/execute", touch, headers=box.headers)[0] == 501
    assert execute({}, "/sandboxes", **token, X_API_Key=server.env["E2B_API_KEY"])[0] == 502
    for wrong, named in [({"code": 1}, "`code`"), ({"language": 1}, "`language`"),
                         ({"context_id": "a"}, "not both"), ({"env_vars": ["A"]}, "`env_vars`"),
                         ({"env_vars": {"A;touch a": ""}}, "`env_vars`")]:
        status, reason = execute({**touch, **wrong}, **token)
        assert status == 400 and named in reason
    assert box.run("ls") == ""
    assert execute(touch, **token)[0] == 200 and box.run("ls") == "a\n"


@pytest.mark.soak
def test_what_dies_is_replaced_and_other_kernels_are_found(user):
    Server(user).js(PRELUDE + r"""
        await run('import os, time; x = 1');
        const {error} = await box.runCode('os.kill(os.getpid(), 9)');
        assert.equal(error.name, 'DeadKernelError');
        assert.match(error.value, /signal 9/);
        assert.equal(await text('import os, time; "x" in dir()'), 'False');
        const lost = await box.runCode('os.kill(os.getppid(), 9); time.sleep(5)');
        assert.match(lost.error.value, /contexts are lost/);
        assert.deepEqual(await Promise.all([1, 2, 3].map(n => text(`${n} * 2`))), ['2', '4', '6']);

        const kernel = (name, argv) => box.files.write(
          `.local/share/jupyter/kernels/${name}/kernel.json`,
          JSON.stringify({argv, language: name, display_name: name}));
        await kernel('other', ['python3', '-m', 'ipykernel_launcher', '-f', '{connection_file}']);
        await kernel('broken', ['sh', '-c', 'echo it lacks a library >&2']);
        assert.equal(await printed('print(6 * 7)', {language: 'other'}), '42\n');
        assert.match((await box.runCode('1', {language: 'other', envs: {A: 'b'}})).error.value,
                     /Python or bash/);
        await assert.rejects(box.runCode('1', {language: 'broken'}), /it lacks a library/);
    """)


@pytest.mark.soak
def test_a_quiet_cell_outlasts_the_limit_on_silent_requests(user):
    server = Server(user)
    box = server.create()
    response = box.visit(49999, "/execute", "POST",
                         json.dumps({"code": "sleep 135; echo woke", "language": "bash"}),
                         E2b_Traffic_Access_Token=box.traffic_token)
    assert "woke\n" in [json.loads(line).get("text") for line in response]


@pytest.mark.soak
@pytest.mark.parametrize("boundary", ["process", "gvisor", "microvm"])
def test_the_other_boundaries(user, boundary):
    if boundary == "gvisor":
        need("runsc")
    flags = microvm.make_ready(user) if boundary == "microvm" else []
    server = Server(user, *user.policy(boundary=boundary), *{"--emulate"} & set(flags))
    server.js(PRELUDE + """
        await run('n=6', {language: 'bash'});
        assert.equal(await printed('echo $n $GIVEN', {language: 'bash'}), '6 to the box\\n');
        await run('x = 6');
        assert.equal(await text('x * 7'), '42');
    """)


def python_layer():
    """This machine's Python, with its packages and their libraries but for the largest."""
    python = Path("/usr/bin/python3").resolve()
    left_out = {"numpy", "scipy", "pandas", "sympy", "PIL", "matplotlib", "debugpy", "tests"}
    files = [python, *(path for top in ("python3/dist-packages", python.name)
                       for path in Path("/usr/lib", top).rglob("*")
                       if path.is_file() and not left_out & set(path.parts))]
    loaded = [python, *(path for path in files if path.suffix == ".so"
                        and {"zmq", "lib-dynload", "psutil"} & set(path.parts))]
    listed = subprocess.run(["ldd", *loaded], stdout=subprocess.PIPE, text=True).stdout
    libraries = re.findall(r"(/\S+) \(0x", listed)
    return [link("usr/bin/python3", python.name),
            *(entry(str(path), Path(path).read_bytes(), 0o755) for path in {*files, *libraries})]


@pytest.mark.soak
def test_an_image_needs_only_python_and_a_kernel(user):
    def serve(name, *entries, **settings):
        image = user.write(user.top / name, tar(*system(), *entries))
        return Server(user, *user.policy(filesystem={"image": str(image)}, **settings))

    serve("bare.tar").js(PRELUDE + "await assert.rejects(box.runCode('1'), /needs python3/);")
    server = serve("python.tar", *python_layer(), *program("bash"), folder("root", 0o700),
                   entry("etc/passwd", "root:x:0:0::/root:/bin/sh\n"), root=True)
    server.js(PRELUDE + """
        await run('import os; x = 6');
        assert.equal(await text('x * 7, os.path.exists("/usr/bin/perl")'), '(42, False)');

        await e2b.Template.build(
          e2b.Template().fromTemplate('code-interpreter-v1').setUser('root'), 'mine');
        const mine = await Sandbox.create('mine');
        await mine.runCode('import os');
        assert.equal((await mine.runCode('os.getuid(), os.getcwd()')).text, "(0, '/root')");
    """)


@pytest.mark.soak
def test_the_example_in_the_manual(user):
    page = (SOURCE / "docs/integrations/code-interpreter.md").read_text()
    code = re.search(r"```js\nimport .*?\n(.*?)```", page, re.S)[1]
    printed = Server(user).js("const {Sandbox} = require('@e2b/code-interpreter');" + code)
    assert printed == "42\n"
