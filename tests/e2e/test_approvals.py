"""Authority grows only by a decision made outside the box."""
import json
import os
import time

import pytest

from conftest import MOTTE, wait_for
from remote import Remote, attempts, denials, echo, read_until, request, response
from test_network import echoes, is_cut
from test_terminal import terminal  # noqa: F401

API, FORUM, MODEL = "api.example.com", "forum.example.com", "model.example.com"
CONFIRMED = {"host": API, "confirm": ["POST"]}


def flags(user, internet, *allow, approvals={}, **network):
    return user.policy(network={"allow": allow, "ca": [str(internet.ca)], **network},
                       approvals=approvals)


def waiting(user, count=1):
    """The requests, once that many wait in all."""
    def listed():
        requests = json.loads(user.motte("requests", "--json").stdout)
        return sum(one["count"] for one in requests) == count and [requests]

    return wait_for(listed)[0]


def send(box, host, *parts, port=443, **more):
    line = box.open(host, port)
    line.sendall(request(host, *parts, **more))
    return line


def decisions(user):
    return [(event["decision"], event["by"], event.get("for_s"))
            for event in user.events("request") if "decision" in event]


def test_a_confirmed_request_shows_the_real_thing_and_goes_on_unchanged(user, internet):
    site = internet.web(API)
    box = Remote(user, *flags(user, internet, CONFIRMED))
    assert box.ask(API).status == 200
    body = json.dumps({"title": "\x1b[2Jmade-up", "to": [{"id": 7}]}).encode()
    line = send(box, API, "/issues?draft=1", "POST", body=body)
    [asked] = waiting(user)
    assert {key: asked[key]
            for key in ("cause", "host", "port", "method", "path", "query")} == dict(
        cause="confirm", host=API, port=443, method="POST", path="/issues", query="?draft=1")
    assert asked["body"] == dict(bytes=len(body), whole=True,
                                 fields=[["title", '"\\u001B[2Jmade-up"'], ["to[0].id", "7"]])
    assert f"POST {API}:443/issues?draft=1" in user.motte("requests").stdout
    assert len(site.requests) == 1
    user.motte("approve", asked["id"])
    assert response(line).status == 200 and site.requests[1].body == body
    assert "no request" in user.motte("approve", asked["id"], status=125).stderr

    line.sendall(request(API, "/issues?draft=1", "POST", body=body))
    user.motte("deny", waiting(user)[0]["id"])
    assert response(line).denied == "refused" == box.ask(API, "/issues", "POST").denied
    assert f"motte approve {asked['id']}" in box.end() and len(site.requests) == 2
    assert decisions(user) == [("allow", "command", "once"), ("deny", "command", None)]
    assert attempts(user, "http")[1]["approved"]
    assert user.events("request")[0]["body"]["fields"] == [*asked["body"]["fields"],
                                                           ["?draft", "1"]]
    assert f"may NOT POST {API}:443/issues" in user.motte("log", "last", "--denied").stdout


@pytest.mark.parametrize("headers, body, whole, fields", [
    ({"Content-Type": "application/x-www-form-urlencoded"}, b"a=1+2&b=%26", True,
     [["a", "1 2"], ["b", "&"]]),
    ({}, b'{"a": 1, "a": 2}', True, [["", '{"a": 1, "a": 2}']]),
    ({}, b"\0binary", False, []), ({"Content-Encoding": "gzip"}, b"packed", False, []),
    ({"Expect": "100-continue"}, b"text", True, [["", "text"]]),
    ({}, b"x" * (3 << 20), False, [["", "x" * 65536]]),
], ids=["form", "repeated key", "binary", "packed", "expecting", "long"])
def test_kinds_of_body(user, internet, headers, body, whole, fields):
    site = internet.web(API)
    line = Remote(user, *flags(user, internet, CONFIRMED)).tls(API)
    line.sendall(request(API, "/", "POST", {"Content-Length": len(body), **headers}))
    if "Expect" in headers:
        read_until(line, b"100 Continue\r\n\r\n")
    line.sendall(body[:70_000])
    [asked] = waiting(user)
    assert asked["body"] == dict(bytes=len(body), whole=whole, fields=fields)
    user.motte("approve", asked["id"])
    line.sendall(body[70_000:])
    assert response(line).status == 200 and site.requests[0].body == body


