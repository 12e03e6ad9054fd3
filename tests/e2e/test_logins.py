"""Sites, and secrets that go into a form or a cookie: the box can use a login, and not take it."""
import html
import json
import re
import urllib.parse

import pytest

from conftest import wait_for
from remote import Remote, attempts, request, response
from test_approvals import waiting
from test_requests import SWITCHED, UPGRADE
from test_secrets import stored

SITE, FILES, OTHER = "portal.example.com", "files.example.com", "other.example.com"
PASSWORD = "made up&<p'w\">=%+d"
SESSION = "made-up-session-5c1f09e7"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
JSON = {"Content-Type": "application/json; charset=utf-8"}
PARTS = {"Content-Type": "multipart/form-data; boundary=--cut"}


def start(user, internet, *allow, network={}, **secret):
    secret = {"from": "env:PASSWORD", "hosts": [SITE], **(secret or {"field": "password"})}
    flags = user.policy(network={"allow": allow or [SITE], "ca": [str(internet.ca)], **network},
                        credentials={"secrets": {"login": secret}})
    box = Remote(user, *flags, env={"PASSWORD": PASSWORD})
    box.placeholder = box.env["PASSWORD"]
    return box


def post(box, headers, body, host=SITE):
    return box.ask(host, "/login", "POST", headers, body.replace("$", box.placeholder).encode())


def part(name, value):
    return f'----cut\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{value}\r\n'


def setting(*cookies):
    def route(it):
        it.send_response(200)
        for cookie in cookies:
            it.send_header("Set-Cookie", cookie)
        it.send_header("Content-Length", 0)
        it.end_headers()

    return route


def test_the_password_goes_into_its_field_and_comes_back_in_no_page(user, internet):
    site = internet.web(SITE, routes={"/login": lambda it: it.reply(
        it.body + html.escape(PASSWORD).encode())})
    box = start(user, internet)
    pages = [post(box, FORM, "user=me&password=$&next=%2F"),
             post(box, JSON, '{"big": 12345678901234567890123, "password": "$"}'),
             post(box, PARTS, part("user", "me") + part("password", "$") + "----cut--\r\n")]
    form, document, parts = (sent.body.decode() for sent in site.requests)
    assert dict(urllib.parse.parse_qsl(form)) == {"user": "me", "password": PASSWORD, "next": "/"}
    assert json.loads(document) == {"big": 12345678901234567890123, "password": PASSWORD}
    assert part("password", PASSWORD) in parts
    assert not any(b"made" in page.body for page in pages)
    box.end()
    assert [event.get("secret") for event in attempts(user, "http")] == ["login", None] * 3
    assert b"made up" not in stored(user)


def test_it_goes_nowhere_else_and_no_other_password_goes_there(user, internet):
    site, other = internet.web(SITE, OTHER), internet.web(SITE, port=80, tls=False)
    box = start(user, internet, SITE, {"host": OTHER, "paths": ["/**"]})
    for headers, body, reason in [
            (FORM, "note=$", "misplaced_placeholder"),
            (FORM, "password=$&note=$", "misplaced_placeholder"),
            (FORM, '{"note":"&password=$&"}', "misplaced_placeholder"),
            (JSON, '{"note": {"password": "$"}}', "misplaced_placeholder"),
            (PARTS, part("note", 'name="password"\r\n\r\n$') + "----cut--",
             "misplaced_placeholder"),
            ({"Content-Type": "text/plain"}, "password=$", "misplaced_placeholder"),
            ({**FORM, "Authorization": box.placeholder}, "a=b", "misplaced_placeholder"),
            (FORM, "user=stranger&pass%77ord=their-own", "foreign_credential"),
            (JSON, '{"password": "their-own"}', "foreign_credential")]:
        assert post(box, headers, body).denied == reason, body
    plain = box.ask(SITE, "/", "POST", FORM, f"password={box.placeholder}".encode(), port=80)
    assert (plain.denied, site.requests, other.requests) == ("plain_text", [], [])

    post(box, FORM, "password=$", host=OTHER)
    post(box, FORM, "password=&note=" + "long" * 20_000)
    post(box, FORM, "password=$")
    assert [b"made" in sent.body for sent in site.requests] == [False, False, True]


