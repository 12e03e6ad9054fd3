"""Promise 8: if a layer cannot be set up, the command never starts."""
import json
import re

import pytest

from conftest import MOTTE, need

# Every call that builds a wall. Each is made to fail, at every place where it is made.
CALLS = """clone unshare setsid sethostname mount fsopen fsconfig fsmount open_tree move_mount
           mount_setattr pivot_root umount2 landlock_create_ruleset landlock_add_rule
           landlock_restrict_self capset seccomp close_range pidfd_open prctl""".split()
# The warden's name, tidying in processes that the command cannot reach, and a thread's pidfd, which
# only saves reading its ids from /proc.
HARMLESS = r"prctl\(PR_SET_NAME|close_range\(\d+, \d+, 0|pidfd_open\(\d+, (0x80|PIDFD_THREAD)"


def run_traced(user, *strace):
    out = user.top / "out"
    out.mkdir(exist_ok=True)
    (out / "ran").unlink(missing_ok=True)
    done = user.host(need("strace"), "-f", "-o", user.top / "trace", *strace, MOTTE, "run",
                     "--write", out, "--", "touch", out / "ran", status=None)
    return done, (out / "ran").exists(), (user.top / "trace").read_text()


def injected(trace):
    """The calls that were made to fail, each on one line."""
    pending, calls = {}, []
    for pid, text in (line.split(None, 1) for line in trace.splitlines()):
        if text.endswith("<unfinished ...>"):
            pending[pid] = text
        elif text.endswith("(INJECTED)"):
            calls.append(pending[pid] + text if text.startswith("<...") else text)
    return calls


@pytest.mark.parametrize("call", CALLS)
def test_a_failed_call_stops_the_run(user, call):
    done, ran, trace = run_traced(user, "-e", f"trace={call}")
    assert (done.returncode, ran) == (0, True) and f"{call}(" in trace
    stopped = 0
    for nth in range(1, 200):
        done, ran, trace = run_traced(user, "-e", f"trace={call}",
                                      "-e", f"inject={call}:error=EIO:when={nth}")
        if "(INJECTED)" not in trace:
            break
        if ran:
            assert all(re.match(HARMLESS, text) for text in injected(trace)), trace
            continue
        stopped += 1
        assert done.returncode == 125 and "motte: " in done.stderr, (nth, done.stderr)
    assert stopped


def test_a_run_that_never_started_leaves_nothing_but_its_result(user):
    done = user.sh("echo ran", "--read", "/no/such/path", "--result", user.top / "r", status=125)
    result = json.loads((user.top / "r").read_text())
    assert (result["id"], result["status"]) == (None, 125) and result["error"] in done.stderr
    assert done.stdout == "" and user.runs() == []


@pytest.mark.parametrize("fault, mend", [
    ("landlock_create_ruleset:error=EOPNOTSUPP", "lsm="),
    ("landlock_create_ruleset:retval=1", "5.19"),
    ("unshare:error=EPERM", "user namespaces"),
])
def test_doctor_and_run_name_the_mend(user, fault, mend):
    strace = [need("strace"), "-f", "-o/dev/null", f"-einject={fault}", MOTTE]
    assert mend in user.host(*strace, "run", "true", status=125).stderr
    assert re.search(f"^missing .*{mend}",
                     user.host(*strace, "doctor", "container", status=1).stdout, re.M)
    assert not re.search("^missing", user.motte("doctor", "container").stdout, re.M)


@pytest.mark.ordinary
def test_in_a_pod_with_a_masked_proc_the_remedy_is_the_pods(user):
    hosts = user.write(user.top / "hosts", "# Kubernetes-managed hosts file.\n")
    script = ('mount --bind "$0" /etc/hosts && $1 /dev/null /proc/version && '
              f"exec setpriv --inh-caps -all --ambient-caps -all {MOTTE} run true")
    in_pod = ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c", script, hosts]
    error = user.host(*in_pod, "mount --bind", status=125).stderr
    assert "`procMount: Unmasked` with `hostUsers: false`" in error and "Docker" not in error
    user.host(*in_pod, "true")


def test_without_user_namespaces_the_setting_is_named(user):
    script = f"echo $0 > /proc/sys/user/max_user_namespaces && exec {MOTTE} run true"
    inside = ["unshare", "--map-user=1", "--map-group=1", "--keep-caps", "sh", "-c", script]
    assert "sysctl user.max_user_namespaces" in user.host(*inside, "0", status=125).stderr
    assert "max_user_namespaces" not in user.host(*inside, "9", status=None).stderr


@pytest.mark.parametrize("boundary", ["process", "gvisor", "microvm", "vm", "wasm"])
def test_a_named_boundary_is_never_swapped(user, boundary):
    flags = user.policy(filesystem={"execute": ["sh"]})  # which only a container can give
    assert user.sh("echo ran", *flags, "--boundary", boundary, status=125).stdout == ""
    assert user.sh("echo ran", *flags, "--boundary", "container").stdout == "ran\n"
    user.motte("check", flags[1])
    user.motte("check", flags[1], user.policy(boundary=boundary)[1], status=125)
