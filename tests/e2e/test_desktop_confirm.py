"""The keys and regions of a desktop that wait for a person."""
import re
from pathlib import Path

from conftest import MOTTE, SOURCE, wait_for
from desktops import POST, WITNESS, Desktop, Png, witness_flags
from test_approvals import API, CONFIRMED, flags, waiting
from test_terminal import terminal  # noqa: F401

RED, BLUE = "ff0000", "0070ff"


def next_request(user, after=None):
    return wait_for(lambda: (found := waiting(user)[0])["id"] != (after or {}).get("id") and found)


def answer(desktop, verb, *words):
    """Returns the request, and the client's exit status and words."""
    client = desktop.begin(*words)
    request = next_request(desktop.user)
    desktop.user.motte(verb, request["id"])
    said = client.communicate(timeout=30)[1]
    return request, client.returncode, said


def test_no_other_spelling_gets_round_a_mark(user):
    desktop = Desktop(user, keys=["enter", "Ctrl+Alt+S", "super"], regions=[POST])
    tries = {
        ("key", "Return"): "press Return",
        ("key", "KP_Enter"): "press KP_Enter",
        ("key", "ctrl+M"): "press ctrl+m",
        ("key", "ctrl+j"): "press ctrl+j",
        ("key", "shift+RETURN"): "press shift+Return",
        ("key", "alt+control+s"): "press ctrl+alt+s",
        ("click", 300, 200): "click in 'Post'",
        ("click", 379, 239, "--count", 2, "--button", "right"): "double right click in 'Post'",
        ("drag", 10, 120, 310, 210): "drag in 'Post'",
        ("drag", 310, 210, 10, 120, "--button", "middle"): "middle drag in 'Post'",
        ("scroll", 310, 210, "up"): "scroll up in 'Post'",
        ("hover", 310, 210): "hover in 'Post'",
        ("click", 310, 210, "--hold", "shift"): "shift+click in 'Post'",
        ("click", 10, 120, "--hold", "super+ctrl"): "ctrl+super+click",
    }
    for words, what in tries.items():
        request, status, said = answer(desktop, "deny", *words)
        assert (request["what"], status) == (what, 126) and f"approval is needed to {what}" in said
    # The no still stands, so these are not even asked.
    assert "only the first 2 bytes" in desktop.do("type", "ab\ncd", status=126).stderr
    desktop.do("type", "\rcd", status=126)
    assert desktop.text() == ("ab", [])
    denied = [event for event in user.events("action") if event.get("decision") == "deny"]
    assert len(denied) == len(tries) + 2 and all("kept" in event for event in denied)

    desktop.do("key", "alt+s")
    desktop.do("click", 380, 239)
    assert desktop.until("up") == [["key", "alt+s"], ["down", 1, 380, 239], ["up", 380, 239]]


def test_what_the_person_sees_and_the_agent_does_not(user):
    desktop = Desktop(user, regions=[POST])
    desktop.do("type", "12.50")
    client = desktop.begin("click", 340, 220)
    request = next_request(user)
    shown, seen = Png(Path(request["screenshot"]).read_bytes()), desktop.look()
    assert (shown.at(340, 185), shown.at(296, 230)) == (RED, RED) and shown.has(BLUE)
    assert not seen.has(RED) and not seen.has(BLUE) and seen.rows[110:170] == shown.rows[110:170]
    assert all(seen.at(x, y) == shown.at(x, y) for x in range(300, 380) for y in range(200, 240))
    assert re.search(r'since the start:\n +type "12.50"\n +changed since the start, outlined in '
                     r"blue: \d\dx\d\d at \d,\d\n.*click at 340,220", user.motte("requests").stdout)

    for words in (["type", "0"], ["click", 10, 120], ["click", 340, 220]):
        assert "accepts no input" in desktop.do(*words, status=126).stderr
    assert next_request(user)["screenshot"] == request["screenshot"]
    user.motte("approve", request["id"])
    assert client.wait(30) == 0
    assert desktop.text() == ("12.50", [["down", 1, 340, 220], ["up", 340, 220]])

    client = desktop.begin("click", 340, 220)
    assert next_request(user)["details"][:3] == [
        "done since the last approval:", "  click at 340,220", "  press F2"]
    client.kill()
    waiting(user, 0)
    assert desktop.text() == ("12.50", [])