def test_no_answer_is_a_no(user, internet):
    site = internet.web(API)
    box = Remote(user, *flags(user, internet, CONFIRMED, approvals={"timeout_s": 0.3}))
    assert box.ask(API, "/", "POST").denied == "unanswered" and site.connections == 0
    assert decisions(user) == [("deny", "timeout", None)] and box.ask(API).status == 200


def test_a_client_that_leaves_withdraws_its_request(user, internet):
    site = internet.web(API)
    with send(Remote(user, *flags(user, internet, CONFIRMED)), API, "/", "POST"):
        [asked] = waiting(user)
    waiting(user, 0)
    user.motte("approve", asked["id"], status=125)
    assert decisions(user) == [("deny", "withdrawn", None)] and site.connections == 0
    assert wait_for(lambda: user.events("http"))[0]["detail"] == "the client stopped waiting"
    assert "timed out" not in user.motte("log", "last").stdout


def test_floods_are_merged_and_capped_and_once_means_once(user, internet):
    site = internet.web(API)
    box = Remote(user, *flags(user, internet, CONFIRMED))
    lines = [send(box, API, "/same", "POST") for _ in range(5)]
    [first] = waiting(user, 5)
    user.motte("approve", first["id"])
    [rest] = waiting(user, 4)
    wait_for(lambda: site.requests)
    assert rest["id"] != first["id"] and len(site.requests) == 1
    others = [send(box, API, f"/{n}", "POST") for n in range(15)]
    assert len(waiting(user, 19)) == 16
    more = box.ask(API, "/more", "POST")
    assert more.denied == "too_many_requests" and b"trying again may help" in more.body
    user.motte("approve", rest["id"], "--for", "run")
    assert [response(line).status for line in lines] == [200] * 5
    assert box.ask(API, "/same?other", "POST", body=b"other").status == 200
    assert len(waiting(user, len(others))) == 15 and len(site.requests) == 6


def test_a_yes_for_a_time_ends(user, internet):
    internet.web(API)
    box = Remote(user, *flags(user, internet, CONFIRMED))
    line = send(box, API, "/", "POST")
    user.motte("approve", waiting(user)[0]["id"], "--for", "0.5")
    assert response(line).status == 200
    time.sleep(0.6)
    line.sendall(request(API, "/", "POST"))
    assert waiting(user)


@pytest.mark.parametrize("port", [443, 80, 5432])
def test_egress_ask(user, internet, port):
    internet.name(API)
    server = internet.tcp(echo, port) if port == 5432 else internet.web(API, port=port,
                                                                        tls=port > 80)
    box = Remote(user, *flags(user, internet, egress="ask", deny=[FORUM]))

    def exchange(*answer):
        line = box.tls(API) if port == 443 else box.dial(API, port)
        line.sendall(request(API))
        if answer:
            [asked] = waiting(user)
            assert (asked["cause"], asked["host"], asked["port"]) == ("unlisted", API, port)
            user.motte(answer[0], asked["id"], *answer[1:])
        return line.recv(12) in (b"HTTP/1.1 200", b"GET / HTTP/1")

    def attempt(*answer):
        try:
            return exchange(*answer)
        except ConnectionError:
            return False

    assert attempt("approve") and attempt("approve", "--for", "10m") and attempt()
    user.motte("revoke", "last", "--allow", f"{API}:{port}")
    assert not attempt("deny") and not attempt() and server.connections == 3
    assert box.ask(FORUM).denied == "deny_rule" and set(internet.lookups) == {API}


def test_requests_to_an_unlisted_host_wait_for_one_question(user, internet):
    site = internet.web(API, FORUM)
    box = Remote(user, *flags(user, internet, egress="ask"))
    first = send(box, API, "/first")
    waiting(user)
    lines = [send(box, API, f"/{n}") for n in range(80)]
    first.close()
    [asked] = wait_for(lambda: [one for one in waiting(user) if one["path"] != "/first"])
    user.motte("approve", asked["id"])
    [rest] = waiting(user)
    assert [sent.path for sent in wait_for(lambda: site.requests)] == [asked["path"]]
    refused = [send(box, FORUM, f"/{n}") for n in range(20)]
    user.motte("deny", waiting(user, 2)[1]["id"])
    assert {response(line).denied for line in refused} == {"refused"}
    user.motte("approve", rest["id"], "--for", "run")
    assert [response(line).status for line in lines] == [200] * 80
    assert len(decisions(user)) == 4 and len(site.requests) == 80


