"""Templates that clients of `motte serve` build, and the users of a sandbox."""
import gzip
import json

import pytest

import microvm
from conftest import wait_for
from debian import ALLOW, POINT_APT, need_debian, repository  # noqa: F401
from images import entry, folder, link, program, system, tar
from registries import Registry
from serving import KEY, Server
from test_pull import trust
from test_serve import OTHER_KEY, configured, refusal

APPLETS = "sleep cp ln tail whoami httpd wget sort date test"
HELPERS = """
const {Template, waitForPort, waitForFile} = e2b;
const steps = () => Template({fileContextPath: '.'}).fromImage('small');
const build = async (template, name, options) => {
  const log = [];
  await Template.build(template, name, {...options, onBuildLogs: line => log.push(line.message)})
    .catch(error => { throw Error([...log, error.message].join('\\n')); });
  return log.join('\\n');
};
"""


@pytest.fixture(scope="module")
def root():
    return gzip.compress(tar(
        *system(), *program("bash"), *(link(f"usr/bin/{name}", "busybox")
                                       for name in APPLETS.split()),
        folder("root", 0o700), folder("tmp", 0o1777), entry("etc/skel/.bashrc", "# skel\n"),
        entry("etc/passwd", "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\n"),
        entry("etc/group", "root:x:0:\nnode:x:1000:\n")), 1)


@pytest.fixture
def small(user, root):
    """The image `small`, which has bash and busybox."""
    user.write(user.top / "context/root.tar.gz", root)
    user.write(user.top / "context/Dockerfile", "FROM scratch\nADD root.tar.gz /\nENV KIND=small\n")
    return user.motte("image", "build", "-t", "small", user.top / "context").stdout.strip()


def images(user):
    return [row["name"] for row in json.loads(user.motte("image", "list", "--json").stdout)]


def start_build(server, name, key=None, **recipe):
    status, build = server.ask("POST", "/v3/templates", {"name": name}, key)
    assert status == 202, build
    path = f"/templates/{name}/builds/{build['buildID']}"
    assert server.ask("POST", "/v2" + path, recipe, key)[0] == 202
    return lambda: server.ask("GET", path + "/status", key=key)[1]


def built(server, name, key=None, **recipe):
    status = start_build(server, name, key, **recipe)
    return wait_for(lambda: (now := status())["status"] != "building" and now, 60)


def run(*commands):
    return [{"type": "RUN", "args": [command]} for command in commands]


def test_a_template_is_built_used_tagged_and_deleted(user, small):
    user.write("site/index.html", "hello")
    user.write("site/deep/[id].txt", "odd")
    user.write("tool.sh", "echo tool")
    (user.work / "site/nowhere").symlink_to("/missing")
    server = Server(user)
    server.js(HELPERS + """
      const template = () => steps()
        .runCmd('test $(whoami) = user && test $PWD = /home/user && echo home >note')
        .runCmd('whoami >/by', {user: 'root'}).runCmd('test $(sudo whoami) = root')
        .setEnvs({PORT: '8080', PATH: '/opt/bin:$PATH'})
        .copy('tool.sh', '/opt/bin/tool', {mode: 0o755})
        .setWorkdir('/srv').copy('site/*', 'www').copy('site/nowhere', './')
        .runCmd('tool >said')
        .setStartCmd('sleep 0.2; httpd -f -p $PORT -h www', waitForPort(8080));
      assert.match(await build(template(), 'web'), /RUN tool >said/);
      assert.deepEqual([await Template.exists('web'), await Template.exists('base'),
                        await Template.exists('other')], [true, true, false]);

      const box = await Sandbox.create('web');
      assert.equal((await box.getInfo()).templateId, 'web');
      assert.equal(await out(box, 'wget -qO- 127.0.0.1:8080'), 'hello');
      assert.equal(await out(box, 'whoami; pwd; cat ~/note ~/.bashrc /by said; echo $KIND.$PORT'),
                   'user\\n/srv\\nhome\\n# skel\\nroot\\ntool\\nsmall.\\n');
      assert.equal(await out(box, 'readlink nowhere; readlink www/nowhere; cat www/deep/*'),
                   '/missing\\n/missing\\nodd');
      assert.equal(await box.files.read('note'), 'home\\n');
      await box.files.write('/srv/www/index.html', 'changed');
      assert.equal(await out(await Sandbox.create('web'), 'cat www/index.html'), 'hello');

      const cached = log => log.match(/is in the cache/g)?.length;
      assert(cached(await build(template(), 'web:v1', {tags: ['stable']})) >= 4);
      await build(Template().fromTemplate('web:v1').runCmd('echo $PORT >port'), 'web:v2');
      await Template.assignTags('web:v2', 'stable');
      await Template.removeTags('web', 'v1');
      assert.deepEqual((await Template.getTags('web')).map(row => row.tag).sort(),
                       ['default', 'stable', 'v2']);
      const later = await Sandbox.create('web:stable');
      assert.equal(await out(later, 'cat port; wget -qO- 127.0.0.1:8080'), '8080\\nhello');
      await assert.rejects(Sandbox.create('web:v1'), /has no tag v1/);
    """)
    server.process.kill()
    server.process.wait()

    server = Server(user)
    box = server.create(templateID="web:v2")
    assert [row["templateID"] for row in server.ask("GET", "/templates")[1]] == ["base", "web"]
    assert len(images(user)) == 3
    assert server.ask("DELETE", "/templates/base")[0] == 403
    assert [server.ask("DELETE", "/templates/web")[0] for _ in range(2)] == [204, 404]
    assert images(user) == ["small:latest"]
    assert box.run("cat /srv/port") == "8080\n"