def test_the_sites_cookies_stay_in_the_gateway(user, internet):
    site = internet.web(SITE, FILES, OTHER, routes={
        "/login": setting(f"sid={SESSION}; HttpOnly; Domain=example.com", "lang=en; Path=/docs",
                          "XSRF-TOKEN=for-the-page"),
        "/logout": setting("sid=; Max-Age=0; Domain=example.com"),
        "/debug": lambda it: it.reply(str(it.headers))})
    box = start(user, internet, SITE, FILES, {"host": OTHER, "paths": ["/**"]}, field="password",
                hosts=[SITE, FILES], pass_cookies=["XSRF-TOKEN"])

    def sent(host, path="/", **headers):
        assert box.ask(host, path, headers=headers).status == 200
        return site.requests[-1].headers.get("Cookie")

    assert sent(SITE) is None
    assert post(box, FORM,
                "password=$").headers.get_all("Set-Cookie") == ["XSRF-TOKEN=for-the-page"]
    assert sent(SITE, "/docs/a") == f"lang=en; sid={SESSION}"
    assert sent(SITE, Cookie="sid=a-strangers; XSRF-TOKEN=t") == f"sid={SESSION}; XSRF-TOKEN=t"
    assert (sent(FILES, "/docs"), sent(OTHER)) == (f"sid={SESSION}", None)
    assert "sid=" + "*" * len(SESSION) in box.ask(SITE, "/debug").body.decode()
    box.ask(SITE, "/logout")
    assert sent(SITE) is None
    box.end()
    assert SESSION.encode() not in stored(user)


@pytest.mark.parametrize("port", [443, 80])
def test_a_sites_session_stays_in_the_gateway_and_its_other_cookies_work(user, internet, port):
    plain = ["theme=dark", "XSRF-TOKEN=for-the-page-5c1f09e7", "wanted=by-a-script-5c1f09e7"]
    routes = {"/in": setting(f"odd={SESSION}; HttpOnly", *plain),
              "/out": setting("odd=; Max-Age=0"), "/debug": lambda it: it.reply(str(it.headers))}
    site = internet.web(SITE, OTHER, routes=routes, port=port, tls=port == 443)
    network = {"sites": [f"{'https' if port == 443 else 'http'}://{SITE}"], "allow": [OTHER],
               "pass_cookies": ["wanted"], "ca": [str(internet.ca)]}
    box = Remote(user, *user.policy(network=network))
    assert len(box.ask(OTHER, "/in", port=port).headers.get_all("Set-Cookie")) == 4
    assert box.ask(SITE, "/in", port=port).headers.get_all("Set-Cookie") == plain
    own = {"Cookie": "odd=a-strangers; set-by-a-script=GA1.1.123456789.123456789"}
    assert SESSION.encode() not in box.ask(SITE, "/debug", headers=own, port=port).body
    assert site.requests[-1].headers["Cookie"] == own["Cookie"].replace("a-strangers", SESSION)
    box.ask(SITE, "/out", port=port)
    box.ask(SITE, port=port)
    assert "Cookie" not in site.requests[-1].headers
    box.end()
    assert SESSION.encode() not in stored(user)


def test_single_sign_on_brings_a_session_to_a_site_that_never_gets_the_password(user, internet):
    routes = {"/login": setting(f"sso={SESSION}; Domain=example.com; HttpOnly"),
              "/back": setting(f"app={SESSION[::-1]}; HttpOnly")}
    site = internet.web(SITE, FILES, routes=routes)
    box = start(user, internet, SITE, FILES, network={"sites": [FILES]})
    assert post(box, FORM, "password=$").getheader("Set-Cookie") is None
    assert box.ask(FILES, "/back").getheader("Set-Cookie") is None
    post(box, FORM, "password=$", host=FILES)
    assert site.requests[-1].headers["Cookie"] == f"sso={SESSION}; app={SESSION[::-1]}"
    assert site.requests[-1].body.decode() == f"password={box.placeholder}"


def test_a_one_time_code_has_a_placeholder_of_digits_and_is_read_when_used(user, internet):
    site = internet.web(SITE)
    code = user.write(user.home / "code", "012345")
    box = start(user, internet, **{"from": ["cat", str(code)], "env": "PASSWORD", "field": "otp",
                                   "refresh_s": 1})
    assert re.fullmatch("[1-9][0-9]{5}", box.placeholder)
    assert post(box, FORM, "otp=999999").denied == "foreign_credential"
    assert post(box, FORM, "order=1$2").status == 200
    code.write_text("054321")
    wait_for(lambda: post(box, FORM, "otp=$") and site.requests[-1].body == b"otp=054321")


def test_a_brokered_cookie_by_flags_alone(user, internet):
    site = internet.web(SITE, routes={"/renew": setting(f"sid={SESSION}")})
    box = Remote(user, *user.policy(network={"ca": [str(internet.ca)]}), "--secret",
                 f"SID@{SITE}=cookie:sid", "--site", f"https://{SITE}/start?key=made-up-key",
                 env={"SID": "made-up-cookie"})
    assert box.ask(SITE, "/renew").getheader("Set-Cookie") is None
    box.ask(SITE)
    assert [sent.headers["Cookie"] for sent in site.requests] == ["sid=made-up-cookie",
                                                                  f"sid={SESSION}"]
    box.end()
    assert b"made-up" not in stored(user)


