"""Every command starts at each Landlock ABI from the oldest that motte supports to the kernel's."""
import json
import re
import subprocess
from pathlib import Path

import pytest

import microvm
from browsers import Browser, Wire
from cap_landlock import find_cap
from conftest import MOTTE, need
from desktops import Desktop
from images import system, tar
from mcp_clients import ByHand
from serving import Server
from test_approvals import waiting
from test_browser import URL, echo_flags
from test_data import CURL, grant, make_sqlite
from test_image import save
from test_tools import API, TOKEN, get, secret, shell, web
from test_vm import Machine, disk  # noqa: F401
from test_wasm import RUNTIMES, act, modules  # noqa: F401

NEWEST = json.loads(subprocess.check_output([MOTTE, "explain", "--json"], cwd="/usr/share", env={
    "HOME": "/nonexistent"}))["machine"]["landlock"]

# Each ABI at which motte asks for more, with the number of rights on files by then.
STEPS = {2: 14, 3: 15, 5: 16, 6: 16, 9: 17}

each_abi = pytest.mark.parametrize("abi", range(2, NEWEST + 1))
each_step = pytest.mark.parametrize("abi", [abi for abi in STEPS if abi <= NEWEST])


@pytest.fixture
def user(user, capped, abi):
    user.program = capped(abi)
    return user


@each_abi
def test_the_cap_is_in_every_program_and_in_the_record(user, abi):
    programs = [path.read_bytes() for path in Path(user.program).parents[1].rglob("motte*")
                if path.is_file()]
    assert {program[find_cap(program)] for program in programs
            if b"cannot start a Landlock ruleset" in program} == {abi}
    done = user.host(need("strace"), "-fqq", "-Xraw", "-etrace=landlock_create_ruleset",
                     user.program, "run", "true")
    rights = STEPS[max(step for step in STEPS if step <= abi)]
    assert f"handled_access_fs={(1 << rights) - 1:#x}," in done.stderr
    assert user.events("run.start")[0]["layers"]["landlock"] == abi


@each_abi
def test_the_gateway_and_the_data_broker(user, internet):
    internet.web(API)
    flags = grant(user, f"sqlite:{make_sqlite(user.top / 'shop.db')}",
                  sandbox={**web(internet, API), **secret()})
    done = user.sh(f"{get()}; {CURL}", *flags, env={"TOKEN": TOKEN})
    assert done.stdout.split() == ["200", "count", "5"]


@each_abi
def test_a_run_and_its_review(user, abi):
    user.host("git", "init", "-q")
    user.write("old/file", "one\n")
    user.sh("echo two >> old/file; mv old new")
    assert "+two" in user.motte("diff", "last").stdout
    user.motte("apply", "last")
    assert (user.work / "new/file").read_text() == "one\ntwo\n"
    assert user.sh("inbox 'touch made'; ls", *shell(user)).stdout == "made\nnew\n"
    assert f"Landlock ABI {abi}" in user.motte("log", "last").stdout
    for command in ["runs", "report last", "verify last", "suggest last", "discard last", "gc"]:
        user.motte(*command.split())


@each_abi
def test_a_long_lived_box(user):
    user.box()
    user.motte("cp", user.write(user.top / "in", "carried"), "dev:there")
    assert user.exec("cat there").stdout == "carried"
    user.motte("cp", "dev:there", user.top / "out")
    assert (user.top / "out").read_text() == "carried"
    assert "+carried" in user.motte("diff", "dev").stdout
    assert "dev" in user.motte("ps").stdout
    user.motte("reset", "dev")
    user.exec("test ! -e there")
    user.motte("stop", "dev")


@each_step
def test_approvals(user, internet):
    internet.web(API)
    user.box(*user.policy(**web(internet, egress="ask")))
    for answer, host, status in [("approve", API, 0), ("deny", "other.example.com", 1)]:
        asking = subprocess.Popen([user.program, "exec", "dev", "--", "motte-ask", "--allow",
                                   host, "a reason"], **user.options())
        user.started.append(asking)
        user.motte(answer, waiting(user)[0]["id"])
        assert asking.wait(60) == status
    user.motte("revoke", "dev", "--allow", API)
    user.motte("grant", "dev", "--read", path := user.write(user.top / "more/file", "granted"))
    assert user.exec(f"cat {path}").stdout == "granted"


@each_abi
def test_commands_that_start_no_box_of_yours(user, abi):
    assert json.loads(user.motte("explain", "--json").stdout)["machine"]["landlock"] == abi
    assert re.search(rf"landlock.*version {abi}\b", user.motte("doctor", "container").stdout)
    for command in ["init", "check --schema", "presets", "homes", "requests"]:
        user.motte(*command.split())


@each_abi
def test_mcp(user):
    session = ByHand(user)
    assert session.sh("echo ran")["stdout"] == "ran\n"
    session.close()


@each_abi
def test_serve(user):
    assert Server(user).create().run("echo ran") == "ran\n"


@each_abi
def test_browser(user):
    browser = Browser(user, *echo_flags(user))
    assert Wire(browser).ask("Browser.getVersion")["got"]["method"] == "Browser.getVersion"
    browser.end()


@each_abi
def test_an_image(user):
    assert user.sh("ls /usr", *save(user, tar(*system()))).stdout == "bin\n"


@each_abi
def test_the_process_boundary(user):
    assert user.sh("echo ran", "--boundary", "process", "--inputs", "none").stdout == "ran\n"


@each_step
def test_chromium(user):
    browser = Browser(user, "--site", URL)
    assert "Chrome" in Wire(browser).ask("Browser.getVersion")["product"]
    browser.end()


@each_step
def test_desktop(user):
    assert Desktop(user).look().size == (400, 300)


@each_step
def test_gvisor(user):
    need("runsc")
    assert user.sh("echo ran", "--boundary", "gvisor").stdout == "ran\n"


@each_step
def test_a_microvm(user):
    assert user.sh("echo ran", *microvm.make_ready(user)).stdout == "ran\n"


@each_step
def test_a_vm(user, disk):  # noqa: F811
    assert Machine(user, disk).look().width > 0


@each_step
def test_wasm(user, modules):  # noqa: F811
    user.env["PATH"] += f":{RUNTIMES}"
    user.write("act.wasm", (modules / "act.wasm").read_bytes())
    assert act(user, "echo=ran") == ["ran"]


@each_step
def test_selftest(user):
    done = user.motte("selftest", "--boundary", "container", "--boundary", "process", "--json")
    assert [column["id"] for column in json.loads(done.stdout)["boundaries"]] == [
        "container", "process"]
