"""Upgrades, drains and a change in the number of servers lose no box."""
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from releases import CLUSTER, PRIVATE, merged, run, wait_for

ROLLED_OUT = """
  await kubectl('rollout status statefulset/motte-server');
  await kubectl('rollout status deployment/motte-router');"""
WRITE = """
  const boxes = [await createOn(0), await createOn(1), await createOn(1)];
  for (const box of boxes) await box.files.write('id', box.sandboxId);
  await boxes[2].pause();"""
READ = """
  for (const {sandboxId} of boxes)
    assert.equal(await out(await Sandbox.connect(sandboxId), 'cat id'), sandboxId);"""


def pod_ids(release):
    return {pod["metadata"]["uid"] for pod in release.pods("server") + release.pods("router")}


def test_a_rolling_update_under_load(release):
    before, env = pod_ids(release), release.env
    change = {part: {"podAnnotations": {"changed": "yes"}} for part in ("server", "router")}
    upgrade = release.upgrade_command(change)
    release.js(WRITE + f"""
      await underLoad(async () => {{ await run(...{json.dumps(upgrade)}); {ROLLED_OUT} }});
      {READ}""")
    release.install(change)
    assert not before & pod_ids(release) and release.env == env


def test_a_removed_server_lets_commands_finish_and_hands_its_boxes_over(release):
    first, second = (f"http://{pod['status']['podIP']}:7380" for pod in release.pods("router"))
    release.js(WRITE + f"const routers = {{apiUrl: '{first}', sandboxUrl: '{second}'}};" + """
      const late = await createOn(1);
      const command = await boxes[1].commands.run('until [ -e go ]; do sleep 0.1; done; echo done',
                                                  {background: true});
      await kubectl('scale statefulset/motte-server --replicas 1');
      const address = await kubectl('get pod/motte-server-1 -o jsonpath={.status.podIP}');
      await until(async () => (await fetch(`http://${address}:7380/ready`)).status == 503);
      await boxes[1].files.write('go', '');
      assert.equal((await command.wait()).stdout, 'done\\n');
      assert(startedOn(await create(), 0));
      await kubectl('wait --for delete --timeout 180s pod/motte-server-1');""" + READ + """
      const moved = await Sandbox.connect(late.sandboxId, routers);
      await kubectl('scale statefulset/motte-server --replicas 2');
      await createOn(1);
      // The second router has not heard of the move, and asks the server that the id names.
      assert.equal(await out(moved, 'echo on'), 'on\\n');""")


@pytest.fixture(scope="session")
def s3(daemon):
    (CLUSTER / "s3/bucket").mkdir(parents=True, exist_ok=True)
    daemon((PRIVATE, 9000), "rclone", "serve", "s3", "--addr", ":9000",
           "--auth-key", "made-up-id,made-up-secret", CLUSTER / "s3")
    return ("[store]\ntype = s3\nprovider = Other\nendpoint = http://s3.test:9000\n"
            "access_key_id = made-up-id\nsecret_access_key = made-up-secret\n")


def test_with_s3_and_no_volume_a_node_is_drained(prepare, with_builds, s3):
    release = with_builds(prepare({
        "shared": {"rclone": "store:bucket/motte", "rcloneSecret": "rclone"},
        "server": {"state": {"persistent": False}}}))
    release.add("Secret", "rclone", stringData={"rclone.conf": s3})
    release.install().js("await checkSharing();")
    release.end_boxes()
    node = release.pods("server")[1]["spec"]["nodeName"]
    release.kubectl("label", "pods", "--all", "drained=yes")
    try:
        release.js(WRITE + f"""
          await underLoad(() => kubectl(
            'drain {node} --pod-selector drained --ignore-daemonsets --delete-emptydir-data'));
          {ROLLED_OUT} {READ}
          assert.equal(await out(await createOn(1, 'built'), 'cat /built'), 'built\\n');""")
    finally:
        run("kubectl", "uncordon", node)
    assert node not in [pod["spec"]["nodeName"] for pod in release.pods("server")]


def test_without_a_shared_store_an_upgrade_keeps_boxes_and_snapshots(prepare):
    release = prepare({}).install()
    upgrade = release.upgrade_command({"publicPorts": True})
    ids = release.js(WRITE + f"""
      for (const n of [0, 1]) await boxes[n].createSnapshot({{name: `of-${{n}}`}});
      let isDone = false;
      const watching = (async () => {{
        for (; !isDone; await sleep(500))
          await boxes[2].getInfo().catch(error => assert.match(error.message, /try again/));
      }})();
      await run(...{json.dumps(upgrade)});
      {ROLLED_OUT}
      isDone = true;
      await watching;
      console.log(JSON.stringify(boxes.map(box => box.sandboxId)));""")
    release.settle()  # a pod is ready before the routers' DNS has its new address
    release.js(f"""
      const boxes = await Promise.all({ids}.map(id => Sandbox.connect(id)));
      {READ}
      for (const n of [0, 1, 0, 1])
        assert.equal(await out(await create(`of-${{n}}`), 'cat id'), boxes[n].sandboxId);
      await serveHello(boxes[0]);
      assert.equal((await visit(boxes[0], 3000, '')).status, 200);""")

    env = release.env
    release.helm("uninstall", "motte", "--wait", "--cascade", "foreground")
    assert release.install().env == env
    release.js("assert.equal((await listed()).length, 7);")