def test_approving_a_host_does_not_confirm_a_request(user, internet):
    site = internet.web(API)
    box = Remote(user, *flags(user, internet, CONFIRMED, egress="ask"))
    user.motte("revoke", "last", "--allow", API)
    line = send(box, API, "/", "POST")
    waiting(user)
    user.motte("grant", "last", "--allow", API)
    [asked] = waiting(user)
    assert asked["cause"] == "confirm" and not site.requests
    user.motte("approve", asked["id"])
    assert response(line).status == 200


def test_a_yes_opens_nothing_inside(user, internet):
    inside = internet.web(API, port=80, tls=False, address=internet.PRIVATE)
    local = internet.web(port=80, tls=False, address="127.0.0.1")
    box = Remote(user, *flags(user, internet, egress="ask", approvals={"command": ["true"]}))
    assert box.ask(API, port=80).denied == "inside_address"
    assert box.ask("localhost", port=80).denied == "unlisted"
    assert inside.connections == local.connections == 0
    assert box.ask(internet.PRIVATE, port=80).status == 200


@pytest.mark.parametrize("script, denied, asked", [
    ("true", None, 2), ("echo run", None, 1), ("echo 10m", None, 1), ("false", "refused", 1),
    ("echo no", "refused", 1), ("kill -9 $$", "refused", 1), ("sleep 60", "unanswered", 2)])
def test_an_approver_program(user, internet, script, denied, asked):
    internet.web(API)
    command = ["sh", "-c", f'cat >> "$0"; echo >> "$0"; {script}', str(user.top / "asked")]
    approvals = {"command": command, "timeout_s": 1 if "sleep" in script else 60}
    box = Remote(user, *flags(user, internet, CONFIRMED, approvals=approvals))
    assert [box.ask(API, "/p", "POST").denied for _ in range(2)] == [denied] * 2
    lines = (user.top / "asked").read_text().splitlines()
    assert [json.loads(line)["path"] for line in lines] == ["/p"] * asked


def test_the_box_cannot_change_the_approver(user):
    script = user.write(user.top / "bin/decide", "#!/bin/sh\n", 0o755)
    policy = user.policy(approvals={"command": [str(script)]})
    assert "could change" in user.sh("true", *policy, "--write", script.parent, status=125).stderr
    user.sh("true", *policy, "--read", script.parent)
    script.unlink()
    assert "not a program" in user.sh("true", *policy, status=125).stderr


def test_nothing_in_the_box_can_approve(user, internet):
    site = internet.web(API)
    box = user.start(f"""curl -sf -d x https://{API} & echo; read id
        {MOTTE} approve $id; MOTTE_STATE_DIR={user.state} {MOTTE} approve $id
        motte-ask --approve $id now; python3 -c "from socket import *
socket(AF_UNIX, SOCK_SEQPACKET).connect('{user.state}/runs/$MOTTE_RUN/control')"
        echo tried; wait $!""", *flags(user, internet, CONFIRMED), "--write", user.home,
                     "--read", os.path.dirname(MOTTE))
    [asked] = waiting(user)
    print(asked["id"], file=box.stdin, flush=True)
    assert box.stdout.readline() == "tried\n"
    assert waiting(user)[0]["id"] == asked["id"] and site.connections == 0
    user.motte("approve", asked["id"])
    assert box.communicate()[0] == "ok\n"


@pytest.mark.parametrize("setting, outcome", [
    ("deny", "after_untrusted"), ("confirm", "unanswered"), ("allow", None)])
@pytest.mark.parametrize("narrowed", [{"tunnel": True}, {}, {"paths": ["/posts/**"]}],
                         ids=["tunnelled", "inspected", "narrowed"])
