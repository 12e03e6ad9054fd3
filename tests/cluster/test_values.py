"""Releases with other values: boundaries, tenants, and the ways in from outside."""
import base64
import json
import re

import pytest
import yaml

from releases import BUILD, CLUSTER, PRIVATE, SOURCE, merged, run, wait_for

HASH_OF_MADE_UP = "$2y$05$abcdefghijklmnopqrstuupNZbhxYdC58esayGQAPkXUkZfWQoYFG"
ONE = {"server": {"replicas": 1}, "router": {"replicas": 1}}
WORK = """
  const box = await create();
  await serveHello(box);
  assert.equal(await (await visit(box, 3000)).text(), 'hello');
  const kernel = await out(box, 'uname -r');
  await box.pause({keepMemory: false});
  assert.equal(await out(await Sandbox.connect(box.sandboxId), 'cat index.html'), 'hello');
  console.log(kernel.trim() == require('node:os').release() ? 'same kernel' : 'other kernel');"""


def test_gvisor(prepare, with_builds):
    release = with_builds(prepare({"boundary": "gvisor", "shared": {"claim": "shared"},
                                   "server": {"capacity": {"box_memory_mb": 96}}})).install()
    assert release.js(WORK) == "other kernel\n"
    release.end_boxes()
    release.js("await checkSharing();")


def test_builds_on_a_private_registry_as_the_manual_says(prepare, certificate, daemon):
    host, login = "registry.boxes.test:5000", "builder:made-up"
    (users := CLUSTER / "users").write_text(f"builder:{HASH_OF_MADE_UP}")
    (path := CLUSTER / "private-registry.yaml").write_text(json.dumps({
        "version": "0.1", "storage": {"inmemory": {}},
        "auth": {"htpasswd": {"realm": "test", "path": str(users)}},
        "http": {"addr": f"{PRIVATE}:5000",
                 "tls": {"certificate": str(certificate[0]), "key": str(certificate[1])}}}))
    daemon((PRIVATE, 5000), "docker-registry", "serve", path)
    run("skopeo", "copy", "--dest-tls-verify=false", "--dest-creds", login,
        f"oci-archive:{BUILD}/cluster/images/small.tar", f"docker://{host}/bases/small")
    page = (SOURCE / "docs/integrations/kubernetes.md").read_text()
    example = re.search(r"```yaml\n([^`]*REGISTRY_AUTH_FILE[^`]*)```", page)[1]
    release = prepare(merged(ONE, yaml.safe_load(
        example.replace("registry.example.com:5000", host).replace("10.0.0.9", PRIVATE))))
    release.add("ConfigMap", "registry-ca", data={"ca.crt": certificate[0].read_text()})
    release.add("Secret", "registry-login", stringData={".dockerconfigjson": json.dumps(
        {"auths": {host: {"auth": base64.b64encode(login.encode()).decode()}}})})
    assert run("skopeo", "inspect", "--tls-verify=false", f"docker://{host}/bases/small",
               check=False).returncode
    release.install().js(f"""
      await Template.build(Template().fromImage('{host}/bases/small').runCmd('echo built > built'),
                           'built');
      assert.equal(await out(await create('built'), 'cat built'), 'built\\n');
      await assert.rejects(out(await create(), 'cat /etc/motte/registry/.dockerconfigjson'));""")
    release.exec("motte-server-0", "test -s /etc/motte/registry/.dockerconfigjson")
    logs = release.kubectl("logs", "--selector", "app.kubernetes.io/name=motte").stdout
    assert "listening on" in logs and "export" not in logs and "give this server" not in logs


def test_an_emulated_microvm(prepare):
    release = prepare(ONE).install({
        "boundary": "microvm", "microvm": {"emulate": True, "memoryMB": 512, "cores": 1},
        "server": {"capacity": {"box_memory_mb": 384}}})
    assert release.js(WORK) == "other kernel\n"


@pytest.mark.parametrize("privileged", [False, True])
def test_a_runtime_class(prepare, privileged):
    """The class is runc under another name, since no runtime with virtual machines runs here."""
    release = prepare(ONE)
    release.add("RuntimeClass", release.namespace, "node.k8s.io/v1", handler="other")
    release.install({"server": {"runtimeClassName": release.namespace,
                                "privilegedInsideVM": privileged}})
    assert release.pods("server")[0]["spec"]["runtimeClassName"] == release.namespace
    assert release.js(WORK) == "same kernel\n"


