"""The wasm boundary: a WASI module has the policy's folders and variables, and nothing else."""
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from conftest import MOTTE, need

RUNTIMES = Path(os.environ["MOTTE_TEST_RUNTIMES"], "bin")
WASM = ["--boundary", "wasm"]


@pytest.fixture(scope="session")
def modules():
    if not (RUNTIMES / "wasmer").exists():
        pytest.skip("wasmer is not installed; see scripts/install-wasmer")
    with tempfile.TemporaryDirectory(dir=os.environ["MOTTE_TEST_DIR"]) as folder:
        for source in Path(__file__).with_name("modules").glob("*.c"):
            subprocess.run([need("clang"), "--target=wasm32-wasi", "-O2", "-msimd128",
                            source, "-o", f"{folder}/{source.stem}.wasm"], check=True)
        yield Path(folder)


@pytest.fixture
def user(user, modules):
    user.env["PATH"] += f":{RUNTIMES}"
    shutil.copytree(modules, user.work, dirs_exist_ok=True)
    return user


def run(user, *command, flags=(), **options):
    return user.motte("run", *WASM, *flags, "--", *command, **options)


def act(user, *acts, flags=(), **options):
    """What came of each act of modules/act.c, with None for one that failed."""
    lines = run(user, "act.wasm", *acts, flags=flags, **options).stdout.splitlines()
    return [None if line.startswith("failed: ") else line.strip() for line in lines]


def compilations(user):
    return sum("compile" in event["argv"] for event in user.events("exec"))


def test_arguments_streams_and_status_pass_through(user):
    done = run(user, "./act.wasm", "name", "--help", "echo=a b", "read", "warn=oops", "exit=42",
               flags=["-q"], input="typed", status=42)
    assert (done.stdout, done.stderr) == ("act.wasm\n\na b\ntyped\n\n", "oops")
    assert user.events("run.start")[0]["layers"]["boundary"] == "wasm"
    assert "unreachable\n    at leave " in run(user, "act.wasm", "exit", status=45).stderr


def test_the_workspace_is_the_working_directory_and_a_copy(user):
    for name in "a", "old", "gone", "sub/b", "tmp/c":
        user.write(name, name)
    assert act(user, "read=a", "read=./sub/b", f"read={user.work}/a", "size=sub/b", "list=sub",
               "read=tmp/c", "write=/dev/null") == ["a", "sub/b", "a", "5", "b", "tmp/c", ""]
    assert user.events("file") == []
    assert act(user, "write=new", "mkdir=d", "write=d/e", f"write={user.work}/sub/f", "move=old",
               "remove=gone") == [""] * 6
    assert not (user.work / "new").exists() and (user.work / "gone").exists()
    assert act(user, "read=d/e", flags=["--from", "last"]) == ["written"]
    user.motte("apply", "last")
    assert [(user.work / name).read_text() for name in ("new", "d/e", "sub/f", "moved")] == [
        "written", "written", "written", "old"]
    assert not (user.work / "gone").exists() and not (user.work / "old").exists()
    (user.work / "sub/link").symlink_to("../a")
    below = run(user, "../act.wasm", "read=b", "read=../a", "read=link",
                flags=["--workspace", user.work], cwd=user.work / "sub")
    assert below.stdout == "sub/b\na\na\n"


