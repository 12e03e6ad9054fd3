"""`run_code` of `motte mcp`, where Python runs as the cells of a notebook."""
import base64
import hashlib
import json

import pytest

import microvm
from conftest import need, wait_for
from mcp_clients import ByHand, Official, text_of

PLOT = "import matplotlib.pyplot as plt\nfor n in 1, 2:\n    plt.plot([0, n]); plt.show()"


def cell(box, code, **arguments):
    return box.fields("run_code", language="python", code=code, **arguments)


def test_cells_keep_state_return_pictures_and_are_recorded(user):
    box = Official(user)
    assert cell(box, "x = 6") == {"exit_code": 0, "timed_out": False, "stdout": "", "stderr": ""}
    assert cell(box, "x * 7")["result"] == "42\n"
    assert "NameError" in cell(box, "x", fresh=True)["stderr"]
    pictures = [base64.b64decode(part["data"])
                for part in box.call("run_code", language="python", code=PLOT)["content"]
                if part.get("mimeType") == "image/png"]
    assert len(set(pictures)) == 2 and all(each.startswith(b"\x89PNG") for each in pictures)
    shown = cell(box, "from PIL import Image; Image.new('L', (2, 2)).show()")
    assert "size=2x2" in shown["result"]
    false = box.call("run_code", language="python",
                     code="display({'image/png': 'bm8gcGljdHVyZQ=='}, raw=True)")
    assert {part["type"] for part in false["content"]} == {"text"}
    assert "could not be returned" in text_of(false)
    cell(box, "print('printed', x)")
    box.close()

    kept = [(name, file["hash"]) for event in user.events("action") if event["via"] == "mcp"
            for name, file in event.get("kept", {}).items()]
    for name, text in ("code", "x * 7"), ("code", PLOT), ("stdout", "printed 6\n"):
        assert (name, hashlib.sha256(text.encode()).hexdigest()) in kept
    first = next(user.state.glob(f"runs/*/kept/{dict(reversed(kept))['results']}"))
    assert json.loads(first.read_text())["text"] == "42"
    user.motte("verify", "last")


def test_a_cell_acts_as_a_program_does(user):
    for name in "socket.py", "ipykernel.py":
        user.write(name, "raise SystemExit('the workspace hid a module')")
    user.write("lib/sums.py", "N = 3\n")
    box = ByHand(user)
    ordered = cell(box, "import os, sys; print('a'); os.system('echo b; echo c >&2')\n"
                        "n = sys.stdout.buffer.write(b'\\xff\\0')")
    assert (ordered["stdout"], ordered["stderr"]) == ("a\nb\n\\xff\\x00", "c\n")
    long = cell(box, "os.system('seq 100000');")
    assert long["stdout"].endswith("\n100000\n") and long["stdout_omitted_bytes"]
    failed = cell(box, "1 / 0")
    assert failed["exit_code"] == 1 and "ZeroDivisionError" in failed["stderr"]
    assert "x1b" not in failed["stderr"]
    for code, status, message in [("sys.exit()", 0, ""), ("exit(3); print(1)", 3, ""),
                                  ("sys.exit('why')", 1, "why\n")]:
        assert cell(box, code) == {"exit_code": status, "timed_out": False, "stdout": "",
                                   "stderr": message}
    assert cell(box, "import argparse, asyncio; argparse.ArgumentParser().parse_args()\n"
                     "asyncio.run(asyncio.sleep(0, 5))")["result"] == "5\n"
    for number in 1, 2:
        box.fields("write_file", path="sums.py", content=f"N = {number}\n")
        assert cell(box, "import sums; sums.N")["result"] == f"{number}\n"
    cell(box, "open('test.py', 'w').write('N = 4'); import test\n"
              "open('test.py', 'w').write('N = 5')")
    assert cell(box, "import test; os.remove('test.py'); test.N")["result"] == "5\n"
    assert cell(box, "import sums; sums.N", directory="lib")["result"] == "3\n"
    assert cell(box, "print(os.getcwd())")["stdout"] == f"{user.work}\n"
    assert box.fields("show_changes", stat=True)["changes"].split() == ["added", "sums.py"]

    late = box.call("run_code", language="python", timeout_s=0.5,
                    code="import time; x = 1; print('begun'); time.sleep(60)")
    assert late["isError"] and late["structuredContent"]["stdout"] == "begun\n"
    assert cell(box, "x")["result"] == "1\n"
    dead = cell(box, "os._exit(7)")
    assert dead["exit_code"] == 7 and "variables are lost" in dead["stderr"]
    assert "NameError" in cell(box, "x")["stderr"]


@pytest.mark.soak
def test_a_lost_kernel_or_interpreter_is_replaced_and_the_model_is_told(user):
    box = ByHand(user)
    early = box.call("run_code", language="python", code="ran = True", timeout_s=0.1)
    assert "still starting" in text_of(early)
    assert cell(box, "import signal, time; 'ran' in dir()")["result"] == "False\n"
    box.call("run_code", language="python", timeout_s=0.5,
             code="signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(60)")
    after = cell(box, "import os; os.getpid()")
    assert "ignored its interruption" in after["stderr"]
    box.sh(f"kill -9 {after['result']}")
    wait_for(lambda: box.sh(f"test -e /proc/{after['result']}")["exit_code"])
    assert "signal 9" in cell(box, "import os, time")["stderr"]
    lost = cell(box, "os.kill(os.getppid(), 9); time.sleep(60)")
    assert lost["exit_code"] == 1 and "variables are lost" in lost["stderr"]
    assert cell(box, "6 * 7")["result"] == "42\n"


def test_without_a_kernel_each_call_is_a_new_interpreter(user):
    user.host("/usr/bin/python3", "-m", "venv", "--without-pip", user.top / "bare")
    box = ByHand(user, "--read", user.top / "bare", *user.policy(
        env={"set": {"PATH": f"{user.top}/bare/bin:/usr/bin:/bin"}}))
    assert cell(box, "x = 6; print(x); x") == {"exit_code": 0, "timed_out": False,
                                               "stdout": "6\n", "stderr": ""}
    second = cell(box, "x")
    assert "NameError" in second["stderr"] and "no ipykernel" in second["notes"][0]


@pytest.mark.soak
@pytest.mark.parametrize("boundary", ["process", "gvisor", "microvm"])
def test_cells_behind_the_other_boundaries(user, boundary):
    flags = microvm.make_ready(user) if boundary == "microvm" else ["--boundary", boundary]
    if boundary == "gvisor":
        need("runsc")
    box = ByHand(user, *flags)
    assert cell(box, "import os, time; x = 6", timeout_s=300)["stderr"] == ""
    assert box.call("run_code", language="python", code="time.sleep(60)", timeout_s=3)["isError"]
    assert cell(box, "x * 7")["result"] == "42\n"
    assert cell(box, "os.path.isdir('/.motte')")["result"] == f"{boundary != 'process'}\n"
