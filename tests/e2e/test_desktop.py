"""motte desktop and motte screen, on a real Xvfb. Each test checks several things in one box."""
import json
import signal
import subprocess

import pytest

import microvm
from conftest import MOTTE, SOURCE, need, wait_for
from desktops import POST, WITNESS, Desktop, OfficialDesktop, Png, need_display, witness_flags
from mcp_clients import text_of
from reports import read_report
from test_approvals import waiting

# More characters that the keyboard lacks than it has spare keys.
ANY_TEXT = 'Aa <&> "é" É €\tß 😀\n' + "".join(map(chr, range(0x410, 0x450)))


def test_the_mouse_and_the_record_of_it(user):
    desktop = Desktop(user)
    first = desktop.look()
    assert (first.size, first.at(390, 290), first.at(10, 120)) == ((400, 300), "123456", "ffffff")

    desktop.do("click", 10, 120, "--button", "right")
    desktop.do("scroll", 20, 130, "down", "--count", 2)
    desktop.do("click", 30, 140, "--count", 2)
    assert desktop.until("up") == [
        ["down", 3, 10, 120], ["down", 5, 20, 130], ["down", 5, 20, 130],
        ["down", 1, 30, 140], ["up", 30, 140], ["double"], ["down", 1, 30, 140], ["up", 30, 140]]
    desktop.do("drag", 100, 150, 200, 250, "-o", "after.png")
    down, *moves, up = desktop.until("up")
    assert (down, moves[0], up) == (["down", 1, 100, 150], ["dragging"], ["up", 200, 250])

    desktop.do("click", 50, 200, "--hold", "Shift+Control")
    desktop.do("scroll", 50, 210, "up", "--count", 1, "--hold", "alt")
    desktop.do("hover", 60, 50)
    assert desktop.until("over") == [
        ["down", 1, 50, 200, "ctrl", "shift"], ["up", 50, 200, "ctrl", "shift"],
        ["down", 4, 50, 210, "alt"], ["over", 60, 50]]
    desktop.do("wait", 0.1, "-o", "later.png")
    assert Png((user.work / "later.png").read_bytes()).at(390, 290) == "123456"

    desktop.do("key", "F4")
    assert desktop.process.wait(20) == 7 and user.motte("ps", "--json").stdout.strip() == "[]"
    actions = user.events("action")
    assert [actions[0]["argv"], actions[-1]["status"]] == [WITNESS[1:], 7]
    assert user.runs()[0]["status"] == user.events("run.end")[0]["status"] == 7
    assert ({event["id"] for event in actions if "kept" in event}
            == {event["id"] for event in actions if event["action"] not in ("exec", "fail")})
    assert [event["hold"] for event in actions if "hold" in event] == ["ctrl+shift", "alt"]
    begun, ended = [event for event in actions if event["action"] == "drag"]
    assert (begun["point"], begun["to"], begun["via"]) == ([100, 150], [200, 250], "command")
    kept = user.motte("log", "last", "--kept", ended["kept"]["screenshot"]["hash"], errors=None)
    assert kept.stdout == (user.work / "after.png").read_bytes()
    user.motte("verify", "last")


def test_the_keyboard_and_dialogs(user):
    desktop = Desktop(user)
    before = desktop.look()
    desktop.do("type", ANY_TEXT + "\r\nxy", "-o", "typed.png")
    assert Png((user.work / "typed.png").read_bytes()).rows[5:15] != before.rows[5:15]
    desktop.do("key", "backspace", "--count", 2)
    desktop.do("key", "Shift+Control+G")
    assert desktop.text() == (ANY_TEXT + "\n", [["key", "Return"]] * 2 + [["key", "ctrl+shift+G"]])

    desktop.do("key", "F3")
    wait_for(lambda: desktop.look().rows[110:190] != before.rows[110:190])
    desktop.do("type", "Ada\n")
    assert desktop.until("answer")[-1] == ["answer", "Ada"]
    desktop.do("type", "--", "-back")
    assert desktop.text()[0] == ANY_TEXT + "\n-back"


