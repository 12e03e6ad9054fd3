"""The record says what each write sent, how it ended and who agreed; and it can be signed."""
import hashlib
import json
import os
import shutil

import pytest

from conftest import need, wait_for
from remote import Remote, read_until, request, response
from reports import read_report
from services import account
from test_approvals import API, CONFIRMED, MODEL, flags, send, waiting
from test_record import Record
from test_report import Client, document

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
TOKEN = "ghp_" + "a1B2c3D4e5" * 4


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def bodies(user):
    return [{key: value for key, value in event.items()
             if key not in ("seq", "time", "type", "source", "prev", "exchange")}
            for event in user.events("body")]


def summary(user):
    return {topic["title"]: topic
            for topic in json.loads(user.motte("log", "last", "--summary", "--json").stdout)}


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_an_upload_is_recorded_by_name_and_hash(user, internet, version):
    internet.web(API)
    content = b"name,salary\n" + os.urandom(300_000)
    (user.work / "payroll.csv").write_bytes(content)
    user.write("note.txt", "the text of a small file")
    user.sh(f"""curl -sf {version} -F a=@payroll.csv -F month=May -F b=@note.txt https://{API}/up
                curl -sf {version} -T payroll.csv https://{API}/put""", *flags(user, internet, API))
    form, whole = bodies(user)
    assert form["fields"] == [["month", "May"]] and "hash" not in form
    assert form["files"] == [
        dict(field="a", name="payroll.csv", bytes=len(content), hash=sha256(content)),
        dict(field="b", name="note.txt", bytes=24, hash=sha256(b"the text of a small file"))]
    assert whole == dict(bytes=len(content), hash=sha256(content))
    assert "3 files were uploaded: payroll.csv, note.txt, put." in (
        summary(user)["Written"]["headline"])


CASES = [
    (FORM, b"user=kim&password=pw1&retype=pw1&amount=12.50&otp=123456",
     [["user", "kim"], ["password", "[redacted]"], ["retype", "[redacted]"], ["amount", "12.50"],
      ["otp", "[redacted]"]]),
    ({}, json.dumps({"api": {"key": "short"}, "text": f"see {TOKEN} now", "iban": "DE89" + "3" * 18,
                     "env": "from-the-shell"}).encode(),
     [["api.key", "[redacted]"], ["text", '"see [redacted] now"'], ["iban", f'"DE89{"3" * 18}"'],
      ["env", '"${GIVEN}"']]),
    ({}, b"<login><password>pw1</password></login>", [["", "[redacted]"]]),
    (FORM, b"text=" + b"word+" * 199 + TOKEN.encode(),
     [["text", "word " * 199 + "[1.0 KiB in all]"]]),
]


@pytest.mark.parametrize("rule", [API, CONFIRMED], ids=["allowed", "asked"])
def test_fields_are_kept_without_their_secrets(user, internet, rule):
    site = internet.web(API)
    box = Remote(user, *flags(user, internet, rule, approvals={"command": ["true"]}),
                 "--env", "GIVEN=from-the-shell")
    for headers, body, _ in CASES:
        assert box.ask(API, "/", "POST", headers, body).status == 200
    box.ask(API, f"/item?force=true&access_token={TOKEN}", "DELETE")
    box.ask(API, "/switch", "PUT", body=b"on")
    box.end()
    assert [sent.body for sent in site.requests[:len(CASES)]] == [body for _, body, _ in CASES]
    assert bodies(user) == [
        *(dict(bytes=len(body), fields=fields) for _, body, fields in CASES),
        dict(bytes=0, fields=[["?force", "true"], ["?access_token", "[redacted]"]]),
        dict(bytes=2, fields=[["", "on"]], hash=sha256(b"on"))]
    stored = json.dumps(user.events())
    assert not any(secret in stored for secret in ("pw1", TOKEN[:12], "from-the-shell", "123456\""))


def test_a_brokered_password_is_recorded_as_its_placeholder(user, internet):
    site = internet.web(API)
    secret = {"from": "env:PASSWORD", "env": "PASSWORD", "hosts": [API], "field": "pw"}
    box = Remote(user, *flags(user, internet, API),
                 *user.policy(credentials={"secrets": {"login": secret}}),
                 env={"PASSWORD": "made-up-password"})
    box.ask(API, "/login", "POST", FORM, f"pw={box.env['PASSWORD']}".encode())
    box.end()
    assert site.requests[0].body == b"pw=made-up-password"
    assert bodies(user)[0]["fields"] == [["pw", box.env["PASSWORD"]]]


def test_what_is_no_write_or_no_content_is_left_out(user, internet):
    internet.web(API, MODEL)
    box = Remote(user, *flags(user, internet, API, {"host": MODEL, "writes": False}),
                 *user.policy(record={"content": False}))
    box.ask(MODEL, "/", "POST", FORM, b"prompt=private")
    box.ask(API, "/", "POST", FORM, b"text=private")
    box.end()
    assert bodies(user) == [dict(bytes=12, fields=[["text", "[redacted]"]])]
    assert summary(user)["Written"]["headline"] == f"1 write was sent: POST {API}/."


