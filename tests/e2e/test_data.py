"""The data broker, on real SQLite and PostgreSQL. A box asks many things at once, to save time."""
import contextlib
import csv
import io
import json
import os
import signal
import sqlite3
import subprocess
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest

import microvm
from conftest import MOTTE, SOURCE, need, wait_for
from services import as_server, postgresql
from test_explain import leaks
from test_gvisor import descendants, read_about

HOST, PASSWORD = "db.example.com", "made-up-password"
CURL = 'curl -sS "$MOTTE_DATA_URL/shop/sales?select=count()&format=csv"'

SCHEMA = """
    CREATE TABLE orders (id integer, day date, region text, cents integer, paid boolean, card text);
    INSERT INTO orders VALUES (1, '2026-01-01', 'north', 100, true, 'made-up-card'),
        (2, '2026-01-02', 'north', 250, false, ''), (3, '2026-01-03', 'South', 90, true, ''),
        (4, '2026-01-04', 'it''s, "odd"', 1000, true, ''), (5, '2026-01-05', NULL, 5, NULL, '');
    CREATE VIEW sales AS SELECT id, day, region, cents * 2 AS total, paid FROM orders;
    CREATE VIEW "odd view" AS SELECT id AS "a.b, ""c"" é", region AS "select" FROM orders;
    CREATE VIEW endless AS
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n;
    """
VIEWS = ["sales", "odd view", "endless", "kinds", "wide", "broken", "absent"]

ASK = """import json, os, sys, urllib.error, urllib.parse, urllib.request
for path in json.load(sys.stdin):
    try:
        reply = urllib.request.urlopen(
            os.environ["MOTTE_DATA_URL"] + urllib.parse.quote(path, safe="/?&=%"))
    except urllib.error.HTTPError as error:
        reply = error
    print(json.dumps([reply.status, dict(reply.headers), reply.read().decode()]))"""


def ask(user, paths, *flags, **options):
    """The replies to a GET of each path, from one box."""
    done = user.python(ASK, *flags, input=json.dumps(list(paths)), **options)
    return [SimpleNamespace(status=status, headers=headers, text=text, stderr=done.stderr,
                            body="json" in headers["Content-Type"]
                            and json.loads(text, parse_float=Decimal))
            for status, headers, text in map(json.loads, done.stdout.splitlines())]


def make_sqlite(path, script=""):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(script + SCHEMA)
    return path


def grant(user, source, views=("sales",), sandbox=None, **more):
    return user.policy(data={"shop": {"from": source, "views": views, **more}}, **sandbox or {})


@pytest.fixture
def shop(user):
    """The flags of a run that has the view `sales`."""
    need("curl")
    return grant(user, f"sqlite:{make_sqlite(user.top / 'shop.db')}")


