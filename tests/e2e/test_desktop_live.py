"""A person who watches a desktop, pauses it and takes it over, as the console has them do."""
import json

import pytest

from conftest import wait_for
from desktops import POST, Desktop, LiveScreen, OfficialDesktop, witness_flags
from mcp_clients import text_of
from test_approvals import CONFIRMED, flags, waiting

RETURN, F2, F5, CONTROL = 0xff0d, 0xffbf, 0xffc2, 2
LEFT, RIGHT = 1, 2


def test_a_person_takes_over_and_the_agent_sees_nothing(user):
    desktop, live = Desktop(user, keys=["Return"]), LiveScreen(user)
    silent = live.connect()
    live.do(live.FRAME)
    assert live.mode == live.AGENT and live.frame.at(390, 290) == "123456"
    assert live.ask(live.TEXT, text="early") == "take over the screen first"

    live.do(live.SET_MODE, live.PAUSED)
    assert "the user has paused" in desktop.do("type", "no", status=126).stderr
    before = desktop.look()

    live.do(live.SET_MODE, live.PERSON)
    patient = desktop.begin("wait")
    for words in (["screenshot"], ["click", 10, 120]):
        refused = desktop.do(*words, "-o", "-", status=126)
        assert "taken over the screen" in refused.stderr and not refused.stdout
    still = desktop.do("wait", 0.1, "-o", "-", status=75)
    assert "still waiting: the user has taken over" in still.stderr and not still.stdout

    live.do(live.TEXT, text="hunter2é")
    live.do(live.KEY, RETURN)
    live.do(live.KEY, ord("g"), CONTROL)
    for x, buttons in ((10, RIGHT), (11, 0), (20, LEFT), (90, LEFT)):
        live.do(live.POINTER, x, 120, buttons)
    live.do(live.SCROLL, 0, 2)
    for request in ([9], [live.SET_MODE, 3], [live.POINTER, -1], [live.SCROLL, 21], [live.KEY, 7],
                    [live.TEXT, 0, 0, 0, "\x1b"]):
        assert live.ask(*request)
    live.do(live.FRAME, number=live.frame_id)
    assert live.frame.rows[5:15] != before.rows[5:15] and patient.poll() is None
    wait_for(lambda: live.do(live.FRAME, number=live.frame_id) or live.frame is None)

    live.do(live.SET_MODE, live.AGENT)
    assert "the user has used the screen" in patient.communicate(timeout=30)[1]
    assert patient.returncode == 0 and desktop.text() == ("hunter2é\n", [
        ["key", "Return"], ["key", "ctrl+g"], ["down", 3, 10, 120], ["down", 1, 20, 120],
        ["dragging"], *[["down", 5, 90, 120]] * 2, ["up", 90, 120]])
    silent.close()

    actions = user.events("action")
    theirs = [event for event in actions if event.get("by") == "person"]
    assert [(event["action"], event.get("keys") or event.get("times")) for event in theirs] == [
        ("pause", None), ("take_over", None), ("type", None), ("type", 10), ("click", None),
        ("scroll", None), ("scroll", 2), ("drag", None), ("hand_back", None)]
    meanwhile = actions[actions.index(theirs[1]):actions.index(theirs[-1])]
    assert "hunter" not in json.dumps(user.events()) and "kept" not in json.dumps(meanwhile)


@pytest.mark.soak
def test_a_pause_holds_an_approved_input_and_a_takeover_withdraws_it(user):
    desktop, live = Desktop(user, regions=[POST]), LiveScreen(user)
    desktop.do("click", 340, 220, "--no-wait", status=75)
    live.do(live.FRAME)
    live.do(live.SET_MODE, live.PAUSED)
    user.motte("approve", waiting(user)[0]["id"])
    desktop.do("wait", 0.5, status=75)
    assert desktop.told() == []
    live.do(live.SET_MODE, live.AGENT)
    assert "approved and done" in desktop.do("wait").stderr and desktop.until("up")

    client = desktop.begin("click", 340, 220)
    waiting(user)
    live.do(live.SET_MODE, live.PERSON)
    assert "withdrawn: the user has taken over" in client.communicate(timeout=30)[1]
    waiting(user, 0)
    live.do(live.SET_MODE, live.AGENT)
    assert desktop.text() == ("", [])


@pytest.mark.soak
def test_a_person_can_stop_a_long_text(user):
    desktop, live = Desktop(user), LiveScreen(user)
    client = desktop.begin("type", "x" * 16000)
    wait_for(lambda: [event for event in user.events("action") if event["action"] == "type"])
    live.do(live.SET_MODE, live.PAUSED)
    said = client.communicate(timeout=30)[1]
    live.do(live.SET_MODE, live.AGENT)
    typed = len(desktop.text()[0])
    assert typed < 16000 and f"stopped after {typed} key" in said


@pytest.mark.soak
def test_a_model_waits_and_hears_nothing_of_what_the_person_sends(user, internet):
    site = internet.web(CONFIRMED["host"])
    client = OfficialDesktop(user, *witness_flags(user), *flags(user, internet, CONFIRMED))
    client.see("screenshot")
    live = LiveScreen(user)
    live.do(live.SET_MODE, live.PERSON)
    live.do(live.KEY, F5)
    [request] = waiting(user)
    results = [client.call("wait", seconds=0.1), client.call("screenshot")]
    assert [result["isError"] for result in results] == [False, True]
    assert "image" not in json.dumps(results)
    assert all("taken over the screen" in text_of(result) for result in results)

    client.send_line(json.dumps(["callTool", {"name": "wait", "arguments": {}}]))
    user.motte("approve", request["id"])
    wait_for(lambda: site.requests)
    live.do(live.SET_MODE, live.AGENT)
    results.append(client.receive()["result"])
    assert "image" in json.dumps(results) and "/pay" not in "".join(map(text_of, results))


@pytest.mark.soak
def test_watching_a_paused_box_does_not_end_it(user):
    desktop, live = Desktop(user), LiveScreen(user)
    user.motte("pause", "dev")
    with live.connect() as line:
        line.send(live.HEAD.pack(live.FRAME, 0, 0, 0))
        line.settimeout(65)  # longer than a driver may take to answer
        with pytest.raises(TimeoutError):
            line.recv(1)
    user.motte("resume", "dev")
    assert desktop.text() == ("", [])
