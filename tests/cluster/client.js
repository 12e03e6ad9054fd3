// What the scripts of the tests begin with. They use the real e2b package.
const assert = require('node:assert/strict');
const {createHash} = require('node:crypto');
const dns = require('node:dns');
const execFile = require('node:util').promisify(require('node:child_process').execFile);
const e2b = require('e2b'), {Sandbox, Template} = e2b;

const sleep = ms => new Promise(go => setTimeout(go, ms));
const until = async holds => {
  for (const end = Date.now() + 180000; !await holds(); await sleep(250))
    assert(Date.now() < end, `waited in vain for ${holds}`);
};
const succeeds = promise => promise.then(() => true, () => false);
const out = (box, script, options) => box.commands.run(script, options).then(
  result => result.stdout,
  error => Promise.reject(Object.assign(error, {box: box.sandboxId, script, at: new Date()})));
const run = async (program, ...words) => (await execFile(program, words)).stdout;
const kubectl = words => run('kubectl', '--namespace', process.env.NAMESPACE, ...words.split(' '));

const serverName = n => `motte-server-${n}`;
const startedOn = (box, n) =>
  box.sandboxId.startsWith(createHash('sha256').update(serverName(n)).digest('hex').slice(0, 8));
const create = (template = 'base', options) =>
  Sandbox.create(template, {timeoutMs: 900000, ...options});

// A box on that server. The router prefers the emptier server, so the others stay until then.
const createOn = async (n, template, options) => {
  const others = [];
  let box;
  await until(async () => {
    if (others.length > 3) await others.shift().kill();
    try {
      box = await create(template, options);
    } catch (error) {
      if (!others.length || !/are full/.test(error.message)) throw error;
      await others.shift().kill();
      return false;
    }
    return startedOn(box, n) || !others.push(box);
  });
  await Promise.all(others.map(other => other.kill()));
  return box;
};

const listed = async () => {
  const ids = [];
  for (const pages = Sandbox.list({limit: 3}); pages.hasNext;)
    ids.push(...(await pages.nextItems()).map(box => box.sandboxId));
  return ids.sort();
};

// The answer from a port of a box, asked for as the e2b package does without a domain.
const visit = (box, port, token = box.trafficAccessToken) => fetch(process.env.E2B_SANDBOX_URL, {
  headers: {'E2b-Sandbox-Id': box.sandboxId, 'E2b-Sandbox-Port': port, 'E2b-Traffic-Access-Token': token},
});
const serveHello = async box => {
  await box.files.write('index.html', 'hello');
  await box.commands.run('python3 -m http.server 3000', {background: true, timeoutMs: 0});
  await until(() => succeeds(out(box, 'curl -sf localhost:3000')));
};

// Runs clients that each start a box, use it and end it, until `work` is done. None may see an error.
const underLoad = async work => {
  let isDone = false, rounds = 0;
  const errors = [];
  const clients = [1, 2].map(async () => {
    for (; !isDone; await sleep(200)) {
      try {
        const box = await create();
        await box.files.write('round', `${++rounds}`);
        assert.match(await out(box, 'sleep 0.3; cat round'), /^\d+$/);
        assert(await box.kill());
      } catch (error) {
        errors.push(`${new Date().toISOString()} ${error.stack} ${error.cause ?? ''}`);
      }
    }
  });
  await work().finally(() => isDone = true);
  await Promise.all(clients);
  assert.deepEqual(errors, []);
  assert(rounds >= 10, `only ${rounds} rounds`);
};

// Stands in for the DNS record that points a domain at a load balancer.
if (process.env.BALANCER) {
  const lookup = dns.lookup;
  dns.lookup = (name, ...rest) => lookup(name.endsWith('.test') ? process.env.BALANCER : name, ...rest);
}

const checkSharing = async () => {
  const parent = await createOn(0);
  await out(parent, 'echo saved > file');
  await parent.createSnapshot({name: 'saved'});
  assert.equal(await out((await parent.fork({count: 1}))[0], 'cat file'), 'saved\n');
  require('node:fs').writeFileSync('copied', 'copied\n');
  await Template.build(Template({fileContextPath: '.'}).fromImage('public.test/small')
    .copy('copied', '/copied').runCmd('echo built | sudo tee /built'), 'built');
  for (const n of [0, 1]) {
    assert.equal(await out(await createOn(n, 'saved'), 'cat file'), 'saved\n');
    assert.equal(await out(await createOn(n, 'built'), 'cat /copied /built'), 'copied\nbuilt\n');
  }
};