def test_no_write_is_hidden_by_a_flood_or_by_its_own_fields(user, internet):
    internet.web(API)
    box = Remote(user, *flags(user, internet, API))
    with box.open(API) as line:
        for i in range(40):
            line.sendall(request(API, "/same", "POST", FORM, b"n=%d" % i))
            response(line)
    parts = [f'name="f{i}"\r\n\r\n{"x " * 400}' for i in range(50)] + [
        'name="last"; filename="payroll.csv"\r\n\r\ncontent']
    body = "".join(f"--b\r\nContent-Disposition: form-data; {part}\r\n" for part in parts) + "--b--"
    box.ask(API, "/", "POST", {"Content-Type": 'multipart/form-data; boundary="b"'}, body.encode())
    with box.open(API) as line:
        line.sendall(request(API, "/", "PUT", {"Content-Length": 100}) + b"half")
    box.end()
    *same, form, cut = bodies(user)
    assert [one["fields"] for one in same] == [[["n", str(i)]] for i in range(40)]
    assert len(form["fields"]) + form["left_out"] == 50
    assert form["files"][0]["name"] == "payroll.csv"
    assert (cut["incomplete"], cut["hash"]) == (True, sha256(b"half"))


def test_what_a_person_types_does_not_come_back_as_a_field(user, internet):
    internet.web(API)
    client = Client(user, *flags(user, internet, API))

    def post(*actions):
        for action in actions:
            client.act({"action": action, "by": "person"})
        user.exec(f"curl -sf -d code=4711 https://{API}")
        return bodies(user)[-1]["fields"][0][1]

    assert [post(), post("take_over"), post("type"), post("hand_back")] == [
        "4711", "[redacted]", "[redacted]", "4711"]
    assert [post("take_over", "type", "hand_back"), post()] == ["[redacted]", "4711"]


def test_an_approver_is_not_shown_the_password_that_a_person_typed(user, internet):
    site = internet.web(API)
    client = Client(user, *flags(user, internet, CONFIRMED))
    for action, shown in ("hand_back", "made-up"), ("take_over", "[not shown"):
        client.act({"action": action, "by": "person"})
        user.exec(f"curl -s -d 'name=kim&password=made-up' https://{API} >/dev/null 2>&1 &")
        [asked] = waiting(user)
        name, password = asked["body"]["fields"]
        assert name == ["name", "kim"] and password[1].startswith(shown)
        user.motte("approve", asked["id"])
    wait_for(lambda: [sent.body for sent in site.requests] == [b"name=kim&password=made-up"] * 2)


def test_the_summary_says_what_nobody_saw_and_counts_each_attempt_once(user, internet):
    internet.web(API, MODEL)
    box = Remote(user, *flags(user, internet, CONFIRMED, {"host": MODEL, "methods": ["GET"]},
                              "absent.example.com"))
    for path, answer in ("/pay", ["approve", "--for", "run"]), ("/drop?force=1", ["deny"]):
        line = send(box, API, path, "POST")
        user.motte(*answer, waiting(user)[0]["id"])
        response(line)
        box.ask(API, path, "POST")
    user.motte("grant", "last", "--allow", f"{MODEL}:443")
    box.ask(MODEL, "/all", "DELETE")
    user.motte("revoke", "last", "--allow", f"{MODEL}:443")
    assert [box.ask("absent.example.com").status for _ in range(3)] == [502] * 3
    box.end()
    topics = summary(user)
    assert [entry["notes"][1].split(":")[0].split(";")[0]
            for entry in topics["Written"]["entries"]] == [
        "approved for the run", "nobody was shown this one, since an earlier approval covers it",
        "nobody was shown this one, since an earlier grant of its host covers it"]
    assert [(entry["count"], entry["details"]) for entry in topics["Denied"]["entries"]] == [
        (2, ["?force = 1"])]
    assert [entry["notes"][0].split()[0] for entry in topics["Approved"]["entries"]] == [
        "approved", "granted", "revoked"]
    assert "3 allowed attempts failed" in topics["Activity"]["headline"]


def test_a_websocket_is_called_one(user, internet):
    def upgrade(exchange):
        exchange.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n"
                             b"Connection: Upgrade\r\n\r\n")
        exchange.rfile.read(6)
        exchange.close_connection = True

    internet.web(API, routes={"/ws": upgrade})
    box = Remote(user, *flags(user, internet, sites=[f"https://{API}"]))
    line = send(box, API, "/ws", "GET", {"Upgrade": "websocket", "Connection": "Upgrade"})
    [asked] = waiting(user)
    assert f"open a WebSocket to {API}:443/ws" in user.motte("requests").stdout
    user.motte("approve", asked["id"])
    read_until(line, b"\r\n\r\n")
    line.sendall(b"\x81\x80abcd")
    line.recv(1)
    box.end()
    [entry] = summary(user)["Written"]["entries"]
    assert entry["text"] == f"a WebSocket to {API}:443/ws"
    assert "6 B of messages" in entry["notes"][0]