def test_a_mistake_stops_an_upgrade_before_any_pod_changes(release):
    def with_key(**secret):
        return {"tenants": {"default": {"keySecret": secret}}}

    before = pod_ids(release)
    release.add("Secret", "short", stringData={"key": "short"})
    for values, *words in [
        ({"policies": {"public": {"sandbox": {"netwrok": {}}}}}, "netwrok"),
        ({"server": {"capacity": {"box_memory_mb": 1500}}}, "a box needs", "server.capacity"),
        ({"server": {"resources": {"limits": {"memory": "128Mi"}}}}, "limits.memory: 128Mi"),
        (with_key(name="absent"), "tenants.default.keySecret names the Secret absent"),
        (with_key(name="short", key="other"), "needs the key other"),
        (with_key(name="short"), "at least 16 characters", "tenants.default.keySecret"),
        ({"server": {"volumes": [{"name": "roots", "configMap": {"name": "absent"}}]}},
         "server.volumes names the ConfigMap absent"),
        ({"server": {"env": [{"name": "A", "valueFrom": {
            "secretKeyRef": {"name": "absent", "key": "a"}}}]}}, "server.env names the Secret"),
        ({"shared": {"claim": "absent", "abandon": "shared"}}, "shared.claim names the"),
        ({"shared": {"claim": "absent", "abandon": "other"}}, "set shared.abandon to shared"),
        ({"shared": {"claim": "", "rclone": "a:b", "rcloneSecret": "c"}}, "would be left behind"),
    ]:
        refused = run(*release.upgrade_command(values), check=False)
        assert refused.returncode and all(each in refused.stdout + refused.stderr for each in words)
    assert pod_ids(release.install()) == before


def test_a_key_is_rotated_as_the_manual_says(prepare):
    release = prepare({"shared": {"claim": "shared"}}).install()
    old, new = release.env["E2B_API_KEY"], "e2b_" + "2" * 40
    box = release.js("const box = await create(); await box.pause(); console.log(box.sandboxId);")
    release.follow_manual("create secret generic", OLD=old, NEW=new)
    own = {"tenants": {"default": {"keySecret": {"name": "api-keys"}}}}

    def listing_during(command, key):
        release.js(f"""
          let isDone = false;
          const work = run(...{json.dumps(command)}).then(async () => {{ {ROLLED_OUT} }})
            .finally(() => isDone = true);
          for (; !isDone; await sleep(200))
            await listed().catch(error => assert.match(error.message, /503/));
          await work;""", E2B_API_KEY=key)

    listing_during(release.upgrade_command(own), old)
    assert release.install(own).env["E2B_API_KEY"] == new
    assert release.js("console.log(...await listed());", E2B_API_KEY=old) == box
    with ThreadPoolExecutor() as pool:
        removal = pool.submit(release.follow_manual, "patch secret", NEW=new)
        while not removal.done():
            release.js("await listed().catch(error => assert.match(error.message, /503/));")
        removal.result()
    release.settle()
    release.js(f"""
      await assert.rejects(Sandbox.connect('{box.strip()}', {{apiKey: '{old}'}}),
                           e2b.AuthenticationError);
      assert.equal(await out(await Sandbox.connect('{box.strip()}'), 'echo on'), 'on\\n');""")


def test_a_store_is_moved_and_records_are_found_as_the_manual_says(prepare, s3):
    release = prepare({"shared": {"claim": "shared"}}).install()
    box, other = release.js("""
      const boxes = [await create(), await create()];
      await out(boxes[0], 'echo before | tee file');
      await boxes[0].createSnapshot({name: 'saved'});
      await boxes[1].kill();
      console.log(...boxes.map(box => box.sandboxId));""").split()
    found = release.follow_manual("motte runs --all", SANDBOX=box).stdout
    assert "echo before" in found and other not in found
    wait_for((release.shared / "tenants/default/records").exists)
    wait_for(lambda: other in release.follow_manual(
        "motte verify", STORE="/var/lib/motte-shared", TENANT="default", SANDBOX=other).stdout)

    release.follow_manual("helm -n motte uninstall")
    assert release.pods("server") == []
    (config := CLUSTER / "rclone.conf").write_text(s3.replace("s3.test", PRIVATE))
    run("rclone", "--config", config, "copy", release.shared, "store:bucket/moved")
    release.add("Secret", "rclone", stringData={"rclone.conf": s3})
    release.install({
        "shared": {"claim": "", "rclone": "store:bucket/moved", "rcloneSecret": "rclone"},
        "networkPolicy": {"egress": [{"to": [{"ipBlock": {"cidr": f"{PRIVATE}/32"}}]}]}})
    release.js(f"""
      const box = await Sandbox.connect('{box}');
      assert.equal(await out(box, 'cat file; echo after'), 'before\\nafter\\n');
      assert.equal(await out(await create('saved'), 'cat file'), 'before\\n');
      await box.kill();""")

    def records(store):
        done = release.follow_manual("motte verify", STORE=store, TENANT="default", SANDBOX=box)
        assert "hdrcharset" not in done.stderr and other not in done.stdout
        return done.stdout

    wait_for(lambda: "echo after" in records("store:bucket/moved"))
    assert "echo before" in records("store:bucket/moved")
    none = {"shared": {"rclone": "", "rcloneSecret": ""}}
    assert "left behind" in run(*release.upgrade_command(none), check=False).stderr
    release.upgrade(merged(none, {"shared": {"abandon": "store:bucket/moved"}}))


def test_a_pod_of_the_profiles_stops_without_an_error(release):
    name = release.pods("profiles")[0]["metadata"]["name"]
    release.exec(name, "kill -TERM 1", check=False)
    end = wait_for(lambda: release.get("pod", name)["status"]["containerStatuses"][0]["lastState"])
    assert end["terminated"]["reason"] == "Completed"


def test_a_key_from_a_chart_that_was_rendered_elsewhere_is_refused(release):
    rendered = release.helm("template", "motte", *release.upgrade_command({})[-3:],
                            "--show-only", "templates/keys.yaml").stdout
    assert "immutable" in release.kubectl("apply", "-f", "-", input=rendered, check=False).stderr
