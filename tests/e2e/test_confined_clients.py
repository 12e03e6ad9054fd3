"""Whatever reads a long-lived box's output is confined. test_client.c tries the profiles."""
import time
from pathlib import Path

from conftest import wait_for
from desktops import Desktop
from mcp_clients import ByHand
from serving import KEY, Server
from test_boxes import call
from test_limits import children


def filters(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("Seccomp_filters:")[1].split()[0])


def test_exec_is_confined_and_its_connector_is_not(user):
    user.box()
    pid = call(user, "echo; exec cat").pid
    assert filters(pid) > filters(children(pid)["motte-connector"])


def test_the_worker_of_an_mcp_call_is_confined(user):
    client = ByHand(user)
    client.begin("run_command", command="sleep 60")
    server = client.process.pid
    listed = Path(f"/proc/{server}/task/{server}/children")
    wait_for(lambda: any(filters(pid) > filters(server) for pid in listed.read_text().split()))


def test_the_screen_server_is_confined(user):
    pid = Desktop(user).process.pid
    assert filters(children(pid)["motte-screen"]) > filters(pid)


def test_no_process_of_serve_keeps_the_key_in_its_environment(user):
    server = Server(user, env={"PLAIN": "a-plain-value"})
    helpers = children(server.process.pid)
    shown = {name: Path(f"/proc/{pid}/environ").read_text() for name, pid in helpers.items()}
    assert sorted(shown) == ["motte-boxes", "motte-connector", "motte-launcher", "motte-reloader",
                             "motte-retention", "motte-templates"]
    assert "a-plain-value" in shown["motte-launcher"] and KEY not in str(shown)
    connector = Path(f"/proc/{helpers['motte-connector']}/environ")
    wait_for(lambda: "a-plain-value" not in connector.read_text())


def test_serve_tells_at_once_of_a_call_that_was_cut_off_inside(user):
    box = Server(user).create()
    began = time.monotonic()
    *_, last = box.start("kill -9 $PPID; sleep 60")
    assert last["error"]["message"] == "the call was interrupted inside the sandbox"
    assert time.monotonic() - began < 4 and box.run("echo alive") == "alive\n"
