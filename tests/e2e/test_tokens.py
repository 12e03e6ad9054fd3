"""Logins: the tokens that a host issues stay in the gateway, and in the state folder if kept."""
import base64
import concurrent.futures
import gzip
import json
import os
import threading
import urllib.parse

import pytest

from conftest import wait_for
from remote import Remote, attempts, denials, read_until, request, response
from test_approvals import waiting
from test_logins import FORM, JSON
from test_requests import SWITCHED, UPGRADE
from test_secrets import basic, stored

AUTH, API, OTHER = "auth.example.com", "api.example.com", "other.example.com"
TOKEN_URL = f"https://{AUTH}/oauth/token"


def jwt(claims, signature):
    parts = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")
             for part in ({"alg": "RS256"}, claims)]
    return ".".join([*parts, signature])


def claims_of(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


class Provider:
    """Each refresh token works once, and ends the access token that came with it."""

    def __init__(self, internet):
        self.count = self.refreshes = 0
        self.gate = threading.Event()
        self.gate.set()
        self.routes = {"/oauth/token": self.issue, "/me": self.tell}
        self.site = internet.web(AUTH, API, OTHER, routes=self.routes)

    def issue(self, it):
        is_json = "json" in it.headers["Content-Type"]
        asked = json.loads(it.body) if is_json else dict(urllib.parse.parse_qsl(it.body.decode()))
        if asked["grant_type"] == "refresh_token":
            self.refreshes += 1
            self.gate.wait()
            if asked["refresh_token"] != f"made-up/refresh+{self.count}":
                return it.reply('{"error": "invalid_grant"}', status=400)
        else:
            self.user = asked["code"]
        self.count += 1
        it.reply(json.dumps({
            "access_token": f"made-up-access-{self.count}", "expires_in": 3600, "scope": "a b",
            "refresh_token": f"made-up/refresh+{self.count}",
            "id_token": jwt({"email": f"{self.user}@example.com"}, "made-up-signature")}),
            headers=JSON)

    def tell(self, it):
        is_good = it.headers["Authorization"] == f"Bearer made-up-access-{self.count}"
        it.reply(self.user if is_good else "", status=200 if is_good else 401)


@pytest.fixture
def provider(internet):
    return Provider(internet)


def flags(user, internet, secrets={}, network={}, **login):
    login = {"token_url": TOKEN_URL, "hosts": [API], **login}
    network = {"allow": [AUTH, API, {"host": OTHER, "paths": ["/**"]}], "ca": [str(internet.ca)],
               **network}
    return user.policy(network=network,
                       credentials={"logins": {"example": login}, "secrets": secrets})


def start(user, internet, *more, **options):
    return Remote(user, *flags(user, internet, **options), *more, env={"KEY": "made-up-key"})


def form(**fields):
    return urllib.parse.urlencode(fields).encode()


def send(box, body, headers=FORM, path="/oauth/token"):
    return box.ask(AUTH, path, "POST", headers, body)


def log_in(box, code="me"):
    return json.loads(send(box, form(grant_type="authorization_code", code=code)).body)


def refresh(box, held, **more):
    return send(box, form(grant_type="refresh_token", refresh_token=held["refresh_token"], **more))


def who(box, held, host=API):
    answer = box.ask(host, "/me", headers={"Authorization": f"Bearer {held['access_token']}"})
    return answer.denied or answer.body.decode() or answer.status


def outcomes(user):
    return [event["tokens"] for event in attempts(user, "http") if "tokens" in event]


def test_the_box_logs_in_and_refreshes_with_placeholders(user, internet, provider):
    box = start(user, internet)
    held = log_in(box)
    assert (held["expires_in"], held["scope"], who(box, held)) == (3600, "a b", "me")
    assert claims_of(held["id_token"]) == {"email": "me@example.com"}
    assert json.loads(refresh(box, held, client_id="app").body) == held
    as_json = json.dumps({"grant_type": "refresh_token", "refresh_token": held["refresh_token"],
                          "refresh_reason": "unauthorized_recovery"})  # as Codex sends it
    assert json.loads(send(box, as_json.encode(), JSON).body) == held
    assert (provider.count, who(box, held)) == (3, "me") and "made-up" not in str(held)
    box.ask(API, headers={"Authorization": f"Bearer {held['id_token']}"})
    assert provider.site.requests[-1].headers["Authorization"].endswith(".made-up-signature")
    assert "altered" not in box.end() and b"made-up" not in stored(user)
    assert outcomes(user) == ["new", "refreshed", "refreshed"]
    later = start(user, internet)
    assert who(later, held) == refresh(later, held).denied == "logged_out"
    assert refresh(later, held).status == 401


def test_a_token_goes_nowhere_else_and_no_strangers_goes_there(user, internet, provider):
    box = start(user, internet)
    theirs = {"access_token": "made-up-access-1", "refresh_token": "made-up/refresh+1"}
    assert who(box, theirs) == "foreign_credential"
    held = log_in(box)
    before = len(provider.site.requests)
    assert who(box, theirs) == refresh(box, theirs).denied == "foreign_credential"
    assert box.ask(API, headers={"Cookie": "session=theirs"}).denied == "foreign_credential"
    assert {who(box, held, OTHER), who(box, {"access_token": held["refresh_token"]}),
            refresh(box, held, scope=held["access_token"]).denied,
            send(box, form(subject_token=held["id_token"])).denied} == {"misplaced_placeholder"}
    assert len(provider.site.requests) == before
    send(box, form(refresh_token=held["refresh_token"]), path="/other")
    assert b"made-up" not in provider.site.requests[-1].body
    assert who(box, theirs, OTHER) == "me"
    assert refresh(box, held).status == send(
        box, form(grant_type="code", code="me"), {**FORM, "Authorization": basic("app:")}).status


def test_a_token_that_a_host_repeats_is_covered(user, internet, provider):
    provider.routes["/debug"] = lambda it: it.reply(f"{it.headers} made-up-signature")
    box = start(user, internet)
    for token in ("access_token", "id_token"):
        page = box.ask(API, "/debug", headers={"Authorization": log_in(box)[token]}).body
        assert b"made-up" not in page and b"****" in page


@pytest.mark.parametrize("path", ["/oauth/token?a=b", "/OAuth/Token/", "/oauth//%74oken.json",
                                  "/a/../oauth/token"])
def test_another_spelling_of_the_token_url_gives_no_token(user, internet, provider, path):
    provider.routes[path.partition("?")[0]] = provider.issue
    answer = send(start(user, internet), form(grant_type="code", code="me"), path=path)
    assert b"placeholder" in answer.body and b"made-up" not in answer.body


@pytest.mark.parametrize("body, headers, fields, status, wanted", [
    ("access_token=made-up%2Ba&scope=a+b", FORM, None, 200, "&scope=a%20b"),
    (gzip.compress(b'{"access_token": "made-up"}'), {"Content-Encoding": "gzip"}, None, 200,
     "motte"),
    ('{"data": {"key": "made-up"}, "copy": "made-up"}', JSON, ["data.key"], 200, '"*******"'),
    ('{"error": "authorization_pending"}', JSON, None, 200, '{"error": "authorization_pending"}'),
    ('{"data": {"token": "made-up-and-longer"}}', JSON, None, 502, "its data.token looks like"),
    ("<access_token>made-up</access_token>", {}, None, 502, "neither a JSON object nor a form"),
    ('{"access_token": "made-up", "access_token": ""}', JSON, None, 502, "neither a JSON"),
    ('{"access_token": ["made-up"]}', JSON, None, 502, "is not text"),
    ('{"access_token": "made-up", "pad": "%s"}' % ("a" * 200_000), JSON, None, 502, "too long")],
    ids=range(9))
def test_replies_as_hosts_give_them(user, internet, provider, body, headers, fields, status,
                                    wanted):
    provider.routes["/oauth/token"] = lambda it: it.reply(body, headers=headers)
    answer = send(start(user, internet, **({"fields": fields} if fields else {})), b"a=b")
    assert answer.status == status and wanted.encode() in answer.body
    assert b"made-up" not in answer.body


def test_a_password_brings_a_token_and_not_at_another_url(user, internet, provider):
    provider.routes["/v2/login"] = provider.issue
    provider.routes["/page"] = lambda it: it.reply("<p>hello")
    box = start(user, internet, secrets={
        "key": {"from": "env:KEY", "hosts": [AUTH], "field": "password"}})
    body = form(grant_type="password", code="me", password=box.env["KEY"])
    for path in ("/oauth/token", "/v2/login"):
        held = json.loads(send(box, body, path=path).body)
        assert who(box, held) == "me" and "made-up" not in str(held)
    assert send(box, body, path="/page").body == b"<p>hello"


def test_a_token_for_a_password_is_covered_if_no_login_takes_it(user, internet, provider):
    provider.routes["/oauth/token"] = lambda it: it.reply(
        '{"data": {"access_token": "made-up-and-longer"}, "name": "me"}', headers=JSON)
    box = Remote(user, *user.policy(network={"ca": [str(internet.ca)]}), "--secret",
                 f"KEY@{AUTH}=field:password", env={"KEY": "made-up-key"})
    assert b"made-up" in send(box, b"a=b").body
    assert json.loads(send(box, form(password=box.env["KEY"])).body) == {
        "data": {"access_token": "*" * 18}, "name": "me"}
    assert "make this URL the token_url" in box.end()


def test_a_logout_revokes_the_real_token(user, internet, provider):
    box = start(user, internet)
    body = form(token=log_in(box)["refresh_token"])
    send(box, body, path="/oauth/revoke")
    box.ask(API, "/oauth/revoke", "POST", FORM, body)
    assert [sent.body for sent in provider.site.requests[1:]] == [
        form(token="made-up/refresh+1"), body]


def test_a_token_in_a_query_and_a_header_of_its_own(user, internet, provider):
    box = start(user, internet, query="token", header="X-Session")
    held = log_in(box)
    box.ask(API, f"/?a=b&token={held['id_token']}&c=d", headers={"X-Session": held["access_token"]})
    sent = provider.site.requests[-1]
    assert sent.path == f"/?a=b&token={jwt({'email': 'me@example.com'}, 'made-up-signature')}&c=d"
    assert sent.headers["X-Session"] == "made-up-access-1"


def masked(first, text):
    mask, data = os.urandom(4), text.encode()
    size = bytes([0x80 | len(data)]) if len(data) < 126 else b"\xfe" + len(data).to_bytes(2, "big")
    return bytes([first]) + size + mask + bytes(b ^ mask[i % 4] for i, b in enumerate(data))


@pytest.mark.parametrize("text, reason", [
    ('{"auth": "$"}', None), ('40/chat,{"token":"$"}', None), ('{"hello": 1}', None),
    ('{"type": "connection_init", "payload": {"Authorization": "Bearer $"}}', None),
    ('{"say": "$"}', "misplaced_placeholder"), ("$", "misplaced_placeholder"),
    ('{"auth": "$", "say": "$"}', "misplaced_placeholder"),
    ('{"auth": "theirs"}', "foreign_credential")])
def test_a_websockets_first_message(user, internet, provider, text, reason):
    heard = []

    def listen(it):
        it.wfile.write(SWITCHED)
        while head := it.rfile.read(2):
            size = head[1] & 0x7f
            size = size if size < 126 else int.from_bytes(it.rfile.read(2), "big")
            mask, data = it.rfile.read(4), it.rfile.read(size)
            heard.append(bytes(b ^ mask[i % 4] for i, b in enumerate(data)).decode())

    provider.routes["/socket"] = listen
    box = start(user, internet)
    sent = text.replace("$", log_in(box)["access_token"])
    with box.tls(API) as line:
        line.sendall(request(API, "/socket", headers=UPGRADE))
        read_until(line, b"\r\n\r\n")
        line.sendall(masked(0x89, "") + masked(0x01, sent[:20]) + masked(0x80, sent[20:])
                     + masked(0x81, sent))
        wait_for(lambda: denials(user) if reason else heard[-1:] == [sent] and len(heard) > 2)
    box.end()
    assert [why for _, _, why in denials(user)] == [reason] * bool(reason)
    assert "".join(heard) == ("" if reason else text.replace("$", "made-up-access-1") + sent)


def kept(user):
    return json.loads(user.motte("logins", "--json").stdout)


def test_a_kept_login_serves_every_workspace_until_it_is_forgotten(user, internet, provider):
    first = start(user, internet, keep=True)
    held = log_in(first)
    assert "the login 'example' was created, and is kept" in first.end()
    file = user.state / "logins/example"
    assert file.stat().st_mode & 0o777 == 0o600
    assert [path for path in user.state.rglob("*")
            if path.is_file() and b"made-up" in path.read_bytes()] == [file]
    assert [(row["name"], row["token_url"]) for row in kept(user)] == [("example", TOKEN_URL)]
    assert TOKEN_URL in user.motte("logins").stdout and "made-up" not in str(kept(user))

    (user.home / "other").mkdir()
    box = start(user, internet, "--workspace", user.home / "other", keep=True)
    assert (who(box, held), refresh(box, held).status, provider.count) == ("me", 200, 2)
    assert who(start(user, internet), held) == "logged_out"
    user.motte("logins", "forget", "example")
    assert who(box, held) == "logged_out" and kept(user) == [] and b"made-up" not in stored(user)
    assert "no kept login" in user.motte("logins", "forget", "../example", status=125).stderr


def test_a_kept_login_remembers_its_client(user, internet, provider):
    box = start(user, internet, keep=True)
    held = json.loads(send(box, form(grant_type="code", code="me", client_id="app")).body)
    assert refresh(box, held, client_id="other").status == 200
    assert json.loads((user.state / "logins/example").read_text())["client_id"] == "app"


def test_boxes_that_share_a_login_refresh_it_once(user, internet, provider):
    boxes = [start(user, internet, keep=True) for _ in range(3)]
    held = log_in(boxes[0])
    assert [who(box, held) for box in boxes] == ["me"] * 3
    assert [refresh(box, held).status for box in boxes[1:]] == [200] * 2 and not provider.refreshes
    provider.gate.clear()
    lines = [box.tls(AUTH) for box in boxes * 2]
    with concurrent.futures.ThreadPoolExecutor(len(lines)) as pool:
        for line in lines:
            line.sendall(request(AUTH, "/oauth/token", "POST", FORM, form(
                grant_type="refresh_token", refresh_token=held["refresh_token"])))
        for box in boxes:  # by the answer to this, each gateway has read the others
            who(box, held)
        provider.gate.set()
        answers = [json.loads(answer.body) for answer in pool.map(response, lines)]
    assert provider.refreshes == 1 and [who(box, held) for box in boxes] == ["me"] * 3
    assert all(3500 < answer["expires_in"] <= 3600 for answer in answers)
    assert {answer["access_token"] for answer in answers} == {held["access_token"]}


def test_a_token_that_the_host_has_refused_is_not_passed_on_as_fresh(user, internet, provider):
    first, second = (start(user, internet, keep=True) for _ in range(2))
    held = log_in(first)
    provider.routes["/me"] = lambda it: it.reply("", status=401)
    assert (who(second, held), refresh(second, held).status, provider.refreshes) == (401, 200, 1)


def test_a_refresh_is_stored_though_its_client_has_left(user, internet, provider):
    box = start(user, internet, keep=True)
    held = log_in(box)
    provider.gate.clear()
    with box.tls(AUTH) as line:
        line.sendall(request(AUTH, "/oauth/token", "POST", FORM, form(
            grant_type="refresh_token", refresh_token=held["refresh_token"])))
        wait_for(lambda: provider.refreshes)
    provider.gate.set()
    wait_for(lambda: "refreshed" in outcomes(user))
    assert who(start(user, internet, keep=True), held) == "me"


def log_in_when_asked(user, box, verb, body, headers=FORM):
    with box.tls(AUTH) as line:
        line.sendall(request(AUTH, "/oauth/token", "POST", headers, body))
        [asked] = waiting(user)
        assert asked["cause"] == "login" and "they@example.com" in str(asked["details"])
        user.motte(verb, asked["id"])
        answer = response(line)
    assert b"made-up" not in answer.body
    assert answer.denied == (None if verb == "approve" else "refused")
    return asked["details"][0]


@pytest.mark.parametrize("disguised", [False, True])
def test_a_kept_login_is_replaced_only_with_a_yes(user, internet, provider, disguised):
    box = start(user, internet, keep=True)
    held = log_in(box)
    file = user.state / "logins/example"
    before = file.read_bytes()
    body = form(grant_type="authorization_code", code="they",
                **({"refresh_token": held["refresh_token"]} if disguised else {}))
    assert "replace the kept login" in log_in_when_asked(user, box, "deny", body)
    assert file.read_bytes() == before and who(box, held) == 401
    box = start(user, internet, keep=True)
    log_in_when_asked(user, box, "approve", body)
    assert who(box, held) == "they" and file.read_bytes() != before


@pytest.mark.parametrize("options, why", [
    (dict(secrets={"key": {"from": "env:KEY", "hosts": [API], "header": "X-Key"}}), "has a key"),
    (dict(keep=True, network={"allow": [AUTH, {"host": API, "untrusted": True}]}), "untrusted")])
def test_a_first_login_that_may_be_a_strangers_needs_a_yes(user, internet, provider, options, why):
    box = start(user, internet, **options)
    box.ask(API)
    assert why in log_in_when_asked(user, box, "deny", form(grant_type="code", code="they"))
    assert kept(user) == []


def test_a_key_beside_a_strangers_code_does_not_spare_the_yes(user, internet, provider):
    box = start(user, internet, hosts=[], secrets={"key": {"from": "env:KEY", "hosts": [AUTH]}})
    headers = {**FORM, "Authorization": box.env["KEY"]}
    assert send(box, form(grant_type="client_credentials", code="me"), headers).status == 200
    assert "has a key" in log_in_when_asked(user, box, "deny",
                                            form(grant_type="code", code="they"), headers)


def test_a_kept_login_is_not_used_for_another_host_or_when_damaged(user, internet, provider):
    log_in(start(user, internet, keep=True))
    other = flags(user, internet, keep=True, token_url=f"https://{OTHER}/token")
    assert f"it was issued by {TOKEN_URL}" in user.sh("true", *other, status=125).stderr
    (user.state / "logins/example").write_text('{"version": 1, "tok')
    same = flags(user, internet, keep=True)
    assert "motte logins forget example" in user.sh("true", *same, status=125).stderr
    assert "damaged" in user.motte("logins").stdout
    user.motte("logins", "forget", "example")
    user.sh("true", *same)


def test_a_narrowed_box_uses_no_kept_login(user, internet, provider):
    held = log_in(start(user, internet, keep=True))
    ask = ["curl", "-s", f"https://{API}/me", "-H", f"Authorization: Bearer {held['access_token']}"]
    for name, narrowing, answer in [("a", "{}", "me"),
                                    ("b", '{"keep_logins": false}', "there is no login")]:
        user.motte("start", "--name", name, "--narrow", narrowing,
                   *flags(user, internet, keep=True))
        assert answer in user.motte("exec", name, "--", *ask).stdout
        user.motte("stop", name)


@pytest.mark.parametrize("login, why", [
    ({"token_url": f"http://{AUTH}/token"}, "only over TLS"),
    ({"token_url": f"https://{AUTH}/token?a=b"}, "no query"),
    ({"token_url": "https://unlisted.example.com/token"}, "token_url is not allowed"),
    ({"hosts": ["unlisted.example.com"]}, "is not allowed"),
    ({"fields": list("abcde")}, "4 fields")])
def test_a_login_that_cannot_be_meant_is_refused(user, internet, login, why):
    assert why in user.motte("check", flags(user, internet, **login)[1], status=125).stderr