def test_a_module_has_only_the_policys_folders(user):
    secret, data = user.write("../secret", "secret"), user.write(user.top / "data/f", "data")
    out, single = user.write(user.top / "out/f"), user.write("../one/f", "one")
    user.write("../one/other", "other")
    user.write(".env", "hidden")
    (user.work / "absolute").symlink_to("/etc/passwd")
    (user.work / "relative").symlink_to("../" * 12 + "etc/passwd")
    tries = [f"read={secret}", f"read={data}", f"write={out}", f"read={single}", "read=.env",
             "write=/scratch/f", "list=/usr/bin"]
    never = ["read=/etc/passwd", "read=absolute", "read=relative", "read=/proc/self/environ",
             "list=/.motte/wasm/compiled", f"list={user.state}/runs", f"write={data}",
             f"read={single.parent}/other"]
    hiding = user.policy(filesystem={"hide": [".env"]})
    assert act(user, *tries, *never, flags=hiding) == [None] * len(tries + never)
    granted = user.policy(filesystem={
        "read": [str(secret), str(data.parent), str(single), "/usr/bin"],
        "write": [str(out.parent)], "writable": ["/scratch"]})
    got = act(user, *tries, *never, "write=/tmp/f", f"write={user.home}/f", flags=granted)
    assert got[:6] == ["secret", "data", "", "one", "hidden", ""] and "env" in got[6].split()
    assert got[7:] == [None] * len(never) + ["", ""]
    assert act(user, "mkdir=./tmp", "write=./tmp/f", "read=/tmp/f") == ["", "", None]
    assert (out.read_text(), data.read_text()) == ("written", "data")
    assert act(user, "read=.env", "write=f", flags=["--inputs", "read_only"]) == ["hidden", None]


def test_a_module_has_only_the_policys_variables(user):
    steering = {"LD_PRELOAD": "./missing.so", "WASMER_DIR": str(user.work), "RUST_LOG": "trace"}
    flags = user.policy(env={"pass": ["PASSED"], "set": {"EMPTY": "", **steering}})
    done = run(user, "act.wasm", "env=\n", flags=["-q", *flags],
               env={"PASSED": "made-up value", "OTHER": "x"})
    assert dict(line.split("=", 1) for line in done.stdout.splitlines() if line).items() >= {
        "PASSED": "made-up value", "EMPTY": "", "HOME": str(user.home), **steering}.items()
    assert "OTHER" not in done.stdout and "PATH" not in done.stdout and done.stderr == ""
    assert "made-up value" not in json.dumps(user.events())


def test_memory_and_time_are_capped(user):
    assert act(user, "hold=300", flags=["--memory", "600"]) == [""]
    run(user, "act.wasm", "hold=300", "sleep=30", flags=["--memory", "150"], status=137)
    assert [event["limit"] for event in user.events("limit")] == ["memory"]
    run(user, "act.wasm", "spin", flags=["--timeout", "0.3"], status=124)
    assert act(user, "echo=fits", flags=user.policy(limits={"max_processes": 1})) == ["fits"]


def test_signals_end_a_module(user):
    for number, doing in (signal.SIGINT, "spin"), (signal.SIGTERM, "sleep=60"):
        box = subprocess.Popen([MOTTE, "run", *WASM, "--", "act.wasm", "echo", doing],
                               **user.options())
        user.started.append(box)
        box.stdout.readline()
        box.send_signal(number)
        box.wait(30)
        assert user.events("run.end")[0]["status"] == 128 + number


def test_only_a_local_module_is_run(user):
    user.host("wasmer", "compile", "act.wasm", "-o", "native.wasm")
    assert user.host("wasmer", "run", "native.wasm", "echo=ran").stdout == "ran\n"
    user.write("package/wasmer.toml", "")
    user.write("text.wat", '(module (func (export "_start")))')
    user.write("short.wasm", (user.work / "act.wasm").read_bytes()[:9999])
    user.write("invalid.wasm", b"\0asm\1\0\0\0\x07\x05\x01\x01f\x00\x09")
    for command, status, words in [
            ("python/python", 127, "No such file"), ("/bin/true", 126, "native program"),
            ("native.wasm", 126, "precompiled"), ("package", 126, "not a file"),
            ("text.wat", 126, "not a WebAssembly module"), ("short.wasm", 126, "truncated"),
            ("invalid.wasm", 126, "failed to compile")]:
        assert words in run(user, command, status=status).stderr
    assert user.events("dns") == []
    assert "only UTF-8" in run(user, "act.wasm", "\udcff", status=125).stderr