def a_days_work(user, internet):
    internet.web(API, "tunnel.example.com", routes={"/fail": lambda one: one.reply("", status=500)})
    user.write("payroll.csv", "name,salary\n")
    box = user.start(f"""echo; uname | grep -c Linux; sh -c 'id; id'; echo new > notes.txt
        curl -s https://{API}/list https://tunnel.example.com https://stranger.example.net
        curl -s -F file=@payroll.csv https://{API}/upload
        curl -s -d 'to=<b>ACME&amount=900' https://{API}/pay
        curl -s -X PUT -d x=1 https://{API}/fail""",
                     *flags(user, internet, CONFIRMED,
                            {"host": "tunnel.example.com", "tunnel": True}))
    user.motte("approve", waiting(user)[0]["id"], "--reason", "month end")
    user.motte("deny", waiting(user)[0]["id"], "--reason", "wrong payee")
    box.communicate()


def test_the_summary_says_what_the_run_did(user, internet):
    a_days_work(user, internet)
    topics = summary(user)
    assert topics["Denied"]["headline"] == (
        f"2 attempts were denied: GET stranger.example.net/, POST {API}/pay.")
    assert topics["Written"]["headline"] == (
        f"2 writes were sent: POST {API}/upload, PUT /fail. 1 file was uploaded: "
        f"payroll.csv. 1 write failed or got no reply: PUT {API}/fail. "
        "1 connection was not inspected: tunnel.example.com:443.")
    assert topics["Approved"]["headline"].startswith(
        f"1 request was approved: POST {API}/upload (by ")
    assert topics["Changed"]["headline"] == "1 path in the workspace was changed: notes.txt."
    _, upload, failed = topics["Written"]["entries"]
    assert upload["notes"][0] == "the server answered with status 200"
    assert upload["notes"][1].endswith("a motte command; the reason given: month end")
    assert failed["notes"] == ["the server REFUSED it with status 500",
                               "a rule allows it, so nobody was asked"]
    assert topics["Denied"]["entries"][1]["details"] == ["to = <b>ACME", "amount = 900"]
    assert "the reason given: wrong payee" in user.motte("log", "last", "--summary").stdout
    assert "name,salary" not in json.dumps(user.events())


@pytest.mark.ordinary
def test_the_report_leads_with_the_summary_and_folds_programs(user, internet):
    a_days_work(user, internet)
    seen = read_report(user, """
        const texts = (selector) => page.locator(selector).allInnerTexts();
        await page.getByRole("button", {name: "Programs", exact: true}).click();
        const seen = {lead: await texts(".lead dd"), times: await texts("#written .time"),
                      folded: await texts("#timeline .row"), bold: await page.locator("b").count()};
        await page.locator("#timeline .row").click();
        seen.opened = await texts("#timeline .row");
        return seen;""")
    assert seen["lead"][2:] == [topic["headline"] + " They wait for review." * (title == "Changed")
                                for title, topic in summary(user).items()]
    assert seen["times"][1] == user.events("body")[0]["time"][11:19] or os.environ.get("TZ")
    assert len(seen["folded"]) == 1 and "started 9 programs" in seen["folded"][0]
    assert len(seen["opened"]) == 8 and not seen["bold"]


def test_a_signature_shows_a_whole_rewrite(user):
    user.env.update({name: str(value)
                     for name, value in account(user.top, "signer", os.getuid()).items()})
    for name in "own", "other":
        user.host(need("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", user.top / name)
    own, other = (("--signed-by", user.top / f"{name}.pub") for name in ("own", "other"))
    policy = user.policy(record={"sign": str(user.top / "own")})
    user.sh("echo one", *policy)
    signature = user.state / "runs" / user.runs()[0]["id"] / "signature"
    assert "signed by the ED25519 key SHA256:" in user.motte("verify", "last", *own).stdout
    assert document(user)["record"]["signer"].startswith("ED25519 key")
    assert "use --signed-by" in user.motte("verify", "last").stdout
    assert "another key" in user.motte("verify", "last", *other, status=1).stdout
    assert "private key" in user.motte("verify", "last", "--signed-by", user.top / "own",
                                       status=125).stderr
    both = user.write(user.top / "keys", "\ufeff# the team\r\n" + "\r\n".join(
        (user.top / f"{name}.pub").read_text().strip() for name in ("other", "own")))
    user.motte("verify", "last", "--signed-by", both)

    kept = shutil.copy(signature, user.top / "kept")
    Record(user).forge([event for event in user.events() if event["type"] != "exec"])
    assert "not for this record" in user.motte("verify", "last", status=1).stdout
    signature.unlink()
    for given in (), own:
        assert "no signature" in user.motte("verify", "last", *given, status=1).stdout

    user.sh("echo two")
    shutil.copy(kept, user.state / "runs" / user.runs()[0]["id"] / "signature")
    user.motte("verify", "last", *own, status=1)
    (user.top / "own").write_text("no key")
    assert "is not signed" in user.sh("true", *policy, status=125).stderr
    (user.top / "own").unlink()
    assert user.sh("echo ran", *policy, status=125).stdout == ""