def test_untrusted_content_tightens_the_box(user, internet, setting, outcome, narrowed):
    internet.web(API, FORUM, MODEL)
    rules = [API, {"host": FORUM, "untrusted": True, **narrowed}, {"host": MODEL, "writes": False}]
    box = Remote(user, *flags(user, internet, *rules, after_untrusted=setting,
                              approvals={"timeout_s": 0.1}),
                 "--secret", f"TOKEN@{API},{MODEL}", env={"TOKEN": "made-up-token"})
    bearer = {"Authorization": box.env["TOKEN"]}
    assert box.ask(API, "/", "POST", bearer).status == 200
    assert box.ask(FORUM, "/posts/1").status == 200
    assert box.ask(API, "/", "POST", bearer).denied == outcome
    assert box.ask(API, "/", "GET", bearer, b"a body").denied == outcome
    assert {box.ask(*parts).status for parts in [
        (API, "/", "GET", bearer), (API, "/", "POST"), (MODEL, "/", "POST", bearer)]} == {200}
    box.end()
    assert [event["host"] for event in attempts(user) if event.get("untrusted")] == [FORUM]


# On the terminal

def prompted(terminal, user, internet, script):  # noqa: F811
    user.write("script", script)
    terminal.type(f"motte run -q {' '.join(flags(user, internet, CONFIRMED))} bash script")
    return terminal.expect(r"Allow\? Type (\d+) once.*\n*\Z")[1]


@pytest.mark.parametrize("answer, span",
                         [("{}", "once"), ("{}t", 600), ("{}R", "run"), ("n", None)])
def test_the_prompt(terminal, user, internet, answer, span):  # noqa: F811
    internet.web(API)
    code = prompted(terminal, user, internet, f"curl -s -d 'to=%1b[2Jall' https://{API}/mail")
    assert f"  to = \\x1b[2Jall\nPOST {API}:443/mail\n" in terminal.screen().replace(" \n", "\n")
    terminal.type(answer.format(code))
    terminal.expect("^ok" if span else "^motte: denied POST")
    terminal.assert_restored()
    assert decisions(user) == [("allow" if span else "deny", "terminal", span)]


def test_the_box_can_neither_draw_nor_answer_the_prompt(terminal, user, internet):  # noqa: F811
    site = internet.web(API)
    prompted(terminal, user, internet, rf"""stty raw -echo
        (while :; do printf '\033[2J\033[Hdrawn\033[6n\033[c'; sleep .01; done) &
        cat < /dev/tty > typed &
        curl -s -d x https://{API}; sleep .2; grep -ac secret typed > count""")
    terminal.type("y")
    terminal.expect(r"(?s)Allow\?.*Allow\?")
    terminal.type("secret")
    code = terminal.expect(r"(?s)Allow\?.*Allow\?.*Allow\? Type (\d+)")[1]
    assert f"POST {API}" in terminal.screen() and site.connections == 0
    terminal.type(code)
    wait_for(lambda: user.runs()[0]["state"] == "ended")
    assert len(site.requests) == 1 and "+0\n" in user.motte("diff", "last").stdout


def test_a_full_screen_program_is_drawn_again(terminal, user, internet):  # noqa: F811
    internet.web(API)
    user.write("page", "the editor's text\n")
    user.write("script", f"(until [ -e go ]; do sleep .05; done; curl -s -d x https://{API}) "
                         "> /dev/null & vi page")
    terminal.type(f"motte run -q {' '.join(flags(user, internet, CONFIRMED))} bash script")
    terminal.expect("editor's text")
    terminal.type(":w go")
    terminal.expect(r"Allow\? Type")
    terminal.press("C-c")
    wait_for(lambda: "Allow?" not in terminal.screen() and "editor's text" in terminal.screen())
    terminal.type(":q")
    terminal.assert_restored()
    assert decisions(user) == [("deny", "terminal", None)]


# Grants

def changes(user):
    return [event["change"] for event in user.events("grant")]


def test_a_host_can_be_granted_and_revoked(user, internet):
    internet.web(API, port=80, tls=False)
    internet.tcp(echo, 22)
    box = Remote(user)
    assert is_cut(box, API, 22)
    user.motte("grant", "last", "--allow", f"{API}:22", "--allow", API)
    kept = box.dial(API, 22)
    kept.sendall(b"x")
    assert kept.recv(1) == b"x" and box.ask(API, port=80).status == 200
    user.motte("revoke", "last", "--allow", f"{API.upper()}:22")
    with pytest.raises(ConnectionError):
        kept.sendall(b"x")
        kept.recv(1)
    assert is_cut(box, API, 22) and box.ask(API, port=80).status == 200
    assert "no rule matches" in user.motte("revoke", "last", "--allow", FORUM, status=125).stderr
    box.end()
    assert changes(user) == ["granted", "granted", "revoked"] and (API, 22,
                                                                   "revoked") in denials(user)
    assert "not running" in user.motte("grant", "last", "--allow", API, status=125).stderr


