"""What a box, and a pod, can reach in the cluster."""
import json

import pytest

from network_policies import enforced
from releases import PRIVATE, run

STATUS = """const status = (box, url) =>
  out(box, `curl -sk -m 20 -o /dev/null -w '%{http_code}' ${url} || true`);"""
API = "https://kubernetes.default.svc.cluster.local/version"


@pytest.mark.parametrize("template", ["base", "public", "wildcard"])
def test_a_box_reaches_neither_the_api_server_nor_a_pod(release, template):
    by_name = f"http://motte-servers.{release.namespace}.svc.cluster.local:7380/health"
    by_address = [f"http://{pod['status']['podIP']}:7380/health"
                  for pod in release.pods("server") + release.pods("router")]
    for url in by_address:
        run("curl", "-sf", url)
    release.js(STATUS + f"""
      const box = await create('{template}'), allowed = await create('private');
      for (const url of ['{API}', '{by_name}'])
        assert.equal(await status(allowed, url), '200', url);
      for (const url of ['{API}', '{by_name}', 'https://10.96.0.1/version',
                         'http://localhost:7380/health', ...{json.dumps(by_address)}])
        assert.match(await status(box, url), /^(000|403)$/, url);""")


def test_a_box_reaches_a_public_host_only_if_its_policy_says_so(release, website):
    release.js(STATUS + """
      assert.equal(await status(await create('public'), 'http://public.test'), '200');
      assert.equal(await status(await create(), 'http://public.test'), '000');""")


def test_a_box_sees_nothing_of_its_pod(release):
    paths = "/etc/motte/keys/default /etc/motte/config/serve.yaml /var/lib/motte-shared /etc/docker"
    release.exec("motte-server-0", f"ls -d {paths}; env | grep KUBERNETES_")
    release.js(f"""
      const look = 'ls -d {paths} /var/lib/motte; env | grep -e KUBERNETES_ -e POD_; true';
      assert.equal(await out(await create(), look), '');
      assert.equal(await out(await create('reading'), look), '/etc/docker\\n');""")


def test_no_pod_has_a_token_for_the_api_server(release):
    token = "test -e /var/run/secrets/kubernetes.io/serviceaccount/token"
    for pod in release.pods("server") + release.pods("router") + release.pods("profiles"):
        release.exec(pod["metadata"]["name"], f"! {token}")
    release.kubectl("run", "ordinary", "--image", "localhost/small:1", "--rm", "--attach",
                    "--restart", "Never", "--", *token.split())


def test_the_network_policies_allow_the_work_and_no_more(release, website):
    server, router = release.pods("server")[1], release.pods("router")[0]
    server_url, router_url = (f"http://{pod['status']['podIP']}:7380/health"
                              for pod in (server, router))
    router = router["metadata"]["name"]

    def reaches(pod, url):
        argv = ["curl", "-sfk", "--max-time", "20", url]
        done = release.exec(pod, " ".join(argv), check=False) if pod else run(*argv, check=False)
        return done.returncode == 0

    allowed = [(None, router_url), (router, server_url), ("motte-server-0", "http://public.test"),
               ("motte-server-0", API)]  # by the release's own rule in networkPolicy.egress
    denied = [(None, server_url), ("motte-server-0", server_url), ("motte-server-0", router_url),
              ("motte-server-0", f"http://{PRIVATE}"),
              (router, "http://public.test"), (router, API)]
    assert [way for way in allowed + denied if not reaches(*way)] == []
    with enforced(release):
        assert [way for way in allowed + denied if reaches(*way)] == allowed
        release.js("""
          assert.equal(await out(await create('public'), 'curl -s public.test'), 'hello');""")
