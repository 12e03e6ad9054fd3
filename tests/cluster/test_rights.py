"""A server's pod has no right that it could do without."""
import copy
import json
from pathlib import Path

import pytest
import yaml

from releases import CHART, CLUSTER, HERE, wait_for

CALLS = yaml.safe_load((CHART / "files/syscalls.yaml").read_text())
RUN = "motte run --inputs none"


def without(release, pod, call, command):
    return release.exec(pod, f"python3 - {call} {command}", check=False,
                        input=(HERE / "without_call.py").read_text())


def test_no_pod_is_root_or_has_a_capability(release):
    for component in "server", "router", "profiles":
        pod = release.pods(component)[0]["metadata"]["name"]
        lines = release.exec(pod, "cat /proc/1/status").stdout.splitlines()
        status = {line.split(":")[0]: line.split()[1:2] for line in lines}
        assert [status[key] for key in ("Uid", "CapPrm", "CapBnd", "NoNewPrivs", "Seccomp")] == [
            ["1000"], ["0" * 16], ["0" * 16], ["1"], ["2"]]
        assert "Read-only" in release.exec(pod, "touch ~/file", check=False).stderr
    inside, outside, _ = release.exec("motte-server-0", "cat /proc/1/uid_map").stdout.split()
    assert inside == "0" and int(outside) >= 65536


def test_a_box_needs_each_system_call_that_the_profile_adds(release):
    def runs(call):
        return without(release, "motte-server-0", call, f"{RUN} -- true").returncode == 0

    assert runs("clone3")  # which the profile lacks anyway
    assert [call for call in CALLS["always"] if runs(call)] == []


def test_only_gvisor_and_nested_boxes_get_chroot(release, prepare):
    assert CALLS["gvisor"] == CALLS["nested"] == ["chroot"]
    commands = [f"{RUN} --boundary gvisor -- true",
                f"{RUN} -p /tmp/nested.yaml -- unshare --map-root-user --root / true"]
    other = prepare({"policies": {"nested": {"sandbox": {"nested": True}}},
                     "server": {"replicas": 1}, "router": {"replicas": 1}}).install()
    for command in commands:
        script = f"echo 'sandbox: {{nested: true}}' > /tmp/nested.yaml; {command}"
        assert "not i" in release.exec("motte-server-0", script, check=False).stderr
        other.exec("motte-server-0", script)


@pytest.mark.parametrize("change", [
    {}, {"procMount": "Default"}, {"seccompProfile": {"type": "RuntimeDefault"}}], ids=json.dumps)
def test_a_box_needs_each_exception_of_the_pod(release, change):
    spec = copy.deepcopy(release.get("statefulset/motte-server")["spec"]["template"]["spec"])
    container = spec["containers"][0]
    container["securityContext"] |= change
    container["args"] = f"{RUN} -- true".split()
    spec["volumes"].append({"name": "state", "emptyDir": {}})
    release.add("Pod", "changed", spec=spec | {"restartPolicy": "Never"})
    try:
        ended = wait_for(lambda: [
            status["state"]["terminated"]
            for status in release.get("pod/changed")["status"].get("containerStatuses", [])
            if "terminated" in status["state"]])[0]
    finally:
        release.kubectl("delete", "pod/changed")
    assert ended["exitCode"] == (125 if change else 0), ended
    assert all(setting in ended["message"] for setting in change), ended


def test_the_pods_that_handle_requests_meet_the_restricted_standard_but_for_proc(release):
    warnings = release.kubectl("label", "--dry-run=server", "namespace", release.namespace,
                               "pod-security.kubernetes.io/enforce=restricted").stderr
    assert "motte-router" not in warnings
    assert "motte-server-0 (and 1 other pod): procMount\n" in warnings


def test_the_nodes_get_the_profile_that_the_servers_name(release):
    context = release.pods("server")[0]["spec"]["containers"][0]["securityContext"]
    name = context["seccompProfile"]["localhostProfile"]
    for node in "node1", "node2":
        path = CLUSTER / node / "var/lib/kubelet/seccomp" / name
        assert json.loads(path.read_text())["defaultAction"] == "SCMP_ACT_ERRNO"
        assert (path.stat().st_uid, path.stat().st_mode & 0o22) == (0, 0)


def test_on_nodes_without_apparmor_the_default_says_what_to_set(prepare):
    if Path("/sys/module/apparmor").exists():
        pytest.skip("this machine's kernel has AppArmor")
    release = prepare({"profiles": {"appArmor": True}, "server": {"replicas": 1}})
    assert "set profiles.appArmor to false" in release.upgrade({})
    wait_for(lambda: "Set profiles.appArmor to false" in json.dumps(
        [pod["status"] for pod in release.pods("profiles")]))
    wait_for(lambda: "AppArmor is not enabled" in release.kubectl("get", "events").stdout)