def check_queries(user, env):
    """What must hold alike for both kinds of database."""
    expected = {
        "select=id&where=total.gt.190&order=id": [[1], [2], [4]],
        "select=id&where=day.gte.2026-01-02&where=day.lt.2026-01-04&order=id.desc": [[3], [2]],
        "select=id&where=paid.eq.false": [[2]],
        "select=id&where=region.is.null": [[5]],
        "select=id&where=region.not.in.(north,South)": [[4]],
        'select=id&where=region.in.("it\'s, ""odd""",x)': [[4]],
        "select=id&where=total.in.(10,180)&order=id": [[3], [5]],
        "select=id&where=region.like.s*": [],
        "select=id&where=region.ilike.s*": [[3]],
        "select=id&where=region.like.n_rth": [],
        "select=id&where=region.eq.x' OR '1'='1": [],
        "select=id&where=region.neq.'; DROP TABLE orders; --&order=id&limit=1&offset=1": [[2]],
        "select=region,r:sum(total),count()&where=r.gt.180&order=r": [
            ["north", 700, 2], ['it\'s, "odd"', 2000, 1]],
        "select=min(day),max(total),count_distinct(region),count(paid),avg(id)": [
            ["2026-01-01", 2000, 3, 4, 3]],
        "group=paid&order=paid.desc": [[True, 3], [False, 1], [None, 1]],
    }
    flags = grant(user, "env:SHOP_URL", VIEWS, max_rows=4, max_result_mb=1)
    replies = ask(user, [f"/shop/sales?{query}" for query in expected], *flags, env=env)
    for (query, rows), reply in zip(expected.items(), replies, strict=True):
        assert reply.status == 200 and not reply.body["truncated"], (query, reply.text)
        assert [list(row.values()) for row in reply.body["rows"]] == rows, query

    top, views, columns, odd, cut, cut_csv, rest, wide, *refused = ask(user, [
        "/", "/shop", "/shop/sales/columns",
        '/shop/odd view?select=a.b, "c" é&where=select.eq.South',
        "/shop/sales?order=id", "/shop/sales?order=id&limit=99&format=csv",
        "/shop/sales?order=id&offset=4", "/shop/wide", "/shop/orders", "/shop/sales?select=card",
        "/shop/sales?select=totl", "/shap", "/shop/absent", "/shop/broken"], *flags, env=env)
    assert top.body["sources"][0]["views"] == VIEWS and "where" in top.body["usage"]
    assert views.body["views"][0] == columns.body and "error" in views.body["views"][-1]
    assert columns.body["columns"][1]["type"].lower() == "date" and "card" not in views.text
    assert odd.body["rows"] == [{'a.b, "c" é': 3}]
    assert (len(cut.body["rows"]), cut.body["truncated_by"], cut.body["next_offset"]) == (
        4, "max_rows", 4)
    assert cut_csv.headers["Motte-Truncated"] == "max_rows"
    assert list(csv.reader(io.StringIO(cut_csv.text)))[4:] == [
        ["4", "2026-01-04", 'it\'s, "odd"', "2000", "true"],
        ["# truncated by max_rows; go on with offset=4"]]
    assert ([row["id"] for row in rest.body["rows"]], rest.body["next_offset"]) == ([5], None)
    assert (len(wide.body["rows"]), wide.body["truncated_by"]) == (2, "max_result_mb")
    assert [(reply.status, reply.body["error"]["code"]) for reply in refused] == [
        (404, "unknown_view"), (400, "unknown_column"), (400, "unknown_column"),
        (404, "unknown_source"), (502, "unavailable"), (500, "failed")]
    assert refused[2].body["error"]["nearest"] == "total"
    assert "no such view" in top.stderr

    events = user.events("query")
    assert [event["decision"][0] for event in events] == list("aaaaaaaaddddaa")
    assert {"database": "shop", "view": "sales", "parameters": ["order=id"], "rows": 4,
            "bytes": len(cut.text), "truncated": "max_rows"}.items() <= events[4].items()
    # A view's own error may quote what it leaves out.
    assert "made-up-card" in events[-1]["detail"] and "made-up-card" not in refused[-1].text
    log = user.motte("log", "last").stdout
    assert "/shop/sales order=id" in log and "TRUNCATED by max_rows" in log
    assert "DENIED /shop/orders" in user.motte("log", "last", "--denied").stdout

    late, soon = ask(user, ["/shop/endless?select=count()", "/shop/endless?limit=1"],
                     *grant(user, "env:SHOP_URL", VIEWS, timeout_s=1.5), env=env)
    assert (late.status, late.body["error"]["code"], soon.status) == (504, "timeout", 200)
    return ask(user, ["/shop/kinds", "/shop/kinds?format=csv", "/shop/kinds?numbers=text"], *flags,
               env=env)


def test_sqlite(user):
    path = make_sqlite(user.top / "shöp.db", """
        CREATE VIEW kinds AS SELECT 9223372036854775807 AS big, 0.1 + 0.2 AS real, 2.0 AS whole,
            1e999 AS endless, NULL AS "nothing", '' AS empty, x'00ff' AS blob,
            CAST(x'e9' AS text) AS latin, 'a' || char(0, 10) || '😀' AS text;
        CREATE VIEW wide AS SELECT hex(zeroblob(200000)) AS text FROM orders;
        CREATE VIEW broken AS SELECT json_extract('{}', card) AS x FROM orders;""")
    before = path.read_bytes()
    kinds, as_csv, as_text = check_queries(user, {"SHOP_URL": f"sqlite://{path}"})
    assert kinds.body["rows"] == [dict(
        big=2**63 - 1, real=Decimal("0.30000000000000004"), whole=2, endless="Infinity",
        nothing=None, empty="", blob={"base64": "AP8="}, latin={"base64": "6Q=="}, text="a\0\n😀")]
    assert as_csv.text.split("\n", 1)[1] == (
        '9223372036854775807,0.30000000000000004,2.0,Infinity,,"",\\x00ff,\\xe9,"a\0\n😀"\n')
    assert as_text.body["rows"][0]["big"] == str(2**63 - 1) and path.read_bytes() == before


