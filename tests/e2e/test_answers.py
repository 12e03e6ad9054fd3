"""An answer to a request has a name and a reason, which the record keeps and the agent hears."""
import html
import json
import re
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from conftest import wait_for
from remote import Remote, response
from test_approvals import API, CONFIRMED, flags, prompted, send, waiting
from test_terminal import terminal  # noqa: F401

EXAMPLE = Path(__file__).parents[2] / "examples/chat-approver/approver.py"
REASON = "use the test account, café"


def answers(user):
    return [{key: event[key] for key in ("decision", "by", "who", "why", "for_s", "detail")
             if key in event} for event in user.events("request") if "decision" in event]


def test_the_agent_hears_the_reason_and_the_record_has_who_gave_it(user, internet):
    internet.web(API)
    box = Remote(user, *flags(user, internet, CONFIRMED), "--secret", f"TOKEN@{API}",
                 env={"TOKEN": "made-up-token"})
    line = send(box, API, "/pay", "POST")
    [asked] = waiting(user)
    assert "longer than 500" in user.motte("deny", asked["id"], "--reason", "x" * 501,
                                           status=125).stderr
    user.motte("deny", asked["id"], "--reason", f"{REASON}\r\nX-Forged: made-up-token")
    why = f"{REASON}\\r\\nX-Forged: ${{TOKEN}}"
    for denied in response(line), box.ask(API, "/pay", "POST"):
        assert f"(the reason given: {why})" in denied.body.decode()
        assert not denied.getheader("X-Forged")
    line = send(box, API, "/other", "POST")
    user.motte("approve", waiting(user)[0]["id"], "--reason", "it is ours")
    assert response(line).status == 200
    box.end()
    name = user.host("id", "-un", status=None).stdout.strip()
    who = {"who": f"uid {name}" if name.isdigit() else name}
    assert answers(user) == [
        dict(decision="deny", by="command", why=why, **who),
        dict(decision="allow", by="command", why="it is ours", for_s="once", **who)]
    assert [event["approval"] for event in user.events("http")] == [1, 1, 2]
    assert "a motte command; the reason given: it is ours" in user.motte("log", "last").stdout


@pytest.mark.parametrize("script, policy", [
    ("motte-ask --allow docs.example.com please", {}),
    ("date -u", {"tools": {"date": {"args": {"confirm": [["-u"]]}}}})], ids=["ask", "tool"])
def test_every_kind_of_asker_hears_the_reason(user, script, policy):
    box = user.start(f"echo; {script} 2>&1", *user.policy(**policy))
    user.motte("deny", waiting(user)[0]["id"], "--reason", REASON)
    assert f"(the reason given: {REASON})" in box.communicate()[0]


def test_a_reason_can_be_typed_at_the_prompt(terminal, user, internet):  # noqa: F811
    internet.web(API)
    prompted(terminal, user, internet, f"curl -s -d x https://{API}")
    terminal.type("n Not before Monday")
    terminal.expect(r"the reason given: Not before Monday\)")
    assert wait_for(lambda: answers(user))[0]["why"] == "Not before Monday"


def approver(user, internet, *command):
    return Remote(user, *flags(user, internet, CONFIRMED, approvals={"command": command}))


@pytest.mark.parametrize("printed, status, expected", [
    ('{"name": "Reviewer", "reason": "fine", "for": "run"}', 0,
     dict(decision="allow", who="Reviewer", why="fine", for_s="run")),
    ('{"name": "Reviewer", "reason": "not this"}', 1,
     dict(decision="deny", who="Reviewer", why="not this")),
    ('{"decision": "deny"}', 0, dict(decision="deny")),
    ('{"name": "Reviewer"} {"name": "Other"}', 0, dict(decision="deny")),
    ('{"name": "%s"}' % ("x" * 101), 0, dict(decision="deny")),
    ('{"for": "ever"}', 0, dict(decision="deny")), (r"run\0more", 0, dict(decision="deny")),
], ids=["yes", "no", "unknown member", "two", "long", "duration", "binary"])
def test_an_approver_returns_a_name_and_a_reason(user, internet, printed, status, expected):
    site = internet.web(API)
    box = approver(user, internet, "sh", "-c", f'printf "$0"; exit {status}', printed)
    box.ask(API, "/", "POST")
    box.end()
    [answer] = answers(user)
    assert bool(answer.pop("detail", "")) == ("who" not in expected)
    assert answer == dict(by="approver", **expected)
    assert len(site.requests) == (expected["decision"] == "allow")


def test_the_chat_example_is_asked_about_several_requests_at_once(user, internet):
    site = internet.web(API)
    chat = internet.web("chat.example.com", port=80, tls=False)
    hook = user.write(user.top / "webhook", "\ufeffhttp://chat.example.com/hooks/made-up\r\n")
    program = user.write(user.top / "approver.py", EXAMPLE.read_text(), 0o755)
    box = approver(user, internet, "/usr/bin/python3", str(program), str(hook))
    lines = {path: send(box, API, path, "POST", body=b'{"note": "<b>private"}')
             for path in ("/one", "/two/```<!channel>")}
    wait_for(lambda: len(chat.requests) == 2)
    first, second = sorted((json.loads(one.body)["text"] for one in chat.requests),
                           key=lambda text: "/two" in text)
    assert "/two/'''&lt;!channel&gt;\n```" in second and "private" not in first + second
    links = [re.search(r"http://\S+$", text)[0] for text in (first, second)]

    def post(link, **form):
        return urllib.request.urlopen(link, urllib.parse.urlencode(form).encode())

    assert html.escape('note = "<b>private"') in urllib.request.urlopen(links[0]).read().decode()
    with pytest.raises(urllib.error.HTTPError, match="404"):
        post(links[0][:-1], answer="allow", name="Stranger")
    assert len(waiting(user, 2)) == 2 and not site.requests
    post(links[1], answer="deny", name="Second reviewer", reason=REASON)
    assert REASON in response(lines["/two/```<!channel>"]).body.decode()
    post(links[0], answer="allow", name="First reviewer")
    assert response(lines["/one"]).status == 200
    box.end()
    assert [(one["decision"], one["who"]) for one in answers(user)] == [
        ("deny", "Second reviewer"), ("allow", "First reviewer")]
