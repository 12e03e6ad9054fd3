"""The chart by itself. These tests need no cluster."""
import json
import re

import pytest
import yaml

from releases import CHART, SOURCE, merged, run

IMAGE = {"image": {"repository": "registry.example.com/motte"}}
TWO = {"tenants": {"first": {}, "second": {}}}
KVM = {"boundary": "microvm", "microvm": {"kvmResource": "devices.kubevirt.io/kvm"}}
SHARED = {"shared": {"claim": "shared"}}
DOMAIN = {"domain": "boxes.example.com"}
TLS = {**DOMAIN, "tlsSecret": "tls"}


def helm(command, *values, **options):
    return run("helm", *command.split(), CHART, "--kube-version", "1.34.0", "--values", "-",
               input=json.dumps(merged(IMAGE, *values)), **options)


def render(*values):
    return {(item["kind"], item["metadata"]["name"]): item
            for item in yaml.safe_load_all(helm("template motte", *values).stdout) if item}


def memory(limit):
    return {"server": {"resources": {"limits": {"memory": limit}}}}


def profile(pattern):
    return next(text for (kind, _), item in render().items() if kind == "ConfigMap"
                for name, text in item["data"].items() if re.search(pattern, name))


def test_lint():
    helm("lint --strict")


@pytest.mark.parametrize("wrong, words, remedy", [
    ({"image": {"repository": ""}}, "make image", IMAGE),
    ({"replicas": 3}, "replicas", None),
    ({"boundary": "process"}, "boundary", {"boundary": "gvisor"}),
    ({"server": {"resources": {"limits": {"memory": None}}}}, "memory", None),
    ({"server": {"state": {"size": "5G"}}}, "size", {"server": {"state": {"size": "5Gi"}}}),
    ({"tenants": {"a": {"max_box": 1}}}, "max_box", None),
    ({"tenants": {"a": {"key_env": "HOME"}}}, "key_env", None),
    ({"tenants": {"../a": {}}}, "../a", None),
    ({"tenants": {"a": {"templates": {"b": {"policy": "c; d"}}}}}, "policy", None),
    ({"tenants": {"a": {"templates": {"b": {"policy": ["/c.yaml"]}}}}}, "policy", None),
    ({"tenants": {"Team_A": {}}}, "tenants.Team_A has a name", None),
    ({"policies": {"a/b": {}}}, "lowercase letters", None),
    ({"tenants": {"a": {"max_lifetime": "2hours"}}}, "tenants.a.max_lifetime is 2hours",
     {"tenants": {"a": {"max_lifetime": "2h", "keep_for": 31536000}}}),
    ({"policies": {"packages": {}}, "tenants": {"a": {"templates": {"b": {"policy": "pakages"}}}}},
     "names pakages, which is neither under `policies` (packages)", {"policies": {"pakages": {}}}),
    (memory("8GB"), "server.resources.limits.memory is 8GB", memory("8G")),
    (memory("512m"), "server.resources.limits.memory is 512m", memory(8 << 30)),
    ({"router": {"resources": {"requests": {"cpu": "two"}}}}, "router.resources.requests.cpu",
     {"router": {"resources": {"requests": {"cpu": 0.5}}}}),
    ({"server": {"resources": {"requests": {"memory": "9Gi"}}}}, "above its limit", memory("9Gi")),
    ({"server": {"capacity": {"box_memory_mb": 9000}}}, "box_memory_mb is 9000", memory("16Gi")),
    ({"server": {"capacity": {"memory_mb": 8193}}}, "capacity.memory_mb is 8193", memory("8.5Gi")),
    (TWO, "a release for each tenant", KVM),
    (TWO | {"boundary": "gvisor"}, "on KVM", {"tenantsTrustEachOther": True}),
    (merged(TWO, KVM, {"microvm": {"emulate": True}}), "on KVM", {"microvm": {"emulate": False}}),
    ({"boundary": "microvm"}, "microvm.kvmResource", KVM),
    ({"microvm": KVM["microvm"]}, "behind the container boundary", KVM),
    ({"policies": {"a": {"sandbox": {"boundary": "gvisor"}}}}, "policies.a",
     {"boundary": "gvisor"}),
    ({"server": {"privilegedInsideVM": True}}, "on the node itself",
     {"server": {"runtimeClassName": "kata"}}),
    ({"tenants": {"a": {"builds": {}}}}, "only one of the servers", SHARED),
    (merged(TWO, KVM, SHARED, {"tenants": {"first": {"builds": {}}}}), "builds.images",
     {"tenants": {"first": {"builds": {"images": ["debian"]}}}}),
    (SHARED | {"tenants": {"a": {"builds": {}, "templates": {"b": {}}}}}, "builds.template",
     {"tenants": {"a": {"builds": {"template": "b"}}}}),
    ({"shared": {"rclone": "s3:b"}}, "go together", {"shared": {"rcloneSecret": "rclone"}}),
    ({"shared": {"claim": "a", "rclone": "s3:b", "rcloneSecret": "c"}}, "Choose one",
     {"shared": {"claim": ""}}),
    ({"server": {"state": {"persistent": False}}}, "every upgrade would lose", SHARED),
    ({"autoscaling": {"enabled": True}}, "paused boxes", SHARED),
    ({"autoscaling": {"minReplicas": 11}}, "maxReplicas", {"autoscaling": {"maxReplicas": 11}}),
    ({"ingress": {"enabled": True}}, "needs `domain`", TLS),
    ({"ingress": {"enabled": True}, **DOMAIN}, "in the clear",
     {"ingress": {"controllerHasCertificate": True}}),
    ({"service": {"type": "LoadBalancer"}}, "in the clear", TLS),
    (DOMAIN, "HTTPS", TLS),
])
def test_wrong_or_unsafe_values_are_refused(wrong, words, remedy):
    refused = helm("template motte", wrong, check=False)
    assert refused.returncode and words in refused.stderr
    render(*([wrong, remedy] if remedy else []))