def test_sqlite_compares_a_year_as_text_and_a_number_with_no_word(user, shop):
    later, earlier, word = ask(user, [f"/shop/sales?select=count()&where={where}" for where in
                                      ("day.gte.2027", "day.lt.2027", "id.lt.abc")], *shop)
    assert ("0" in later.text, "5" in earlier.text, "5" in later.text) == (True, True, False)
    assert word.status == 400 and "not a number" in word.text


def test_a_query_cannot_take_the_hosts_memory(user):
    path = make_sqlite(user.top / "shop.db", """
        CREATE VIEW small AS SELECT length(hex(zeroblob(4000))) AS n;
        CREATE VIEW large AS SELECT length(hex(zeroblob(400000000))) AS n;""")
    small, large = ask(user, ["/shop/small", "/shop/large"],
                       *grant(user, f"sqlite:{path}", ["small", "large"]))
    assert small.body["rows"] == [{"n": 8000}] and large.body["error"]["code"] == "too_large"


def test_postgresql(user, internet):
    log = postgresql(internet, HOST, PASSWORD, sockets=internet.folder)
    (internet.folder / "schema.sql").write_text(SCHEMA + """
        CREATE VIEW kinds AS SELECT 9223372036854775807 AS big, 'NaN'::float8 AS nan,
            12345678901234567890.1234567890 AS exact, NULL::text AS "nothing",
            '\\x00ff'::bytea AS blob,
            '2026-01-02 03:04:05+02'::timestamptz AS at, '{"a": [1]}'::jsonb AS json, 'é' AS text;
        CREATE VIEW wide AS SELECT repeat('x', 400000) AS text FROM orders;
        CREATE VIEW broken AS SELECT card::integer AS x FROM orders;
        CREATE SCHEMA other; CREATE SEQUENCE counter;
        CREATE VIEW other.writes AS SELECT nextval('counter');
        CREATE VIEW other.link AS SELECT ssl, inet_client_addr() IS NULL AS local
            FROM pg_stat_ssl WHERE pid = pg_backend_pid();
        ALTER ROLE ada SET DateStyle = 'German'""")
    psql = f"psql -h {internet.folder} -U ada -v ON_ERROR_STOP=1 -At postgres"
    login = {"PGPASSWORD": PASSWORD, "PGCLIENTENCODING": "UTF8"}
    as_server(internet, f"{psql} -f schema.sql", login)
    url = (f"postgresql://ada:{PASSWORD}@{HOST}/postgres"
           f"?sslmode=verify-full&sslrootcert={internet.ca}")

    kinds, as_csv, _ = check_queries(user, {"SHOP_URL": url})
    assert kinds.body["rows"] == [dict(
        big=2**63 - 1, nan="NaN", exact=Decimal("12345678901234567890.1234567890"), nothing=None,
        blob={"base64": "AP8="}, at="2026-01-02 01:04:05+00", json={"a": [1]}, text="é")]
    assert "12345678901234567890.1234567890,,\\x00ff," in as_csv.text

    user.write("url", f"\ufeff{url}\r\n")
    user.write("pgpass", f"*:*:*:ada:{PASSWORD}\n", 0o600)
    sources = {
        "tls": f"file:{user.work}/url",
        "socket": ["echo", f"postgres://ada@/postgres?host={internet.folder}&password={PASSWORD}"],
        "passfile": ["echo", f"postgres://ada@{HOST}/postgres?passfile={user.work}/pgpass"],
        "wrong": ["echo", url.replace(PASSWORD, PASSWORD + "-not")],
        "stranger": ["echo", url.replace(HOST, internet.PUBLIC)],
        "unreadable": ["echo", url.replace(PASSWORD, PASSWORD + "%zz")],
    }
    views = ["sales", "other.link", "other.writes"]
    flags = user.policy(data={name: {"from": source, "views": views}
                              for name, source in sources.items()})
    replies = ask(user, [*(f"/{name}/other.link" for name in sources), "/tls/other.writes",
                         "/tls/sales?where=id.eq.one", "/tls/sales?select=sum(region)"], *flags)
    assert [reply.status for reply in replies] == [200, 200, 200, 502, 502, 502, 500, 400, 400]
    assert [reply.body["rows"] for reply in replies[:2]] == [
        [dict(ssl=True, local=False)], [dict(ssl=False, local=True)]]
    assert "type integer" in replies[7].text and "sum(text)" in replies[8].text
    details = [event.get("detail") for event in user.events("query")]
    assert "does not match host name" in details[4] and "read-only transaction" in details[6]
    assert as_server(internet, f"{psql} -c 'TABLE other.writes'", login) == "1"
    assert "password authentication failed" in replies[0].stderr and "ada" not in replies[3].text

    seen = user.sh(f"env; cat url pgpass /proc/*/environ; psql -h {HOST} -l; true", *flags)
    assert "No such file" in seen.stderr and "Connection refused" in seen.stderr
    assert PASSWORD in user.sh("cat url").stdout
    user.host("grep", "-r", PASSWORD, "--include=*.json*", user.state, status=1)
    assert PASSWORD not in "".join([seen.stdout, replies[0].stderr, log.read_text(),
                                    *(reply.text for reply in replies)])


