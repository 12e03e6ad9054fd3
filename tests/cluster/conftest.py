"""Releases of the chart, and the servers around the cluster."""
import json
import secrets
import shutil
import socket
import subprocess

import pytest

from releases import BUILD, CLUSTER, PRIVATE, PUBLIC, Release, merged, run, wait_for

RELEASES = []


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed and CLUSTER.exists():
        report.sections += [(release.namespace, release.describe()) for release in RELEASES]
        for logs in [CLUSTER / "logs", *CLUSTER.glob("node*/var/log")]:
            shutil.copytree(logs, BUILD / "cluster/logs" / logs.relative_to(CLUSTER).parts[0],
                            dirs_exist_ok=True, ignore=shutil.ignore_patterns("containers"))


def new_release(values):
    RELEASES.append(Release(f"test-{secrets.token_hex(3)}", values))
    return RELEASES[-1]


def remove(release):
    RELEASES.remove(release)
    release.remove()


@pytest.fixture
def prepare():
    """Makes a release for one test, which is yet to be installed."""
    made = []
    yield lambda values: made.append(new_release(values)) or made[-1]
    for release in made:
        remove(release)


@pytest.fixture(scope="session")
def daemon():
    started = []

    def start(place, *argv):
        with open(CLUSTER / "logs" / argv[0], "w") as log:
            started.append(subprocess.Popen(list(map(str, argv)), stdout=log, stderr=log))

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(place) == 0
        wait_for(listens)
    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def certificate():
    """Its own root, and the key."""
    paths = CLUSTER / "test.crt", CLUSTER / "test.key"
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=test", "-addext", "subjectAltName=DNS:public.test,DNS:*.boxes.test",
        "-out", paths[0], "-keyout", paths[1])
    return paths


@pytest.fixture(scope="session")
def registry(daemon, certificate):
    """It has the image public.test/small."""
    (path := CLUSTER / "registry.yaml").write_text(json.dumps({
        "version": "0.1", "storage": {"inmemory": {}},
        "http": {"addr": f"{PUBLIC}:443",
                 "tls": {"certificate": str(certificate[0]), "key": str(certificate[1])}}}))
    daemon((PUBLIC, 443), "docker-registry", "serve", path)
    run("skopeo", "copy", "--dest-tls-verify=false",
        f"oci-archive:{BUILD}/cluster/images/small.tar", "docker://public.test/small")


@pytest.fixture(scope="session")
def website(daemon):
    """It answers hello on port 80, of a private address and of public.test."""
    (folder := CLUSTER / "website").mkdir(exist_ok=True)
    (folder / "index.html").write_text("hello")
    daemon((PRIVATE, 80), "busybox", "httpd", "-f", "-h", folder)


@pytest.fixture(scope="session")
def with_builds(certificate, registry):
    """Lets the tenant of a release build on the registry's image."""
    def allow(release):
        release.add("ConfigMap", "roots", data={"ca.crt": certificate[0].read_text()})
        release.values = merged(release.values, {
            "policies": {"build": {"sandbox": {"setup": {"allow": ["public.test"]}}}},
            "tenants": {"default": {"builds": {}, "templates": {"base": {"policy": "build"}}}},
            "server": {"volumes": [{"name": "roots", "configMap": {"name": "roots"}}],
                       "volumeMounts": [{"name": "roots",
                                         "mountPath": "/etc/docker/certs.d/public.test"}]}})
        return release
    return allow


@pytest.fixture(scope="session")
def common_release(with_builds):
    release = with_builds(new_release({"shared": {"claim": "shared"}}))
    sandboxes = {
        "public": {"network": {"egress": "public"}},
        "wildcard": {"network": {"allow": ["*.cluster.local", "*.cluster.local:7380"]}},
        "private": {"network": {"allow": [
            {"host": "kubernetes.default.svc.cluster.local", "private": True, "tunnel": True},
            {"host": f"motte-servers.{release.namespace}.svc.cluster.local", "port": 7380,
             "private": True}]}},
        "reading": {"filesystem": {"read": ["/etc/docker"]}}}
    yield release.install({
        "policies": {name: {"sandbox": sandbox} for name, sandbox in sandboxes.items()},
        "tenants": {"default": {"templates": {name: {"policy": name} for name in sandboxes}}},
        "networkPolicy": {"egress": [{"to": [{"ipBlock": {"cidr": f"{PRIVATE}/32"}}],
                                      "ports": [{"protocol": "TCP", "port": 6443}]}]}})
    remove(release)


@pytest.fixture
def release(common_release):
    """Two routers, and two servers with a shared volume and no box."""
    yield common_release
    common_release.settle()
    common_release.end_boxes()