def test_a_yes_is_for_one_press(user):
    desktop = Desktop(user, keys=["Return", "Tab"])
    client, request = desktop.begin("type", "a\nb\tc"), None
    for verb, what in (("approve", "press Return"), ("deny", "press Tab")):
        request = next_request(user, request)
        assert request["what"] == what
        user.motte(verb, request["id"])
    assert client.wait(30) == 126 and desktop.text() == ("a\nb", [["key", "Return"]])

    client = desktop.begin("key", "Return", "--count", 3)
    user.motte("approve", (request := next_request(user))["id"])
    user.motte("approve", next_request(user, request)["id"], "--for", "run")
    assert client.wait(30) == 0 and desktop.text()[1] == [["key", "Return"]] * 3


def test_a_yes_is_for_the_screen_that_was_shown(user):
    clock = {"name": "clock", "x": 0, "y": 270, "width": 100, "height": 900}
    desktop = Desktop(user, regions=[POST], ignore=[clock])
    user.exec("touch /tmp/clock")
    client = desktop.begin("click", 340, 220)
    first = next_request(user)
    user.exec("touch /tmp/swap; while [ -e /tmp/swap ]; do sleep 0.02; done")
    user.motte("approve", first["id"])
    second = next_request(user, first)
    assert re.search(r"ASKED AGAIN.* \d+x\d+ at 3\d\d,2\d\d$", second["details"][-2])
    assert not [event for event in user.events("action") if event["action"] == "click"
                and "status" in event]
    user.motte("approve", second["id"])  # now only the clock changes
    assert client.wait(30) == 0
    assert desktop.until("up") == [["swapped"], ["down", 1, 340, 220], ["up", 340, 220]]


def test_what_a_lasting_yes_let_pass_is_shown_at_the_next_question(user):
    desktop = Desktop(user, keys=["Return", "ctrl+s"])
    client = desktop.begin("key", "Return")
    user.motte("approve", next_request(user)["id"], "--for", "run")
    assert client.wait(30) == 0
    desktop.do("type", "unseen\n")
    assert "unseen" in "".join(answer(desktop, "deny", "key", "ctrl+s")[0]["details"])
    assert "30 s" in desktop.do("key", "ctrl+s", status=126).stderr


def test_a_screen_that_never_rests_gets_no_yes(user):
    desktop = Desktop(user, *user.policy(approvals={"command": ["sleep", "0.7"]}), keys=["Return"])
    desktop.do("key", "Return")
    user.exec("touch /tmp/clock")
    assert "changed each time" in desktop.do("key", "Return", status=126).stderr
    assert desktop.told() == [["key", "Return"]]


def test_the_gateway_holds_what_no_mark_does(user, internet):
    site = internet.web(API)
    program = user.write("receipts.py", (SOURCE / "examples/receipts/receipts.py").read_text()
                         .replace("ledger.example.com:8443", API))
    desktop = Desktop(user, *flags(user, internet, CONFIRMED), *user.policy(desktop={"width": 800}),
                      program=["python3", program])
    desktop.do("click", 600, 60)
    desktop.do("type", "ACME\t9\n")
    request = next_request(user)
    assert request["body"]["fields"] == [["Supplier", '"ACME"'], ["Amount", '"9"']]
    assert Png(Path(request["screenshot"]).read_bytes()).size == (800, 300) and not site.requests
    user.motte("approve", request["id"])
    wait_for(lambda: site.requests)


def test_the_person_is_asked_on_the_terminal(terminal):  # noqa: F811
    user = terminal.user
    terminal.type(" ".join(["motte desktop", *witness_flags(user, keys=["Return"]), *WITNESS]))
    terminal.expect("the screen is ready")
    terminal.tmux("new-window", "-d", "sh", "-c", f"{MOTTE} screen dev key Return")
    terminal.type(terminal.expect(r"press Return(?:.|\n)*Type (\d+) once")[1])
    terminal.expect(r'python3: \["key", "Return"\]')
    terminal.press("C-c")
    assert terminal.ask("echo $?") == "130"