@pytest.mark.parametrize("boundary", ["container", "process", "gvisor", "microvm"])
def test_clients_reach_it_behind_each_boundary(user, shop, boundary):
    flags = microvm.make_ready(user) if boundary == "microvm" else ["--boundary", boundary]
    need("runsc" if boundary == "gvisor" else "node")
    others = """; export U="$MOTTE_DATA_URL/shop/sales?select=count()&format=csv"
        python3 -c 'import sys, urllib.request as r
print(r.urlopen(sys.argv[1]).read().decode())' "$U"
        node -e 'fetch(process.env.U).then(reply => reply.text()).then(console.log)'"""
    assert user.sh(CURL + others, *shop, *flags).stdout.split() == ["count", "5"] * 3
    assert len(user.events("query")) == 3 and not user.events("connect")


def test_a_box_without_the_grant_has_no_broker(user, shop):
    url = user.sh("echo $MOTTE_DATA_URL", *shop).stdout.strip()
    for boundary in "container", "process":
        done = user.sh(f"echo $MOTTE_DATA_URL; curl -sf {url}", "--boundary", boundary, status=None)
        assert done.returncode and done.stdout == "\n" and not user.events("query")
    done = user.motte("run", *shop, "--boundary", "wasm", "--", "x.wasm", status=125)
    assert "cannot connect to the data broker" in done.stderr


def test_it_works_beside_the_gateway(user, shop, internet):
    internet.web("a.example.com", routes={"/": lambda request: request.reply("web\n")}, port=80,
                 tls=False)
    flags = user.policy(network={"egress": "ask", "allow": ["*.example.com"]})
    assert user.sh(f"curl -s a.example.com; {CURL}", *shop, *flags).stdout == "web\ncount\n5\n"
    assert "data broker; " in user.sh("true", *shop, "--allow", "*.example.com:19432",
                                      status=125).stderr


def test_a_tool_has_its_own_data(user):
    path = make_sqlite(user.work / "shop.db")
    program = user.write(user.top / "report", f"#!/bin/sh\n{CURL}; ls\n", 0o755)
    flags = user.policy(tools={"report": {"program": str(program), "sandbox": {
        "data": {"shop": {"from": f"sqlite:{path}", "views": ["sales"]}}}}})
    assert user.sh("report; ls; echo $MOTTE_DATA_URL", *flags).stdout == "count\n5\n\n"
    assert [(event["tool"], event["rows"]) for event in user.events("query")] == [("report", 1)]