def test_a_template_can_name_every_preset():
    presets = [path.stem for path in (SOURCE / "presets").glob("*.yaml")]
    assert presets
    render({"tenants": {"a": {"templates": {"b": {"policy": presets}}}}})


def test_large_numbers_reach_the_server_as_whole_numbers():
    config = render({"tenants": {"a": {"keep_mb": 2000000}}})["ConfigMap", "motte-config"]["data"]
    assert '"keep_mb": 2000000,' in config["serve.yaml"]


def test_a_change_of_policy_restarts_the_servers_and_nothing_else_does():
    def pod(*values):
        return render(*values)["StatefulSet", "motte-server"]["spec"]["template"]

    assert pod() == pod() == pod({"server": {"replicas": 5}, "router": {"replicas": 5}})
    assert pod() != pod({"policies": {"a": {}}})


def test_the_seccomp_profile_allows_what_a_box_is_allowed():
    source = (SOURCE / "src/lib/os/syscalls.c").read_text()
    tables = re.findall(r" (?:computing|forking|working)\[\] = \{(.*?)\n\};", source, re.S)
    of_boxes = set(" ".join(re.findall(r'"(.*?)"', "".join(tables))).split())
    rules = json.loads(profile(r"\.json$"))["syscalls"]
    allowed = {name for rule in rules for name in rule["names"]}
    added = yaml.safe_load((CHART / "files/syscalls.yaml").read_text())["always"]
    # Container runtimes allow the calls for NUMA only with a capability, and programs do without.
    assert of_boxes - allowed == {"get_mempolicy", "set_mempolicy", "mbind"}
    assert allowed - of_boxes <= set(added)


def test_the_apparmor_profile_compiles():
    run("/usr/sbin/apparmor_parser", "--skip-kernel-load", "--skip-cache",
        input=profile("^motte-pod-"))


def test_the_chart_has_motte_s_version():
    version = re.search(r"\bversion: '(.*)'", (SOURCE / "meson.build").read_text())[1]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version


def test_the_manual_names_every_value_and_its_examples_install():
    page = (SOURCE / "docs/integrations/kubernetes.md").read_text()
    named = set(re.findall(r"`([\w.]+)", page))
    for key, value in yaml.safe_load((CHART / "values.yaml").read_text()).items():
        for inner in value if isinstance(value, dict) and value else [None]:
            assert {f"{key}.{inner}" if inner else key, f".{inner}"} & named or any(
                name.startswith(f"{key}.{inner}.") for name in named), (key, inner)
    for example in re.findall(r"```yaml\n(.*?)```", page, re.S):
        render(yaml.safe_load(example))