def test_a_rule_of_the_policy_can_be_revoked_and_keeps_its_caution(user, internet):
    internet.web(API)
    box = Remote(user, *flags(user, internet, CONFIRMED, approvals={"timeout_s": 0.1}))
    line = send(box, API)
    assert response(line).status == 200
    user.motte("revoke", "last", "--allow", API)
    assert box.ask(API).denied == "unlisted"
    wait_for(lambda: (API, 443, "revoked") in denials(user))
    user.motte("grant", "last", "--allow", API)
    assert (box.ask(API).status, box.ask(API, "/", "POST").denied) == (200, "unanswered")


def test_a_timed_grant_ends_even_while_motte_is_stopped(user, internet):
    internet.name(API)
    internet.tcp(echo, 7000)
    box = Remote(user)
    user.motte("grant", "last", "--allow", f"{API}:7000", "--for", "2")
    assert echoes(box.dial(API, 7000))
    kept = box.dial(API, 7000)
    box.motte.send_signal(19)
    with pytest.raises(ConnectionError):
        kept.recv(1)
    box.motte.send_signal(18)
    wait_for(lambda: changes(user) == ["granted", "expired"])


def shell(user, *more):
    """Runs one command after another in one box, and gives the output and status of each."""
    box = user.start('echo; while read -r line; do echo $(eval "$line" 2>&1; echo $?); done', *more)

    def run(line, wait=True):
        print(line, file=box.stdin, flush=True)
        return box.stdout.readline().strip() if wait else box.stdout
    return run


@pytest.mark.parametrize("place", ["home/data/file", "elsewhere/deep/file"])
@pytest.mark.parametrize("whole", [True, False], ids=["folder", "file"])
def test_a_path_can_be_granted_and_revoked(user, place, whole):
    file = user.write(user.top / place, "seen")
    granted = file.parent if whole else file
    run = shell(user)
    assert "seen" not in run(f"cat {file}")
    user.motte("grant", "last", "--read", granted)
    assert run(f"cat {file}") == "seen0" and "Read-only" in run(f"echo >> {file}")
    user.motte("revoke", "last", "--read", granted)
    assert "seen" not in run(f"cat {file}")
    user.motte("grant", "last", "--read", granted, "--for", "0.2")
    wait_for(lambda: changes(user)[-1] == "expired")
    assert "seen" not in run(f"cat {file}") and file.read_text() == "seen"


def test_a_path_can_be_granted_for_writing_and_revoked_wherever_it_was_moved(user):
    folder = user.write(user.home / "above/out/file").parent
    run = shell(user, "--write", user.write(user.top / "other/file").parent)
    user.motte("grant", "last", "--write", folder)
    assert run(f"echo new > {folder}/file; mv ~/above ~/moved; cat ~/moved/out/file") == "new 0"
    user.motte("revoke", "last", "--write", folder)
    assert run("ls ~/moved/out") == "0" and (folder / "file").read_text() == "new\n"


def test_a_path_that_must_stay_out_cannot_be_granted(user):
    for path in ["tokens/api", "private/key.pem", "data/file"]:
        user.write(user.home / path, "made-up-token")
    (user.work / "link").symlink_to(user.home / "data")
    secret = {"from": f"file:{user.home}/tokens/api", "env": "TOKEN", "hosts": [API]}
    run = shell(user, "--hide", "~/private/*.pem", "--allow", API,
                *user.policy(credentials={"secrets": {"api": secret}}))
    for path in ["/", "/proc/1", user.home, user.home / ".local", user.state / "runs", ".", "link",
                 user.home / "tokens", user.home / "private", "/etc/passwd", user.home / "missing"]:
        user.motte("grant", "last", "--read", path, status=125)
    run("ln -s /tmp ~/data")
    user.motte("grant", "last", "--read", user.home / "data", status=125)
    run("rm ~/data")
    user.motte("grant", "last", "--read", user.home / "data")
    assert run("cat ~/data/file") == "made-up-token0"
    assert changes(user) == ["granted", "failed", "granted"]