def test_a_database_in_reach_is_hidden_or_refused(user):
    path = make_sqlite(user.work / "shop.db", "PRAGMA journal_mode = WAL;")
    flags = grant(user, f"sqlite:{path}")
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute("DELETE FROM orders WHERE id = 1")
        assert user.sh("ls").stdout.split() == ["shop.db", "shop.db-shm", "shop.db-wal"]
        for more in [], ["--inputs", "read_only"], ["--inputs=live"], ["--boundary", "process"]:
            assert user.sh(f"ls; {CURL}", *flags, *more).stdout == "count\n4\n"
    for more in ["--inputs", "direct"], ["--inputs", "none", "--read", user.work]:
        assert "bypassing the list of views" in user.sh("true", *flags, *more, status=125).stderr

    (user.work / "private").mkdir()
    flags = grant(user, f"sqlite:{make_sqlite(user.work / 'private/shop.db')}")
    done = user.sh(f"ls private; {CURL}", *flags, "--write", "private", "--hide", "private")
    assert done.stdout == "count\n5\n"


def test_a_running_box_cannot_be_granted_the_database(user):
    for name in "private", "public":
        (user.home / name).mkdir()
    path = make_sqlite(user.home / "private/shop.db")
    box = user.start("echo; read -r _", *grant(user, f"sqlite:{path}"))
    user.motte("grant", "last", "--read", user.home / "public")
    assert "hide" in user.motte("grant", "last", "--read", user.home / "private", status=125).stderr
    assert "hidden" not in box.communicate("\n")[1]


def test_a_database_is_read_while_writers_come_and_go(user):
    path = make_sqlite(user.top / "shop.db", "PRAGMA journal_mode = WAL;")
    box = user.start(f"echo; while read -r _; do {CURL} | tail -n 1; done",
                     *grant(user, f"sqlite:{path}"))

    def count():
        print(file=box.stdin, flush=True)
        return box.stdout.readline().strip()

    assert not Path(f"{path}-wal").exists() and count() == "5"
    for left in 4, 3:
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as writer:
            writer.execute("BEGIN IMMEDIATE")
            writer.execute("DELETE FROM orders WHERE id > ?", [left])
            assert count() == str(left + 1)
            writer.execute("COMMIT")
            assert count() == str(left)
        assert count() == str(left)
    make_sqlite(user.top / "new.db")
    for name in user.top.glob("shop.db-*"):
        name.unlink()
    (user.top / "new.db").rename(path)
    assert count() == "5"


def test_a_credential_is_neither_passed_on_nor_quoted(user):
    flags = grant(user, "env:URL")
    url = f"postgresql://ada:{PASSWORD}@{HOST}/shop"
    make_sqlite(user.top / "shop.db")
    for value, more, words in [
            (url, ["--env", "URL"], "do not pass that"),
            (url, ["--env", f"PGPASSWORD={PASSWORD}"], "do not set that"),
            (url.replace("-up-", "-up-password@"), [], "ambiguous"),
            (url.replace("postgresql", "mysql"), [], "must give postgresql://"),
            ("sqlite:nowhere.db", [], "nowhere.db: No such file"),
            (url, grant(user, f"file:{user.top}/shop.db"), "write sqlite:PATH"),
            (url, grant(user, url), "say where to read the URL")]:
        done = user.sh("true", *flags, *more, env={"URL": value}, status=125)
        assert words in done.stderr and PASSWORD not in done.stderr
    assert user.sh("echo $URL", *flags, env={"URL": url}).stdout == "\n"


RAW = r"""import os, socket, urllib.parse
url = urllib.parse.urlsplit(os.environ["MOTTE_DATA_URL"])
for request in [b"POST /shop/sales HTTP/1.1\r\nContent-Length: 3\r\n\r\nsql", b"\x16\x03\x01\n",
                b"GET /" + b"x" * 70000, b"GET /shop/%1b[2J%0d%0aX:%ff HTTP/1.1\r\n\r\n",
                b"GET /shop/sales/../orders HTTP/1.1\r\n\r\n", b"GET /shop/sales HTTP/1.0\r\n\r\n"]:
    with socket.create_connection((url.hostname, url.port)) as line:
        line.sendall(request)
        head = line.makefile("rb").read().split(b"\r\n\r\n")[0]
        assert head.isascii() and b"\nX:" not in head and b"\x1b" not in head
        print(head.split()[1].decode())"""


