"""What goes wrong costs only the boxes that it hits."""
import json

from releases import run


def kill_command(pod):
    """Kills a pod's container at once, as the kernel would, from the node's side."""
    container = pod["status"]["containerStatuses"][0]["containerID"].split("//")[1]
    processes = f"grep -ls {container} /proc/[0-9]*/cgroup | cut -d/ -f3"
    return json.dumps(["sh", "-c", f"kill -KILL $({processes}) || true"])


def test_a_killed_router_loses_no_box_and_no_command(release):
    first, second = release.pods("router")
    release.js(f"""
      const direct = 'http://{first["status"]["podIP"]}:7380', {{sandboxId}} = await create();
      const box = await Sandbox.connect(sandboxId, {{apiUrl: direct, sandboxUrl: direct}});
      const command = await box.commands.run('until [ -e go ]; do sleep 0.1; done; echo done',
                                             {{background: true, timeoutMs: 0}});
      await run(...{kill_command(first)});
      await assert.rejects(command.wait());
      const other = 'http://{second["status"]["podIP"]}:7380';
      const again = await Sandbox.connect(sandboxId, {{apiUrl: other, sandboxUrl: other}});
      const followed = await again.commands.connect(command.pid);
      await again.files.write('go', '');
      assert.equal((await followed.wait()).stdout, 'done\\n');
      await until(() => succeeds(create()));""")


def test_a_killed_server_costs_only_its_running_boxes(release):
    release.js(f"""
      const safe = await createOn(0), hit = await createOn(1), paused = await createOn(1);
      await out(paused, 'echo kept > file');
      await paused.pause({{keepMemory: false}});
      const command = await hit.commands.run('sleep 900', {{background: true, timeoutMs: 0}});
      await run(...{kill_command(release.pods("server")[1])});
      await assert.rejects(command.wait());
      assert.equal(await out(safe, 'echo on'), 'on\\n');
      assert.equal(await out(await create(), 'echo new'), 'new\\n');

      await until(() => succeeds(Sandbox.connect(paused.sandboxId)));
      assert.equal(await out(paused, 'cat file'), 'kept\\n');
      await assert.rejects(Sandbox.connect(hit.sandboxId), e2b.NotFoundError);
      assert(!(await listed()).includes(hit.sandboxId));""")


def test_a_lost_node_costs_only_its_own_boxes(release):
    try:
        release.js("""
          const safe = await createOn(0), hit = await createOn(1);
          await run('ip', 'link', 'set', 'to2', 'down');
          // Until Kubernetes notices, the Service may pick a router on that node.
          await until(async () => !(await kubectl(
            'get endpointslices -l kubernetes.io/service-name=motte -o jsonpath=' +
            '{.items[*].endpoints[?(@.conditions.ready==true)].nodeName}')).includes('node2'));
          await until(() => succeeds(Sandbox.list({requestTimeoutMs: 2000}).nextItems()));
          require('node:fs').writeFileSync('boxes', `${safe.sandboxId} ${hit.sandboxId}`);""")
        release.js("""
          const [safe, hit] = require('node:fs').readFileSync('boxes', 'utf8').split(' ');
          assert.equal(await out(await Sandbox.connect(safe), 'echo on'), 'on\\n');
          await assert.rejects(Sandbox.connect(hit), /motte-server-1 is lost/);
          assert.deepEqual(await listed(), [safe]);
          for (let i = 0; i < 4; i++) assert(startedOn(await create(), 0));""")
    finally:
        run("ip", "link", "set", "to2", "up")
    run("kubectl", "wait", "--for", "condition=Ready", "--timeout", "120s", "node/node2")
    release.settle()
    release.js("""
      const [, hit] = require('node:fs').readFileSync('boxes', 'utf8').split(' ');
      assert.equal(await out(await Sandbox.connect(hit), 'echo back'), 'back\\n');""")


def test_full_servers_refuse_a_box_until_one_ends(release):
    release.js("""
      const boxes = [];
      await assert.rejects(async () => {
        while (boxes.length < 40) boxes.push(await create());
      }, /full|room/);
      // 1,536 MiB less the server's 256, at 128 + 16 MiB for each box.
      assert.deepEqual([0, 1].map(n => boxes.filter(box => startedOn(box, n)).length), [8, 8]);
      // All of them at once can use what they were promised.
      await Promise.all(boxes.map(box => out(box,
        `python3 -c 'import time; held = b"x" * (100 << 20); time.sleep(5)'`, {timeoutMs: 0})));
      await boxes[0].kill();
      await until(() => succeeds(create()));""")


def test_a_greedy_box_takes_no_other_with_it(release):
    def restarts():
        return [pod["status"]["containerStatuses"][0]["restartCount"]
                for pod in release.pods("server")]

    before = restarts()
    release.js("""
      const neighbour = await createOn(0);
      const running = await neighbour.commands.run('cat',
                                                   {background: true, stdin: true, timeoutMs: 0});
      const memory = mb => `python3 -c 'held = [b"x" * (1 << 20) for _ in range(${mb})]'`;
      const processes = count => `python3 -c 'import subprocess
for child in [subprocess.Popen(["sleep", "3"]) for _ in range(${count})]: child.wait()'`;
      const disk = mb => `head -c ${mb}M /dev/zero > file && sleep 3`;
      const uses = [[memory, 50, 2048], [processes, 20, 500], [disk, 20, 500]];
      for (const [use, little, much] of uses) {
        const box = await createOn(0);
        await out(box, use(little));
        await assert.rejects(out(box, use(much)), undefined, use(much));
        await box.kill();
      }
      await neighbour.commands.sendStdin(running.pid, 'alive');
      await neighbour.commands.closeStdin(running.pid);
      assert.equal((await running.wait()).stdout, 'alive');""")
    assert restarts() == before