def test_the_window_manager_fits_a_dialog_and_starts_nothing(user):
    desktop = Desktop(user, *user.policy(desktop={"width": 500}))
    before = desktop.look()
    for button in ("right", "middle"):
        desktop.do("click", 450, 10, "--button", button)
    desktop.do("drag", 100, 150, 200, 250, "--hold", "alt")
    assert desktop.until("up")[-1] == ["up", 200, 250, "alt"]
    assert desktop.look().rows[20:] == before.rows[20:]

    desktop.do("key", "F7")
    shown = wait_for(lambda: (seen := desktop.look()).has("ffff00") and seen)
    assert (shown.at(5, 30), shown.at(494, 290)) == ("00ff00", "ffff00")
    desktop.do("click", 489, 9)
    wait_for(lambda: not desktop.look().has("00ff00"))
    assert desktop.text() == ("", [])
    assert {event["path"].rsplit("/")[-1] for event in user.events("exec")} <= {
        "guest", "motte-x11", "Xvfb", "sh", "xkbcomp", "openbox", "python3"}


@pytest.mark.soak
def test_a_window_that_is_covered_can_be_reached_and_closed(user):
    desktop = Desktop(user)
    desktop.do("key", "F8")
    wait_for(lambda: desktop.look().has("00ff00"))
    desktop.do("click", 10, 120, "--button", "right")
    assert not desktop.look().has("00ff00") and desktop.text() == ("", [["down", 3, 10, 120]])
    desktop.do("key", "alt+Tab")
    desktop.do("key", "F2")
    assert desktop.look().has("00ff00") and desktop.until("other window")
    desktop.do("key", "alt+F4")
    assert not desktop.look().has("00ff00") and desktop.text() == ("", [])


@pytest.mark.soak
def test_a_box_without_a_window_manager_works_and_says_so(user):
    desktop = Desktop(user, "--hide", need("openbox"))
    desktop.do("click", 10, 120)
    desktop.do("click", 10, 10)
    desktop.do("type", "still")
    assert desktop.text()[0] == "still" and "install Openbox" in desktop.log.read_text()


def test_bad_orders_do_nothing(user):
    desktop = Desktop(user)
    kept = user.write("kept.png", "as it was")
    for words, error in [
        (["click", 400, 10, "-o", kept], "off the screen, which is 400 by 300"),
        (["click", 10], "motte screen BOX click X Y"),
        (["click", "ten", 10], "`x` must be a whole number"),
        (["click", 1, 1, "--button", "fourth"], "one of: left, middle, right"),
        (["click", 1, 1, "-o", "no/such/folder"], "cannot write no/such/folder"),
        (["wave"], "is not screenshot, click"),
        (["click", 1, 1, "--hold", "ctrl+a"], "'ctrl+a' cannot be held"),
        (["type", "a", "--hold", "ctrl"], "type has no argument `hold`"),
        (["wait", "nan"], "`seconds` must be a number from 0.1 to 50"),
        (["key", "Caps_Lock"], "'Caps_Lock' is not a key"),
        (["type", "a\x1bb"], "control character U+001B"),
        (["type", "a\udcffb"], "not UTF-8"),
        (["type", "a" * 20000], "type it in parts"),
    ]:
        assert error in desktop.do(*words, status=125).stderr
    assert desktop.text() == ("", []) and kept.read_text() == "as it was"


def test_a_desktop_that_cannot_be_is_refused(user):
    need_display()
    for flags, error in [
        (["--boundary", "process", "true"], "cannot keep a display private"),
        ([], "name the program"),
        (["-p", "/dev/stdin", "true"], "must be a file or a preset"),
        ([*user.policy(desktop={"confirm": {"keys": ["crtl+s"]}}), "true"],
         "'crtl+s' is not a key"),
        ([*user.policy(desktop={"width": 300, "confirm": {"regions": [POST]}}), "true"],
         "'Post' is off the screen"),
    ]:
        assert error in user.motte("desktop", *flags, input="{}", status=125).stderr
    assert user.runs() == []
    user.motte("desktop", "--hide", need("Xvfb"), "true", status=125)
    assert user.events("action")[-1]["error"] == "the screen did not come up"
    assert user.events("run.end")[0]["status"] == 125
    assert "not found in the box" in user.motte("desktop", "no-such-program", status=127).stderr
    assert user.events("run.end")[0]["status"] == 127
    said = user.motte("desktop", "printf", r"\033[2Jforged").stderr
    assert r"motte: printf: \x1b[2Jforged" in said