def test_values_and_temporary_files_arrive_as_they_were_written(user, small):
    values = ["$2b$10$abc", "pa$$w0rd", r"C:\dir\\x", '{"x":"$5"}']
    Server(user).js(HELPERS + f"const values = {json.dumps(values)};" + r"""
      await build(Template().fromDockerfile('FROM small\nENV A="one"\nENV B="${A}:two"')
        .setEnvs({...Object.fromEntries(values.map((value, i) => [`V${i}`, value])),
                  C: '$B:$UNSET:\\$B'})
        .setWorkdir('/tmp/app').runCmd('printf "%s\\n" "$C" "$V0" "$V1" "$V2" "$V3" >said'), 'app');
      const box = await Sandbox.create('app');
      assert.equal(await out(box, 'cat said && touch /tmp/new'),
                   ['one:two::$B', ...values, ''].join('\n'));
    """)


def test_a_failed_build_says_why_and_keeps_the_earlier_template(user, small):
    server = Server(user)
    server.js(HELPERS + """
      await build(steps().runCmd('echo one >version'), 'app');
      for (const [template, reason] of [
        [steps().runCmd('exit 3'), /failed to run command 'exit 3'.*status 3/],
        [steps().runCmd('id', {user: 'nobody-here'}), /invalid username: 'nobody-here'/],
        [steps().setStartCmd('echo broken; exit 2', waitForFile('/never')), /not become ready/],
        [steps().runCmd('rm /usr/bin/bash'), /has no .bin.bash/],
        [Template().fromTemplate('base').runCmd('true'), /server's own system/],
        [Template().fromTemplate('absent'), /no template 'absent'; this key has base, app/],
        [Template().fromImage('/etc'), /image/],
        [Template().fromImage('private.example.com/app'), /private.example.com/],
        [Template().fromImage('small', {username: 'a', password: 'b'}), /no registry's login/],
      ])
        await assert.rejects(build(template, 'app'), reason);
      await assert.rejects(build(steps(), 'base'), /is the operator's/);
      await assert.rejects(build(steps(), '../app'), /name cannot be/);
      assert.equal(await out(await Sandbox.create('app'), 'cat version'), 'one\\n');
    """)
    copy = {"type": "COPY", "args": ["a", "b"], "filesHash": "absent"}
    assert built(server, "app", fromImage="small", steps=[copy])["reason"] == {
        "message": "the files for a were not uploaded", "step": "1"}
    forged = built(server, "app", fromImage="small", steps=run("""echo '{"image": ""}'; exit 1"""))
    assert forged["status"] == "error"


def test_a_build_gets_only_the_hosts_for_builds(user, small, internet):
    internet.web("builds.example.com", port=80, tls=False)
    internet.name("boxes.example.com", internet.PUBLIC)
    server = Server(user, *user.policy(setup={"allow": ["builds.example.com:80"]},
                                       network={"allow": ["boxes.example.com:80"]}))
    fetch = "wget -qO /dev/null http://{}.example.com/".format
    assert built(server, "app", fromImage="small", steps=run(fetch("builds")))["status"] == "ready"
    assert "denied boxes.example.com" in built(server, "app", fromImage="small",
                                               steps=run(fetch("boxes")))["reason"]["message"]
    box = server.create(templateID="app")
    assert box.run(f"{fetch('boxes')} && echo one; {fetch('builds')} 2>/dev/null") == "one\n"