def test_bad_requests_are_refused_and_recorded(user, shop):
    assert user.python(RAW, *shop).stdout.split() == ["405", "400", "400", "404", "400", "200"]
    assert [event.get("reason") for event in user.events("query")] == [
        "method", "malformed", "malformed", "unknown_view", "malformed", None]
    assert "\x1b" not in user.motte("log", "last").stdout


def brokers(box):
    return [pid for pid in descendants(box.pid) if read_about(pid, "comm") == "motte-data\n"]


def test_queries_are_bounded_confined_and_end_with_the_box(user):
    flags = grant(user, f"sqlite:{make_sqlite(user.top / 'shop.db')}", VIEWS)
    box = user.start("""echo; read -r _; for _ in 1 2 3 4 5 6; do
        curl -s "$MOTTE_DATA_URL/shop/endless?select=count()" & done; read -r _""", *flags)
    assert not brokers(box)
    print(file=box.stdin, flush=True)
    wait_for(lambda: len(brokers(box)) >= 9)
    first, *others = brokers(box)
    for pid in others:
        assert {"Seccomp:\t2", "NoNewPrivs:\t1"} <= set(read_about(pid, "status").split("\n"))
    box.communicate("\n")
    assert [event["error"] for event in user.events("query")] == [
        "the box ended before the query did"] * 4
    wait_for(lambda: not any(read_about(pid, "cmdline") for pid in [first, *others]))


PATIENT = r"""import os, socket, sys, time, urllib.parse
url = urllib.parse.urlsplit(os.environ["MOTTE_DATA_URL"])
print(flush=True)
while not os.path.exists(sys.argv[1] + "/go"):
    time.sleep(0.01)
line = socket.create_connection((url.hostname, url.port), 0.5)
line.sendall(b"GET /shop/sales HTTP/1.0\r\n\r\n")
try:
    line.recv(1)
except TimeoutError:
    open(sys.argv[1] + "/waited", "w").close()
    line.settimeout(None)
print(line.recv(12).decode())"""


def test_no_row_goes_out_while_the_supervisor_cannot_record(user, shop):
    script = user.write(user.top / "out/patient.py", PATIENT)
    box = user.start(f"{CURL} | tail -n 1; python3 {script} {script.parent}", *shop,
                     "--write", script.parent)
    box.stdout.readline()
    os.kill(box.pid, signal.SIGSTOP)
    user.write(user.top / "out/go")
    wait_for((user.top / "out/waited").exists)
    os.kill(box.pid, signal.SIGCONT)
    assert box.communicate()[0] == "HTTP/1.1 200\n" and len(user.events("query")) == 2


def test_the_run_goes_on_if_the_broker_dies(user, shop):
    box = user.start(f"{CURL} | tail -n 1; read -r _; {CURL}; echo $?", *shop)
    os.kill(brokers(box)[0], signal.SIGKILL)
    wait_for(lambda: len(user.events("query")) == 2)
    out, err = box.communicate("\n")
    assert out == "7\n" and "the data broker has stopped" in err


def test_a_long_lived_box_keeps_its_broker(user, shop):
    user.motte("start", "--name", "b", *shop)
    try:
        assert user.motte("exec", "b", "--", "sh", "-c", CURL).stdout == "count\n5\n"
        assert "hidden" not in user.motte("reset", "b").stderr
        assert user.motte("exec", "b", "--", "sh", "-c", CURL).stdout == "count\n5\n"
    finally:
        user.motte("stop", "b")


def test_explain_tells_what_can_be_read_and_what_leaks(user, shop):
    assert leaks(user, *shop) == {"data-rows": ["shop/sales"]}
    found = leaks(user, *grant(user, "env:URL"), "--allow", HOST)
    assert (found["data-role"], found["data-egress"]) == (["shop"], [HOST])
    assert "Reads sales of the database 'shop'" in " ".join(
        user.motte("explain", *shop).stdout.split())


def test_the_example(user):
    done = subprocess.run([SOURCE / "examples/live-data/demo", MOTTE], **user.options())
    assert done.returncode == 0 and "moon,104.00" in done.stdout, (done.stdout, done.stderr)
