"""The chart, and a release of it in a namespace of its own."""
import json
import os
import re
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).parent
SOURCE = HERE.parent.parent
CHART = SOURCE / "packaging/helm/motte"
BUILD = Path(os.environ["MOTTE_TEST_BUILD"])
CLUSTER = Path(os.environ.get("CLUSTER", "/nonexistent"))
PRIVATE, PUBLIC = "10.77.0.1", "11.22.33.1"  # both are the tests' own

# What differs from the defaults in every release: these nodes are small, and have no AppArmor.
SMALL = {
    "image": {"repository": "localhost/motte", "pullPolicy": "Never"},
    "profiles": {"appArmor": False},
    "dnsCacheSeconds": 5,
    "server": {"resources": {"requests": {"cpu": "10m"}, "limits": {"memory": "1536Mi"}},
               "capacity": {"box_memory_mb": 128, "box_disk_mb": 64, "box_processes": 64},
               "drainSeconds": 5},
    "router": {"resources": {"requests": {"cpu": "10m"}}},
}


def run(*argv, check=True, timeout=600, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=timeout,
                          **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def wait_for(holds, seconds=180):
    end = time.monotonic() + seconds
    while not (result := holds()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.5)
    return result


def merged(base, *others):
    result = dict(base)
    for other in others:
        for key, value in other.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else value
    return result


def is_ready(pod):
    return "deletionTimestamp" not in pod["metadata"] and any(
        (condition["type"], condition["status"]) == ("Ready", "True")
        for condition in pod["status"].get("conditions", []))


class Release:
    """It is named motte. With persistent state, the server N is on node N + 1."""

    def __init__(self, namespace, values):
        self.namespace, self.values = namespace, merged(SMALL, values)
        self.kubectl("create", "namespace", namespace)
        for n in range(2):
            path = f"/var/volumes/{namespace}-{n}"
            (CLUSTER / f"node{n + 1}{path}").mkdir(parents=True)
            node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [f"node{n + 1}"]}
            self.add_volume(f"state-motte-server-{n}", "ReadWriteOnce", local={"path": path},
                            nodeAffinity={"required": {"nodeSelectorTerms": [
                                {"matchExpressions": [node]}]}})
        if claim := self.values.get("shared", {}).get("claim"):
            self.shared = CLUSTER / "shared" / namespace
            self.shared.mkdir()
            os.chown(self.shared, 1000, 1000)
            self.add_volume(claim, "ReadWriteMany", hostPath={"path": f"/shared/{namespace}"})
            self.add("PersistentVolumeClaim", claim, spec={
                "accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}})

    def kubectl(self, *argv, **options):
        return run("kubectl", "--namespace", self.namespace, *argv, **options)

    def get(self, *what):
        return json.loads(self.kubectl("get", "--output", "json", *what).stdout)

    def add(self, kind, name, version="v1", labels=None, **fields):
        self.kubectl("create", "--filename", "-", input=json.dumps({
            "apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": labels},
            **fields}))

    def add_volume(self, claim, mode, **source):
        self.add("PersistentVolume", f"{self.namespace}-{claim}", spec={
            "capacity": {"storage": "50Gi"}, "accessModes": [mode], **source,
            "claimRef": {"namespace": self.namespace, "name": claim}})

    def helm(self, *argv, **options):
        return run("helm", "--namespace", self.namespace, *argv, **options)

    def upgrade_command(self, values):
        path = CLUSTER / f"{self.namespace}.json"
        path.write_text(json.dumps(merged(self.values, values)))
        return ["helm", "--namespace", self.namespace, "upgrade", "--install", "motte", str(CHART),
                "--values", str(path)]

    def upgrade(self, values):
        """Also installs. Returns the chart's notes, and waits for no pod."""
        notes = run(*self.upgrade_command(values)).stdout
        self.values = merged(self.values, values)
        return notes

    def install(self, values=None):
        """The client's variables are those that the chart's notes give."""
        notes = self.upgrade(values or {})
        exports = [line for line in notes.splitlines() if line.startswith("  export ")]
        lines = run("bash", "-ec", "\n".join([*exports, "env"])).stdout.splitlines()
        self.env = dict(line.split("=", 1) for line in lines if line.startswith("E2B_"))
        self.settle()
        return self

    def pods(self, component):
        return self.get("pods", "--selector", f"app.kubernetes.io/component={component}")["items"]

    def router_metrics(self, router):
        scheme = router["spec"]["containers"][0]["readinessProbe"]["httpGet"]["scheme"].lower()
        text = run("curl", "-sk", "--max-time", 5, check=False, *[
            f"{scheme}://{router['status']['podIP']}:7380/metrics"]).stdout
        return dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")

    def settle(self):
        """Waits until every pod is up to date and ready, and each router knows each server."""
        for workload in "statefulset/motte-server", "deployment/motte-router":
            self.kubectl("rollout", "status", "--timeout", "400s", workload)
        count = self.get("statefulset/motte-server")["spec"]["replicas"]

        def is_settled():
            servers, routers = self.pods("server"), self.pods("router")
            return len(servers) == count and all(map(is_ready, servers + routers)) and all(
                self.router_metrics(router).get("motte_cluster_servers") == str(count)
                for router in routers)
        wait_for(is_settled)

    def exec(self, pod, script, **options):
        return self.kubectl("exec", "--stdin", pod, "--", "sh", "-ec", script,
                            **{"input": "", **options})

    def js(self, code, **env):
        script = (HERE / "client.js").read_text() + f"""
            (async () => {{{code}}})().then(() => process.exit());"""
        return run("node", input=script, cwd=CLUSTER / "home", env={
            **os.environ, **self.env, "NAMESPACE": self.namespace,
            "NODE_PATH": str(BUILD / "clients/node_modules"), **env}).stdout

    def follow_manual(self, words, **variables):
        """Runs the manual's commands that have these words. Returns their output."""
        page = (SOURCE / "docs/integrations/kubernetes.md").read_text()
        [script] = [each for each in re.findall(r"```sh\n(.*?)```", page, re.S) if words in each]
        return run("bash", "-ec", script.replace("-n motte", f"-n {self.namespace}"),
                   cwd=CLUSTER / "home", env={**os.environ, **variables})

    def end_boxes(self):
        self.js("for (const id of await listed()) await Sandbox.kill(id);")

    def describe(self):
        return "\n".join(done.stdout + done.stderr for done in (
            self.kubectl("get", "pods", "--output", "wide", check=False),
            self.kubectl("get", "events", "--field-selector", "type=Warning", check=False),
            self.kubectl("logs", "--selector", "app.kubernetes.io/name=motte", "--prefix",
                         "--all-containers", "--ignore-errors", "--timestamps", "--tail", 25,
                         check=False)))

    def remove(self):
        self.helm("uninstall", "motte", "--ignore-not-found")
        self.kubectl("delete", "namespace", self.namespace, "--wait=false")