def test_builds_do_not_cross_tenants(user, small):
    assert "builds.images" in refusal(user, *configured(user, {"builds": {}}, {},
                                                        allow_tenants_without_kvm=True))
    alone = Server(user, *configured(user))
    assert alone.ask("POST", "/v3/templates", {"name": "app"})[0] == 403

    tenant = {"builds": {"images": ["small", "*/*"], "max_mb": 100}}
    server = Server(user, *configured(user, tenant, tenant, allow_tenants_without_kvm=True))
    steps = run("echo $RANDOM$RANDOM >/mark")
    mine = built(server, "app", fromImage="small", steps=steps)
    assert mine["status"] == "ready"
    assert server.ask("POST", "/v2/sandboxes", {"templateID": "app"}, OTHER_KEY)[0] == 404
    for path in ["/templates/app", f"/templates/app/builds/{mine['buildID']}/status"]:
        assert [server.ask("GET", path, key=key)[0] for key in [OTHER_KEY, KEY]] == [404, 200]

    [row] = [row for row in json.loads(user.motte("image", "list", "--json").stdout)
             if row["name"] != "small:latest"]
    user.motte("image", "build", "-t", "operators", user.top / "context")
    for image in [row["name"], row["digest"], "small@" + row["digest"], "operators"]:
        assert built(server, "theft", OTHER_KEY, fromImage=image)["reason"]["step"] == "base"
    built(server, "app", OTHER_KEY, fromImage="small", steps=steps)
    built(server, "again", fromImage="small", steps=steps)
    marks = [server.create(key, templateID=name).run("cat /mark")
             for key, name in [(KEY, "app"), (KEY, "again"), (OTHER_KEY, "app")]]
    assert marks[0] == marks[1] != marks[2]

    server.ask("POST", "/v3/templates", {"name": "files"})
    assert server.ask("GET", "/templates/files/files/abc", key=OTHER_KEY)[0] == 404
    path = "/" + server.ask("GET", "/templates/files/files/abc")[1]["url"].split("/", 3)[3]
    assert server.ask("PUT", path.replace("/uploads/", "/uploads/0"), b"tar", "")[0] == 403
    assert server.ask("PUT", path, None, "", {"Content-Length": str(101 << 20)})[0] == 413
    assert server.ask("PUT", path, b"tar", "")[0] == 200
    copy = {"type": "COPY", "args": ["a", "b"], "filesHash": "abc"}
    assert "the upload of a" in built(server, "files", fromImage="small",
                                      steps=[copy])["reason"]["message"]

    for megabytes, status in [(1, "ready"), (101, "error")]:
        server.ask("POST", "/v3/templates", {"name": "zeros"})
        url = server.ask("GET", "/templates/zeros/files/abc")[1]["url"]
        server.ask("PUT", "/" + url.split("/", 3)[3],
                   gzip.compress(tar(entry("a", bytes(megabytes << 20))), 1), "")
        ended = built(server, "zeros", fromImage="small", steps=[copy])
        assert ended["status"] == status
    assert "unpacks to more than 100" in ended["reason"]["message"]


def test_a_digest_does_not_open_an_image_that_is_not_listed(user, internet, root):
    trust(user, internet, "registry.example.com")
    registry, digests = Registry(internet), {}
    for name in ["listed", "private"]:
        registry.push(f"{name}:v1", [gzip.decompress(root), tar(entry("mark", name))])
        digests[name] = user.motte("image", "pull",
                                   f"registry.example.com/{name}:v1").stdout.strip()
    server = Server(user, *configured(user, {"builds": {"images": ["*/listed"]}}))
    for name, status in [("listed", "ready"), ("private", "error")]:
        image = f"registry.example.com/listed@{digests[name]}"
        assert built(server, "app", fromImage=image)["status"] == status


def test_a_build_outlasts_a_reload(user, small):
    def sleepers():
        return user.host("pgrep", "-f", "^sleep 98764", status=None).stdout.split()

    server = Server(user)
    start_build(server, "app", fromImage="small", steps=run("sleep 98764 || true"))
    wait_for(sleepers)
    assert "reloaded" in server.reload()
    user.host("kill", *sleepers())
    wait_for(lambda: server.ask("GET", "/templates/app")[0] == 200)


def test_a_build_ends_with_its_server(user, small):
    def sleepers():
        return user.host("pgrep", "-f", "^sleep 98765", status=None).stdout

    server = Server(user)
    start_build(server, "app", fromImage="small", steps=run("sleep 98765"))
    wait_for(sleepers)
    server.process.kill()
    wait_for(lambda: not sleepers())
    user.motte("gc")
    assert not list(user.state.glob("images/2/*/drafts/*"))
    assert images(user) == ["small:latest"]
    assert Server(user).ask("GET", "/templates/app")[0] == 404