def test_a_module_is_compiled_once_and_no_box_has_the_result(user):
    act(user)
    assert compilations(user) == 1
    [entry] = user.state.glob("wasm/*/*")
    code = entry.read_bytes()
    assert act(user, f"write={entry}", f"write=/.motte/wasm/compiled/{entry.name}",
               flags=["--write", user.home]) == [None, None]
    assert compilations(user) == 0 and entry.read_bytes() == code
    shutil.copy(user.work / "fetch.wasm", user.work / "act.wasm")
    run(user, "act.wasm", status=1)
    assert compilations(user) == 1
    user.motte("gc")
    assert entry.exists()
    user.motte("gc", "--older-than", "0")
    assert not entry.exists()


def test_wasmer_itself_is_kept_from_the_cache(user):
    """A stand-in for a wasmer that a module has taken over."""
    stand_in = user.write(user.home / "bin/wasmer", """#!/bin/sh
        [ "$1" = compile ] && exec > "$4"
        for folder in /.motte/wasm/compiled /.motte/wasm/home; do
            ls $folder >/dev/null && echo > $folder/planted && echo $folder
        done
        [ "$1" = compile ] || cat act.wasm""", 0o755)
    done = run(user, "act.wasm", env={"PATH": str(stand_in.parent)})
    assert done.stdout.split() == ["/.motte/wasm/home"] * 2
    assert not list(user.state.rglob("planted"))


def test_wasmer_is_never_the_workspaces(user):
    planted = user.write("bin/wasmer", "#!/bin/sh\necho planted", 0o755).parent
    assert act(user, "echo=real", env={"PATH": f"{planted}:{RUNTIMES}"}) == ["real"]
    done = run(user, "act.wasm", env={"PATH": str(planted)}, status=125)
    assert "could have put it" in done.stderr
    assert "wasmer is missing" in run(user, "act.wasm", env={"PATH": "/none"}, status=125).stderr


def test_what_it_cannot_give_is_refused(user):
    colon = user.write(user.top / "a:b/f").parent
    for sandbox, words in [
            (dict(tools={"ls": {}}), "`tools`"), (dict(network={"publish": [3000]}), "listen"),
            (dict(filesystem={"image": "/"}), "no system folders"),
            (dict(filesystem={"execute": ["ls"]}), "cannot start a program"),
            (dict(filesystem={"read": [str(colon)]}), "colon"),
            (dict(filesystem={"read": ["/usr/bin/env"]}), "whole folders")]:
        assert words in run(user, "act.wasm", flags=user.policy(**sandbox), status=125).stderr
    assert user.runs() == []


def test_sockets_go_through_the_gateway(user, internet):
    site = internet.web("a.example.com", "b.example.com", port=80, tls=False)

    def fetch(host, *flags):
        request = f"GET / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"
        return run(user, "fetch.wasm", host, request, flags=flags, status=None).stdout

    for flags in [], ["--allow", "a.example.com"]:
        assert " 200 " not in fetch("b.example.com", *flags) and site.connections == 0
        assert {event["host"] for event in user.events() if event.get("decision") == "deny"} == {
            "b.example.com"}
    assert " 200 " in fetch("a.example.com", "--allow", "a.example.com")
    [bundle] = act(user, "size=/.motte/roots/bundle.pem", flags=["--allow", "a.example.com"])
    assert int(bundle) > 0


def test_a_tool_may_be_a_module(user):
    program = shutil.move(user.work / "act.wasm", user.top)
    user.write("act", "not the tool")
    user.write("sub/a", "shared")
    flags = user.policy(tools={"act": {"program": str(program), "sandbox": {
        "boundary": "wasm", "filesystem": {"inputs": "live"}}}})
    done = user.sh("act name; cd sub; echo -n in | act read read=a write=b list=/usr; cat b",
                   *flags)
    assert done.stdout.split("\n") == [
        "act", "in", "shared", "", "failed: No such file or directory", "written"]
