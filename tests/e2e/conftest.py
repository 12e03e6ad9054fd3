"""Fixtures for tests that drive the installed motte. tests/run-e2e starts them."""
import functools
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from cap_landlock import cap_landlock
from certificates import Authority
from internet import Internet

MOTTE = os.environ["MOTTE"]
SOURCE = Path(__file__).resolve().parents[2]
IS_ROOT = os.geteuid() == 0
SOAK = bool(os.environ.get("SOAK"))
WHOLE = bool(os.environ.get("WHOLE"))

# These test code that seldom asks who the user is, or that other files test as root. So root runs
# them only with WHOLE=1.
ALIKE_FOR_ROOT = """agent_logins agents all_day applications apply_property approvals
                    aws aws_clients clients code_interpreter desktop_confirm
                    dev_container dns docs explain gateway git_meanwhile git_preset_lfs
                    http2 http2_clients http2_servers init init_sandboxes inspection
                    landlock leniency logins mcp mcp_cells mcp_session meaning
                    network_policy notices policy push record_secrets replies report
                    requests retention rules serve_client serve_files serve_mcp
                    serve_network serve_pause serve_ports serve_restart sync_property
                    tokens tool_presets toolchain answers writes console console_page route
                    desktop_live desktop_waiting alongside apply_secrets browser checkpoints
                    control data desktop diff_running dotfiles git_apply git_in_box home_logins
                    kernels live mcp_checkpoints microvm open_files ports presets public pull
                    rename root_packages secrets serve_many serve_templates setup structure sync
                    trust trust_layouts vm wasm when workspace_secrets""".split()

# Each of these takes long and has a quicker relative, so it runs only with WHOLE=1 or SOAK=1.
SLOW = re.compile(r"""test_agent_logins.*(\[(gemini|codex|opencode)|test_both_logins)
    | test_(boxes|checkpoints|data|desktop|git_in_box|live|notices|scratch|sync)\.py.*microvm
    | test_agents\.py.*opencode-process | test_it_runs_behind_gvisor
    | test_gitea_is_used_through_single_sign_on | test_a_broken_part_of_motte""", re.X)


def wait_for(condition, seconds=20):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def need(program):
    """The path of a system program, or a skip."""
    return shutil.which(program, path="/usr/bin:/bin") or pytest.skip(f"{program} is not installed")


def need_node_20(purpose):
    if subprocess.check_output([need("node"), "-v"], text=True) < "v20":
        pytest.skip(f"{purpose} needs Node 20")
    return need("node")


class User:
    """Someone with a throwaway home, who stands in a workspace beneath it."""

    def __init__(self, top):
        self.top = top
        self.program = MOTTE
        self.home = top / "home"
        self.work = self.home / "work"
        self.state = self.home / ".local/state/motte"
        self.work.mkdir(parents=True)
        self.env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.started = []

    def write(self, path, content="", mode=None):
        """Writes a file; a relative path is in the workspace."""
        path = self.work / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if mode is not None:
            path.chmod(mode)
        return path

    def policy(self, **sandbox):
        """Writes a policy outside the workspace, and returns its flags."""
        path = self.top / f"policy{len(list(self.top.glob('policy*')))}.json"
        path.write_text(json.dumps({"sandbox": sandbox}))
        return ["-p", str(path)]

    def options(self, env=None, **given):
        defaults = dict(cwd=self.work, env={**self.env, **(env or {})}, errors="surrogateescape",
                        stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)
        if "input" not in given:
            defaults["stdin"] = subprocess.DEVNULL
        return {**defaults, **given}

    def host(self, *argv, status=0, **options):
        """Runs a program outside any box, and checks its exit status unless that is None."""
        done = subprocess.run([str(word) for word in argv], timeout=120, **self.options(**options))
        if status is not None and done.returncode != status:
            raise AssertionError(f"status {done.returncode}\n{done.stdout}\n{done.stderr}")
        return done

    def motte(self, *argv, **options):
        return self.host(self.program, *argv, **options)

    def sh(self, script, *flags, **options):
        """Runs a shell script in a box."""
        return self.motte("run", *flags, "--", "sh", "-c", script, **options)

    def python(self, code, *flags, **options):
        return self.motte("run", *flags, "--", "python3", "-c", code, **options)

    def start(self, script, *flags, **options):
        """Starts a script in a box, and returns motte's process once the script prints a line."""
        argv = [self.program, "run", *map(str, flags), "--", "sh", "-c", script]
        process = subprocess.Popen(argv, **self.options(**{"stdin": subprocess.PIPE, **options}))
        self.started.append(process)
        assert process.stdout.readline(), process.stderr.read()
        return process

    def box(self, *flags, name="dev"):
        """Starts a long-lived box."""
        assert self.motte("start", "--name", name, *flags).stdout == name + "\n"

    def exec(self, script, *flags, name="dev", **options):
        return self.motte("exec", name, *flags, "--", "sh", "-c", script, **options)

    def runs(self):
        return json.loads(self.motte("runs", "--json").stdout)

    def events(self, kind=None, run="last"):
        lines = self.motte("log", run, "--json").stdout.split("\n")[:-1]
        return [event for event in map(json.loads, lines) if kind in (None, event["type"])]