def test_the_display_is_private_and_a_reset_renews_it(user):
    desktop = Desktop(user)
    listening = "grep -c ' @/tmp/.X11-unix/X0$' /proc/net/unix"
    assert int(user.exec(listening).stdout) > 0
    assert user.host("sh", "-c", listening, status=1).stdout == "0\n"

    desktop.do("type", "old")
    user.motte("reset", "dev")
    assert desktop.text() == ("", [])
    user.motte("stop", "dev")
    assert desktop.process.wait(20) == 0


@pytest.mark.parametrize("ending, status", [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_box_ends_with_motte_desktop(user, ending, status):
    desktop = Desktop(user, keys=["Return"])
    asking = desktop.begin("key", "Return")
    waiting(user)
    desktop.process.send_signal(ending)
    assert (desktop.process.wait(20), asking.wait(20), desktop.told()) == (status, 125, [])
    wait_for(lambda: json.loads(user.motte("ps", "--json").stdout) == [])
    assert user.runs()[0]["status"] == (125 if ending == signal.SIGKILL else 0)
    assert "1 program was started" in user.motte("log", "last", "--summary").stdout


@pytest.mark.parametrize("boundary", [
    "gvisor", pytest.param("microvm", marks=pytest.mark.ordinary)])  # slow, so only once
def test_behind_another_kernel(user, boundary):
    need("runsc")
    desktop = Desktop(user, *(microvm.make_ready(user) if boundary == "microvm"
                              else ["--boundary", boundary]))
    wait_for(lambda: desktop.look().at(390, 290) == "123456", 60)
    desktop.do("type", "Zoë")
    assert desktop.text()[0] == "Zoë"


def test_through_the_official_mcp_client(user):
    client = OfficialDesktop(user, *witness_flags(user, regions=[POST]))
    assert [tool["name"] for tool in client.use("listTools")["result"]["tools"]] == [
        "screenshot", "click", "drag", "scroll", "type", "key", "hover", "wait"]
    before = client.see("screenshot")
    assert client.see("type", text="Grüße\n").rows[5:15] != before.rows[5:15]
    client.see("drag", x=10, y=120, to_x=50, to_y=160)
    client.see("scroll", x=10, y=120, direction="up", count=1)
    assert "must be a whole number" in client.error("click", x=-1, y=0)

    click = {"name": "click", "arguments": {"x": 310, "y": 210}}
    for answer in ("approve", "deny"):
        client.send_line(json.dumps(["callTool", click]))
        user.motte(answer, waiting(user)[0]["id"])
        result = client.receive()["result"]
        if "waiting" in text_of(result):
            result = client.call("wait")
        assert result["isError"] == (answer == "deny")
    assert "refused: the user's approval is needed to click in 'Post'" in text_of(result)

    client.see("key", key="F2")
    client.see("key", key="F4")
    wait_for(lambda: "only the user can start another" in text_of(client.call("screenshot")))
    client.close()
    told = client.log.read_text()
    assert [told.count(json.dumps(event)) for event in (
        ["text", "Grüße\n"], ["up", 50, 160], ["down", 4, 10, 120], ["up", 310, 210])] == [1] * 4
    assert {event["via"] for event in user.events("action")
            if event["action"] not in ("exec", "fail")} == {"mcp"}

    denied, pictures = read_report(user, """return [await page.innerText("#denied"),
        await page.locator("#screenshots img").count()]""")
    assert "click in 'Post'" in denied and pictures > 6


def test_the_box_ends_with_its_mcp_client(user):
    user.motte("desktop", "--mcp", *witness_flags(user), *WITNESS, input="")
    assert [run["status"] for run in user.runs()] == [0]


def test_the_example(user):
    need_display()
    done = subprocess.run([SOURCE / "examples/receipts/demo", MOTTE], timeout=120, **user.options())
    assert done.returncode == 0, (done.stdout, done.stderr)
    assert "DENIED POST collect.example.net" in done.stdout