def test_tenants_have_their_own_keys_templates_and_limits(prepare):
    key = "e2b_" + "1" * 40
    release = prepare({
        "tenantsTrustEachOther": True,
        "policies": {"marked": {"sandbox": {"env": {"set": {"MARK": "\"{{ a }}\" & <b>\n"}}}}},
        "tenants": {"first": {"keySecret": {"name": "own", "key": "api.key"}, "max_boxes": 1},
                    "second": {"templates": {"marked": {"policy": ["python", "marked"]}}}}})
    refused = run(*release.upgrade_command({}), check=False)
    assert refused.returncode and "tenants.first.keySecret" in refused.stdout + refused.stderr
    release.helm("uninstall", "motte")
    release.add("Secret", "own", stringData={"api.key": key})
    release.install().js(f"const first = {{apiKey: '{key}'}};" + """
      const box = await create('marked');
      assert.equal(await out(box, 'printf %s "$MARK"'), '"{{ a }}" & <b>\\n');
      await assert.rejects(create('marked', first));
      await assert.rejects(Sandbox.connect(box.sandboxId, first), e2b.NotFoundError);
      const own = [await create('base', first), await create('base', first)];
      assert(startedOn(own[0], 0) != startedOn(own[1], 0));
      await assert.rejects(create('base', first), e2b.RateLimitError);
      assert.deepEqual(await listed(), [box.sandboxId]);""")


BY_DOMAIN = """
  await until(() => succeeds(listed()));
  const box = await create();
  await serveHello(box);
  const url = `https://${box.getHost(3000)}`;
  assert.equal(url, `https://3000-${box.sandboxId}.boxes.test`);
  const headers = {'E2b-Traffic-Access-Token': box.trafficAccessToken};
  assert.equal(await (await fetch(url, {headers})).text(), 'hello');
  assert.equal((await fetch(url)).status, 403);
  assert.equal(await (await fetch(await box.downloadUrl('index.html'))).text(), 'hello');"""


def with_domain(release, certificate, values):
    release.kubectl("create", "secret", "tls", "tls", "--cert", certificate[0],
                    "--key", certificate[1])
    release.install({"domain": "boxes.test", "tlsSecret": "tls", **values})
    assert set(release.env) == {"E2B_API_KEY", "E2B_DOMAIN"}
    return release


def test_an_ingress(prepare, with_builds, certificate, daemon):
    release = with_builds(prepare({"shared": {"claim": "shared"}}))
    with_domain(release, certificate, {"ingress": {"enabled": True}})
    daemon((PRIVATE, 443), "traefik", "--providers.kubernetesingress",
           f"--entrypoints.https.address={PRIVATE}:443", "--entrypoints.https.http.tls",
           "--global.checknewversion=false", "--global.sendanonymoususage=false")
    release.js(BY_DOMAIN + "await checkSharing();", NODE_EXTRA_CA_CERTS=str(certificate[0]))


def test_routers_with_a_certificate(prepare, certificate):
    release = with_domain(prepare(ONE), certificate,
                          {"service": {"type": "LoadBalancer", "port": 443}})
    release.js(BY_DOMAIN, NODE_EXTRA_CA_CERTS=str(certificate[0]),
               BALANCER=release.get("service/motte")["spec"]["clusterIP"])


def test_the_api_server_accepts_what_cannot_run_here(prepare):
    release = prepare({
        "boundary": "microvm", "microvm": {"kvmResource": "devices.kubevirt.io/kvm"},
        "tenants": {"first": {}, "second": {}}, "shared": {"claim": "shared"},
        "autoscaling": {"enabled": True}, "profiles": {"namespace": "kube-system"},
        "networkPolicy": {"clients": [{"podSelector": {}}], "monitors": [{"podSelector": {}}]}})
    release.upgrade({})
    # From the pod's conditions. Its events may keep the scheduler's first reason.
    wait_for(lambda: "Insufficient devices.kubevirt" in str(release.pods("server")))
    wait_for(lambda: len(release.pods("server")) == 2)  # the autoscaler's least
    assert release.pods("profiles") == []