@pytest.fixture
def user():
    # Not under /tmp, which a box replaces and which is often in memory.
    top = Path(tempfile.mkdtemp(prefix="motte-test-", dir=os.environ["MOTTE_TEST_DIR"])).resolve()
    someone = User(top)
    yield someone
    for process in someone.started:
        process.kill()
        process.communicate()
    if list(someone.state.glob("boxes/*")):
        someone.motte("stop", "--all", status=None)
    subprocess.run(["chmod", "-R", "u+rwX", top], stderr=subprocess.DEVNULL)
    subprocess.run(["rm", "-rf", top], stderr=subprocess.DEVNULL)


@pytest.fixture(scope="session")
def capped():
    """Gives the path of a motte that uses no Landlock ABI above the one it is asked for."""
    with tempfile.TemporaryDirectory(prefix="abi-", dir=os.environ["MOTTE_TEST_DIR"]) as folder:
        os.chmod(folder, 0o755)

        @functools.cache
        def copy(abi):
            prefix = shutil.copytree(Path(MOTTE).parents[1], Path(folder, str(abi)), symlinks=True)
            cap_landlock(prefix, abi)
            return str(prefix / "bin/motte")
        yield copy


@pytest.fixture
def chance(request):
    return random.Random(f"{os.environ.get('SEED', 1)} {request.node.name}")


@pytest.fixture(scope="session")
def authority():
    with tempfile.TemporaryDirectory(prefix="ca-", dir=os.environ["MOTTE_TEST_DIR"]) as folder:
        yield Authority(Path(folder))


@pytest.fixture
def internet(authority):
    with tempfile.TemporaryDirectory(prefix="net-", dir=os.environ["MOTTE_TEST_DIR"]) as folder:
        with Internet(authority, Path(folder)) as made_up:
            yield made_up


def pytest_configure(config):
    config.addinivalue_line("markers", "root: has a meaning only when motte runs as root")
    config.addinivalue_line("markers", "ordinary: has a meaning only for an ordinary user")
    config.addinivalue_line("markers", "soak: runs only with SOAK=1")


def pytest_collection_modifyitems(items):
    other = "ordinary" if IS_ROOT else "root"
    items[:] = [item for item in items if not item.get_closest_marker(other)]
    items[:] = [item for item in items if SOAK or not item.get_closest_marker("soak")]
    items[:] = [item for item in items if SOAK or WHOLE or not SLOW.search(item.nodeid)]
    if IS_ROOT and not WHOLE:
        items[:] = [item for item in items if item.get_closest_marker("root")
                    or item.path.stem.removeprefix("test_") not in ALIKE_FOR_ROOT]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr}"