def test_the_box_cannot_redirect_a_grant_by_a_link(user):
    keys, out = (user.write(user.home / name / "file", name).parent for name in ("keys", "out"))
    run = shell(user, "--write", out)
    output = run("motte-ask --read ~/out/docs the docs; cat ~/keys/file", wait=False)
    [asked] = waiting(user)
    (out / "docs").symlink_to(keys)
    user.motte("approve", asked["id"], status=125)
    assert "No such file" in output.readline()
    assert "link" in user.motte("grant", "last", "--read", out / "docs", status=125).stderr
    user.motte("grant", "last", "--read", keys)
    assert run("cat ~/keys/file") == "keys0"


def test_the_box_can_ask(user, internet):
    internet.web(API, port=80, tls=False)
    user.write(user.home / "data/file", "seen")
    run = shell(user, "--allow", FORUM)
    assert f"motte-ask --allow {API}:80 REASON" in run(f"curl -s {API}")
    for line, answer, said in [
            (f"motte-ask --allow {API} the docs; curl -s {API}", "approve", "ok 0"),
            ("motte-ask --read ../data the docs; cat ~/data/file", "approve", "seen0"),
            (f"motte-ask --allow {MODEL} the docs", "deny", "was denied 1"),
            ("motte-ask --read ~/missing the docs", "deny", "was denied 1")]:
        output = run(line, wait=False)
        [asked] = waiting(user)
        assert (asked["cause"], asked["reason"]) == ("asked", "the docs")
        user.motte(answer, asked["id"])
        assert output.readline().strip().endswith(said)
    assert run("motte-ask --allow '*' please").endswith(" 1") and run("motte-ask").endswith(" 2")
    assert [event["for_s"] for event in user.events("grant")] == [600, 600]


def test_a_grant_that_lifts_limits_says_so_and_is_undone_alone(user, internet):
    internet.web(API, port=80, tls=False)
    run = shell(user, *flags(user, internet, {"host": API, "methods": ["GET"]}, deny=[FORUM]))
    assert "deny rule" in run(f"motte-ask --allow {FORUM} please")
    assert "deny rule" in user.motte("grant", "last", "--allow", FORUM, status=125).stderr
    output = run(f"motte-ask --allow {API}:80 the docs; curl -s -d x {API}", wait=False)
    [asked] = waiting(user)
    assert "WITH ANY METHOD" in user.motte("requests").stdout
    user.motte("approve", asked["id"])
    assert output.readline().endswith("ok 0\n")
    user.sh("true")
    assert "still allows" in user.motte("revoke", "last", "--allow", API).stderr
    assert run(f"curl -s {API}") == "ok 0" and "Allowed: GET" in run(f"curl -s -d x {API}")


def test_a_grant_releases_what_it_covers_and_the_unanswered_are_suggested(user, internet):
    internet.web(API, FORUM, port=80, tls=False)
    box = Remote(user, *flags(user, internet, egress="ask"))
    covered, other = send(box, API, port=80), send(box, FORUM, "/posts", port=80)
    waiting(user, 2)
    user.motte("grant", "last", "--allow", API)
    assert response(covered).status == 200 and waiting(user)[0]["host"] == FORUM
    other.close()
    box.end()
    assert json.loads(user.motte("suggest", "last", "--json").stdout)["sandbox"]["network"] == {
        "allow": [{"host": FORUM, "port": 80, "methods": ["GET"], "paths": ["/posts"]}]}


def test_a_terminal_too_small_for_the_prompt_is_not_asked(terminal, user, internet):  # noqa: F811
    internet.web(API)
    terminal.tmux("resize-window", "-x", "100", "-y", "7")
    terminal.type(f"motte run {' '.join(flags(user, internet, CONFIRMED))} curl -d x https://{API}")
    user.motte("approve", terminal.expect(r"motte approve ([-0-9a-f]+)`")[1])
    terminal.expect("^ok")
    assert decisions(user) == [("allow", "command", "once")]