@pytest.mark.parametrize("writing", [
    dict(method="POST", headers=FORM, body=b"iban=XX00"), dict(body=b"hidden"),
    dict(headers=UPGRADE)])
def test_on_a_site_what_writes_waits_unless_a_rule_allows_it(user, internet, writing):
    def accept(it):
        it.wfile.write(SWITCHED) if it.headers["Upgrade"] else it.reply("ok")

    site = internet.web(SITE, routes={"/bank": accept, "/login": accept})
    network = {"sites": [SITE], "allow": [{"host": SITE, "paths": ["/login"]}],
               "deny": [{"host": SITE, "paths": ["/close"]}], "ca": [str(internet.ca)]}
    box = Remote(user, *user.policy(network=network))

    def send(path):
        line = box.open(SITE)
        line.sendall(request(SITE, path, **writing))
        return line

    assert box.ask(SITE, "/bank").status == 200
    with send("/login") as allowed, send("/close") as denied:
        assert (response(allowed).denied, response(denied).denied) == (None, "deny_rule")
    for verb, reached in [("approve", 3), ("deny", 3)]:
        with send("/bank") as line:
            [asked] = waiting(user)
            assert (asked["cause"], asked["path"]) == ("confirm", "/bank")
            user.motte(verb, asked["id"])
            assert (bool(response(line).denied), len(site.requests)) == (verb == "deny", reached)


def test_a_person_sees_the_fields_beside_an_upload(user, internet):
    def upload(content):
        return part('scan"; filename="a.pdf', content).replace(
            "\r\n\r\n", "\r\nContent-Type: application/pdf\r\n\r\n", 1)

    internet.web(SITE)
    box = start(user, internet, {"host": SITE, "confirm": ["POST"]})
    iban, scan = part("iban", "XX00"), 'scan, the file "a.pdf"'
    coded = iban.replace("\r\n\r\n", "\r\nContent-Transfer-Encoding: base64\r\n\r\n") + "----cut--"
    for number, (body, whole, fields) in enumerate([
            (upload("text") + iban + "----cut--\r\n", True, [[scan, "text"], ["iban", "XX00"]]),
            (upload("%PDF\0") + iban + "----cut--", False,
             [[scan + " (5 B, NOT SHOWN)", ""], ["iban", "XX00"]]),
            (iban + upload("\0" * 70000) + iban + "----cut--", False,
             [["iban", "XX00"], [scan + " (CUT OFF, with all that follows)", ""]]),
            (coded, True, [["", coded]]),
            (iban + "----cut--\r\n" + iban, True, [["", iban + "----cut--\r\n" + iban]])]):
        with box.open(SITE) as line:
            line.sendall(request(SITE, f"/{number}", "POST", PARTS, body.encode()))
            [asked] = waiting(user)
            assert (asked["body"]["whole"], asked["body"]["fields"]) == (whole, fields)
            user.motte("approve", asked["id"])
            assert response(line).status == 200


def test_a_person_sees_the_placeholder_and_a_session_counts_as_a_secret(user, internet):
    site = internet.web(SITE, routes={"/login": setting(f"sid={SESSION}")})
    box = start(user, internet, {"host": SITE, "untrusted": True, "confirm": ["PUT"]},
                network={"after_untrusted": "deny"})
    with box.open(SITE) as line:
        line.sendall(request(SITE, "/login", "PUT", FORM, f"password={box.placeholder}".encode()))
        [asked] = waiting(user)
        assert (asked["secret"], asked["body"]["fields"]) == ("login",
                                                              [["password", box.placeholder]])
        user.motte("approve", asked["id"])
        assert response(line).status == 200 and b"made" in site.requests[0].body
    assert box.ask(SITE).status == 200
    assert post(box, FORM, "iban=XX00").denied == "after_untrusted"


@pytest.mark.parametrize("sandbox, why", [
    ({"network": {"sites": ["ftp://example.com"]}}, "https://"),
    ({"network": {"sites": ["https://me:made-up@example.com"]}}, "as a secret"),
    ({"network": {"allow": [{"host": SITE, "otherwise": "confirm"}]}}, "add `methods`"),
    ({"network": {"allow": [SITE]}, "credentials": {"secrets": {"a": {
        "from": "env:A", "hosts": [SITE], "path": "/{}/send"}}}}, "{} at its end")])
def test_a_policy_that_cannot_be_meant_is_refused(user, sandbox, why):
    said = user.motte("check", user.policy(**sandbox)[1], status=None)
    assert said.returncode and why in said.stderr and "made-up" not in said.stderr