def test_root_needs_a_template_that_has_it(user, small):
    Server(user).js("""
      const box = await Sandbox.create();
      assert.equal(await out(box, 'id -un; echo $USER ~ ~user'),
                   'user\\nuser /home/user /home/user\\n');
      await assert.rejects(box.commands.run('id', {user: 'root'}), /no `root: true`/);
      await assert.rejects(box.files.write('/etc/x', '', {user: 'root'}), /no `root: true`/);
    """)
    Server(user, *user.policy(root=True, filesystem={"image": "small"})).js(HELPERS + """
      const box = await Sandbox.create({envs: {GIVEN: 'yes'}});
      assert.equal(await out(box, 'whoami; sudo whoami'), 'user\\nroot\\n');
      assert.equal(await out(box, 'whoami; pwd; echo ~ $GIVEN', {user: 'root'}),
                   'root\\n/root\\n/root yes\\n');
      await box.files.write('own', 'mine', {user: 'root'});
      assert.equal(await box.files.read('/root/own'), 'mine');
      await box.files.write('own', 'ordinary');
      const signed = async (options, headers) =>
        (await fetch(await box.downloadUrl('own', options), {headers})).text();
      assert.equal(await signed({user: 'root'}), 'mine');
      assert.equal(await signed({}, {Authorization: `Basic ${btoa('root:')}`}), 'ordinary');
      await assert.rejects(box.commands.run('id', {user: 'absent'}),
                           error => /absent/.test(error.stderr));
      const sleeper = await box.commands.run('sleep 600', {user: 'root', background: true});
      const sleeps = async () => (await out(box, 'cat /proc/[0-9]*/comm; :')).includes('sleep');
      await until(sleeps);
      await sleeper.kill();
      await until(async () => !await sleeps());

      await build(steps().setUser('app').setStartCmd('whoami >/tmp/who; sleep 600',
                                                     waitForFile('/tmp/who')), 'other');
      const other = await Sandbox.create('other');
      assert.equal(await out(other, 'whoami; pwd; cat /tmp/who; cat /proc/*/comm | grep sleep'),
                   'app\\n/home/app\\napp\\nsleep\\n');
      const answer = await fetch(`${process.env.E2B_API_URL}/mcp/${other.sandboxId}`, {
        method: 'POST', headers: {'X-API-Key': process.env.E2B_API_KEY},
        body: JSON.stringify({jsonrpc: '2.0', id: 1, method: 'tools/call', params: {
          name: 'run_command', arguments: {command: 'whoami; pwd'}}})});
      assert.equal((await answer.json()).result.structuredContent.stdout, 'app\\n/home/app\\n');
    """)


def test_an_operators_template_can_have_a_start_command(user):
    server = Server(user, *configured(user, {"builds": {}, "templates": {
        "base": {"start": "sleep 0.1; echo $WORD >word", "ready": "test -s word"},
        "broken": {"start": "echo no luck; exit 4", "ready": "false"}}}))
    assert server.create(envVars={"WORD": "up"}).run("cat word") == "up\n"
    status, answer = server.ask("POST", "/v2/sandboxes", {"templateID": "broken"})
    assert status == 500 and "failed with status 4: no luck" in answer["message"]
    wait_for(lambda: server.metric("motte_boxes") == 1)

    steps = [{"type": "ENV", "args": ["WORD", "built"]}]
    assert built(server, "light", fromTemplate="base", steps=steps)["status"] == "ready"
    assert server.create(templateID="light").run("cat word") == "built\n"


def test_a_template_is_built_on_the_result_of_a_setup(user, small):
    server = Server(user, *user.policy(filesystem={"image": "small"},
                                       setup={"run": ["echo setup >>/log"]}))
    built(server, "app", fromTemplate="base", steps=run("echo step >>/log"))
    assert server.create(templateID="app").run("cat /log") == "setup\nstep\n"
    assert server.create().run("cat /log") == "setup\n"


@pytest.mark.soak
@pytest.mark.parametrize("boundary", ["container", "gvisor", "microvm"])
def test_apt_installs_in_a_template(user, repository, boundary):  # noqa: F811
    flags = user.policy(boundary=boundary, root=True, setup={"allow": [ALLOW]},
                        filesystem={"image": str(need_debian())})
    if boundary == "microvm":
        flags.append(microvm.make_ready(user)[-1])
    server = Server(user, *flags)
    server.js(HELPERS + """
      await build(Template().fromTemplate('base').runCmd(%s, {user: 'root'}).aptInstall('jq')
                  .makeSymlink('.bashrc', 'linked'), 'tools');
      const box = await Sandbox.create('tools');
      assert.equal(await out(box, 'jq -n 1+1; id -un; test -s linked'), '2\\nuser\\n');
      assert.equal(await out(box, 'id -u', {user: 'root'}), '0\\n');
    """ % json.dumps(POINT_APT))
