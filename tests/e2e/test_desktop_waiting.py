"""The agent of a desktop knows what waits for a person, and learns how that ended."""
import re

import pytest

from conftest import wait_for
from desktops import POST, Desktop, OfficialDesktop, witness_flags
from mcp_clients import text_of
from test_approvals import API, CONFIRMED, flags, waiting

HELD = f"waiting: the program's POST {API}/pay needs the user's approval"


def with_password(user, internet):
    user.env["PASSWORD"] = "made-up-password"
    secret = {"from": "env:PASSWORD", "hosts": [API], "field": "password"}
    return [*flags(user, internet, CONFIRMED),
            *user.policy(credentials={"secrets": {"bank": secret}})]


def placeholder_in(text):
    return re.search(rf"secret 'bank', type (\S+); .* {API} in the field 'password'", text)[1]


def test_a_held_write_and_a_held_input(user, internet):
    site = internet.web(API)
    desktop = Desktop(user, *with_password(user, internet), regions=[POST])
    placeholder = placeholder_in(desktop.do("screenshot", "-o", "/dev/null").stderr)
    assert placeholder == placeholder_in(desktop.log.read_text())
    desktop.do("type", placeholder)
    desktop.do("key", "F5")
    [request] = waiting(user)
    assert HELD in desktop.do("wait", 0.1, status=75).stderr and not site.requests
    patient = desktop.begin("wait")
    user.motte("approve", request["id"])
    assert f"approved: the program's POST {API}/pay" in patient.communicate(timeout=30)[1]
    assert patient.returncode == 0 and desktop.until("sent")
    assert site.requests[0].body == b"password=made-up-password"

    desktop.do("key", "F5")
    user.motte("deny", waiting(user)[0]["id"], "--reason", "paid already")
    assert "not sent, because the user denied it: paid already" in desktop.do("wait",
                                                                              status=126).stderr
    assert desktop.until("not sent") and len(site.requests) == 1

    said = desktop.do("click", 340, 220, "--no-wait", status=75).stderr
    assert "waiting for the user's approval to click in 'Post'" in said
    user.motte("deny", waiting(user)[0]["id"], "--reason", "wrong amount")
    assert "wrong amount" in desktop.do("wait", status=126).stderr
    assert desktop.text()[1] == []


@pytest.mark.soak
def test_a_command_says_that_it_waits_and_a_request_outlives_only_an_answer(user):
    desktop = Desktop(user, keys=["Return"])
    client = desktop.begin("key", "Return")
    assert "waiting for the user's approval to press Return" in client.stderr.readline()
    client.kill()
    waiting(user, 0)

    desktop.do("type", "a\nb", "--no-wait", status=75)
    assert "to press Return" in desktop.do("wait", 0.1, status=75).stderr
    user.motte("approve", waiting(user)[0]["id"])
    assert "approved and done" in desktop.do("wait").stderr
    assert desktop.text() == ("a\nb", [["key", "Return"]])


@pytest.mark.soak
def test_what_was_reported_as_failed_cannot_be_approved(user, internet):
    site = internet.web(API)
    desktop = Desktop(user, *flags(user, internet, CONFIRMED, approvals={"timeout_s": 5}))
    for key, why in (("F6", "the program stopped waiting"), ("F5", "nobody answered in time")):
        desktop.do("key", key)
        [request] = waiting(user)
        assert why in desktop.do("wait", status=126).stderr and desktop.until("not sent")
        user.motte("approve", request["id"], status=125)
    assert not site.requests


@pytest.mark.soak
def test_a_model_is_told_that_it_waits(user, internet):
    site = internet.web(API)
    client = OfficialDesktop(user, *witness_flags(user, regions=[POST]),
                             *with_password(user, internet))
    client.see("type", text=placeholder_in(text_of(client.call("screenshot"))))
    result = client.call("click", x=340, y=220, hold="ctrl")
    assert not result["isError"] and "approval to ctrl+click in 'Post'" in text_of(result)
    user.motte("approve", waiting(user)[0]["id"])
    assert "approved and done: ctrl+click at 340,220" in text_of(client.call("wait"))
    wait_for(lambda: '["up", 340, 220, "ctrl"]' in client.log.read_text())

    client.see("key", key="F5")
    [request] = waiting(user)
    assert text_of(client.call("hover", x=10, y=120)).count("waiting") == 1
    result = client.call("wait", seconds=0.1)
    assert not result["isError"] and HELD in text_of(result)
    user.motte("deny", request["id"], "--reason", "paid already")
    assert "paid already" in client.error("wait") and not site.requests
