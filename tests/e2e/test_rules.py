"""`motte suggest`, and the notes of `motte check` on rules that have aged."""
import datetime
import hashlib
import json
import re
import shlex
from pathlib import Path

import pytest
import yaml

from conftest import MOTTE, SOURCE, need

API = "api.example.com"
OTHER = "other.example.com"  # a run with no rule at all sees no requests


def curl(*requests):
    """A script that prints the status of each "METHOD URL"."""
    need("curl")
    return "".join("curl -sg --path-as-is -o /dev/null -w '%{http_code} ' -X "
                   + shlex.join(request.split()) + "; " for request in requests) + "true"


def statuses(user, flags, *requests):
    return [int(word) for word in user.sh(curl(*requests), *flags).stdout.split()]


def network(user, internet, *allow, **more):
    return user.policy(network={"allow": list(allow), "ca": [str(internet.ca)], **more})


def suggest(user, status=0):
    """The rules, the text and its flags, once both formats have proved to be the same policy."""
    text = user.motte("suggest", "last", status=status).stdout
    as_json = user.motte("suggest", "last", "--json", status=status)
    assert re.fullmatch(r"[ -~\n]*", text + as_json.stdout + as_json.stderr)
    assert yaml.safe_load(text) == json.loads(as_json.stdout)
    path = user.write("../suggested.yaml", text)
    resolved = user.motte("check", "--json", path).stdout
    assert user.motte("check", "--json", "/dev/stdin", input=as_json.stdout).stdout == resolved
    return yaml.safe_load(text)["sandbox"]["network"]["allow"], text, ["-p", path]


def rule(methods, paths, host=API, port=443, **more):
    return {"host": host, "port": port, "methods": methods.split(), "paths": paths, **more}


def denied(reason="unlisted", request=None, host=API, port=443, **more):
    event = {"type": "connect", "host": host, "port": port, "decision": "deny", "reason": reason}
    if request:
        event.update(zip(["method", "path"], request.split(" ", 1)), type="http")
    if port is None:
        event["type"] = "dns"
        del event["port"]
    return {**event, **more}


def allowed(request=None, **more):
    event = denied(request=request, decision="allow", **more)
    del event["reason"]
    return event


def record(user, events, allow=(), deny=()):
    """Makes a run whose intact record has these events and rules. Returns the record's path."""
    user.sh("true", "--inputs", "none", "--result", user.top / "result.json")
    folder = user.state / "runs" / json.loads((user.top / "result.json").read_text())["id"]
    start, *_, end = map(json.loads, (folder / "events.jsonl").read_text().splitlines())
    start["policy"]["sandbox"]["network"].update(allow=list(allow), deny=list(deny))
    head = "0" * 64
    with (folder / "events.jsonl").open("w") as file:
        for seq, event in enumerate([start, *events, end]):
            line = json.dumps({"time": start["time"], **event, "seq": seq, "prev": head})
            head = hashlib.sha256(line.encode()).hexdigest()
            print(line, file=file)
    ended = json.loads((folder / "end.json").read_text())
    (folder / "end.json").write_text(json.dumps({**ended, "head": head, "events": seq + 1}))
    return folder / "events.jsonl"


# motte suggest, round trips

def test_requests_are_allowed_and_their_neighbours_are_not(user, internet):
    server = internet.web(API)
    internet.web(API, port=80, tls=False)
    flags = network(user, internet, OTHER)
    wanted = [f"GET https://{API}/a?key=1", f"POST https://{API}/b", f"PUT https://{API}/b",
              f"GET https://{API}/x/*", f"GET https://{API}/caf%C3%A9/[1]"]
    assert statuses(user, flags, *wanted) == [403] * 5 and not server.requests
    rules, text, more = suggest(user)
    assert rules == [rule("GET", ["/a", "/caf%C3%A9/[1]", "/x/%2A"]), rule("POST PUT", ["/b"])]
    assert "The box chose these names" in text and f'- "{API}:443"' in text
    assert "looked up" not in text
    assert statuses(user, flags + more, *wanted) == [200] * 5
    assert statuses(user, flags + more, f"POST https://{API}/a", f"GET https://{API}/b",
                    f"GET https://{API}/a/b", f"GET https://{API}/x/y",
                    f"GET http://{API}/a") == [403] * 5


def test_a_request_that_its_client_gave_up_needs_no_longer_timeout(user, internet):
    internet.web(API)
    flags = network(user, internet, {"host": API, "confirm": ["POST"]})
    for limit, more, words in [("-m 1", [], "stopped waiting"),
                               ("", user.policy(approvals={"timeout_s": 1}), "timeout_s")]:
        user.sh(f"curl -s {limit} -d a https://{API}/", *flags, *more, status=None)
        assert words in suggest(user)[1]


def test_an_unusual_method_is_matched(user, internet):
    internet.web(API)
    flags = network(user, internet, API, deny=[{"host": API, "methods": ["=PUSH", "FROB"]}])
    assert [status == 403 for status in statuses(user, flags, *(
        f"{method} https://{API}/" for method in ("PUSH", "FROB", "PUT")))] == [True, True, False]


def test_a_suggestion_for_graphql_allows_no_mutation(user, internet):
    internet.web(API)
    flags = network(user, internet, {"host": API, "graphql": ["query"]})

    def ask(kind, *more):
        return user.sh("".join(
            f"curl -so /dev/null -w '%{{http_code}} ' https://{API}{path} "
            f"--json '{json.dumps({'query': kind + '{a}'})}'; "
            for path in ("/graphql/", "/graphql/v2", "/gql")), *flags, *more).stdout

    assert ask("query") == "200 403 403 "
    rules, _, more = suggest(user)
    assert rules == [{"host": API, "port": 443, "graphql": ["query"],
                      "paths": ["/gql", "/graphql/v2"]}]
    assert (ask("query", *more), ask("mutation", *more)) == ("200 " * 3, "403 " * 3)


def test_a_narrow_rule_gains_only_what_it_lacked(user, internet):
    internet.web(API)
    flags = network(user, internet, {"host": API, "methods": ["GET"], "paths": ["/a"]})
    wanted = [f"GET https://{API}/a", f"POST https://{API}/a", f"GET https://{API}/b"]
    assert statuses(user, flags, *wanted) == [200, 403, 403]
    rules, text, more = suggest(user)
    assert rules == [rule("POST", ["/a"]), rule("GET", ["/b"])] and "whole host" not in text
    assert statuses(user, flags + more, *wanted, f"POST https://{API}/b") == [200, 200, 200, 403]


@pytest.mark.parametrize("port", [443, 5432])
def test_a_connection_gets_its_one_port(user, internet, port):
    for each in port, 80, 5433:
        internet.web(API, port=each, tls=False)
    assert statuses(user, [], f"GET http://{API}:{port}/") == [0]
    rules, _, more = suggest(user)
    assert rules == [f"{API}:{port}"]
    assert statuses(user, more, *(f"GET http://{API}:{each}/" for each in (port, 80, 5433))) in (
        [200, 403, 0], [200, 0, 0])


def test_a_bare_address(user, internet):
    internet.web(port=8080, tls=False)
    request = f"GET http://{internet.PUBLIC}:8080/"
    assert statuses(user, [], request) == [0]
    rules, text, more = suggest(user)
    assert rules == [f"{internet.PUBLIC}:8080"] and "WARNING: this is a bare address" in text
    assert statuses(user, more, request) == [200]


def test_many_paths_are_folded(user, internet):
    internet.web(API)
    flags = network(user, internet, OTHER)
    wanted = [f"GET https://{API}/v1/items/{n}" for n in range(17)] + [f"POST https://{API}/v1/x"]
    statuses(user, flags, *wanted)
    rules, text, more = suggest(user)
    assert rules == [rule("GET", ["/v1/items/**"]), rule("POST", ["/v1/x"])]
    assert "common prefix" in text
    assert statuses(user, flags + more, *wanted, f"GET https://{API}/v1/x") == [200] * 18 + [403]


def test_private_keeps_the_narrowing(user, internet):
    internet.web(API, OTHER, address=internet.PRIVATE)
    narrow = {"methods": ["GET"], "paths": ["/a/**"], "expires": "2099-01-01"}
    flags = network(user, internet, {"host": "*.example.com", **narrow})
    assert statuses(user, flags, f"GET https://{API}/a/1") == [403]
    rules, text, more = suggest(user)
    assert rules == [{"host": API, "port": 443, "private": True, **narrow}] and "WARNING" in text
    assert statuses(user, flags + more, f"GET https://{API}/a/1", f"GET https://{API}/b",
                    f"POST https://{API}/a/1", f"GET https://{OTHER}/a/1") == [200, 403, 403, 403]


def test_a_new_port_lies_where_the_others_do(user, internet):
    internet.web(port=8080, tls=False, address=internet.PRIVATE)
    flags = network(user, internet, {"host": API, "address": internet.PRIVATE})
    assert statuses(user, flags, f"GET http://{API}:8080/") == [0]
    rules, text, more = suggest(user)
    assert rules == [{"host": API, "port": 8080, "address": internet.PRIVATE}] and "WARNING" in text
    assert statuses(user, flags + more, f"GET http://{API}:8080/") == [200]


def test_a_flagged_host_gets_no_rule(user, internet):
    script = (f"curl -s https://{OTHER}/before; curl -s http://{OTHER}:8080/;"
              f'curl -s -H "Authorization: Bearer $TOKEN" https://{OTHER}/;'
              f'curl -s -H "X-Api-Key: $TOKEN" https://{API}/; curl -s https://docs.example.com/')
    user.sh(script, "--secret", f"TOKEN@{API}", env={"TOKEN": "made-up-value"})
    rules, text, _ = suggest(user)
    assert rules == [rule("GET", ["/"], host="docs.example.com")]
    assert "FLAGGED" in text and "=HEADER" in text and f'"{OTHER}' not in text


def test_real_denials_that_become_comments(user, internet):
    flags = network(user, internet, {"host": "old.example.com", "expires": "2020-01-01"},
                    deny=["no.example.com"])
    script = curl("GET https://old.example.com/", "GET https://no.example.com/",
                  f"GET https://{API}/made-up-value", f"GET https://{API}/{'x' * 2000}",
                  f"GET https://{API}/a/../b")
    script += f"""; python3 -c 'from socket import *
gethostbyname("seen.example.com")
socket(type=SOCK_DGRAM).sendto(b"x", ("{OTHER}", 123))'"""
    user.sh(script, *flags, "--env", "NAME=made-up-value")
    rules, text, _ = suggest(user)
    assert rules == [] and "made-up-value" not in text
    for words in ["`expires`", "narrow the deny rule", "truncated or redacted", "plain path",
                  "UDP"]:
        assert text.count(words) in (1, 2), words
    assert text.count("port is not known") == 1 and "a lookup of seen.example.com" in text


def test_with_nothing_denied(user):
    user.sh("true")
    before = {path: path.read_bytes() for path in user.home.rglob("*") if path.is_file()}
    done = user.motte("suggest", "last")
    assert done.stdout.endswith("allow: []\n") and "nothing to suggest" in done.stderr
    assert json.loads(user.motte("suggest", "last", "--json").stdout)["sandbox"] == {
        "network": {"allow": []}}
    assert {path: path.read_bytes() for path in user.home.rglob("*") if path.is_file()} == before
    assert "there is no run" in user.motte("suggest", "zz", status=125).stderr


# motte suggest, on made-up records

@pytest.mark.parametrize("event, words", [
    *[(denied(reason, "GET /"), words) for reason, words in [
        ("deny_rule", "narrow the deny rule"), ("expired", "`expires`"), ("udp", "use TCP"),
        ("mismatch", "the same host"), ("ambiguous", "plain path"), ("malformed", "the client"),
        ("unsupported", "tunnel: true"), ("foreign_credential", "send the placeholder"),
        ("misplaced_placeholder", "=HEADER"), ("plain_text", "https://"), ("busy", "fewer"),
        ("max_requests", "`max_requests`"), ("upload", "`limits.upload_mb`"),
        ("no_gateway", "again"), ("novel", "not have enough detail")]],
    *[(denied(host=host), words) for host, words in [
        ("169.254.169.254", "metadata"), ("fd00:ec2::254", "metadata"), ("198.18.0.9", "synthetic"),
        ("224.0.0.1", "No connection"), ("localhost", "loopback"), ("127.0.0.2", "loopback"),
        ("${NAME}.example.com", "a variable"), ("*.example.com", "not have enough detail")]],
    (denied(host="4.3.2.1.in-addr.arpa", port=None), "reverse lookup"),
    (denied("record_type", port=None), "SRV and TXT need"),
    (denied("record_type", host=f"_mongodb._tcp.{API}", port=None, record="SRV"),
     f"allow exactly {API},"),
    (denied("unsupported", "GET /", detail="a signature other than Signature Version 4"), "s3v4"),
    *[(allowed(error=f"its certificate is refused: {cause}"), words) for cause, words in [
        ("certificate has expired", "renewed"), ("hostname mismatch", "another name"),
        ("self-signed certificate", "`network.ca`")]],
    (denied("unanswered", "POST /"), "stopped waiting"),
    (denied("path", "POST /a.git/git-receive-pack"), "branches in `push`"),
    (denied("path", "POST /graphql/", operation="mutation (a)"), "exactly this path"),
    (denied("method", "DELTE /"), "looks like a mistake"),
    (denied("path", "POST /graphql", tool="gh"), "with `graphql` to tools.gh.sandbox.network"),
    (denied("deny_rule", tool="git"), "`agent_only: true`"),
    (denied("upload", tool="git"), "`limits.upload_mb`"),
    (denied(port=None), "port is not known"),
    (denied(port=70000), "not have enough detail"),
    (denied("path"), "not have enough detail"),
    (denied("inside_address", detail="link-local; `private: true` does not allow such an address"),
     "metadata"),
    (denied("inside_address", detail="its rule needs `private: true`"), "add `private: true`"),
    (denied(request="GET /a", truncated=True), "truncated or redacted"),
    (denied(request="GET /a/${NAME}"), "truncated or redacted"),
    (denied(request="TRACE /"), "tunnel: true"),
    (denied(request="GET /keys/1"), "A deny rule forbids it too"),
    ({"type": "http", "decision": "deny", "omitted": 1234}, "1234 more denials"),
], ids=lambda value: ascii(value if isinstance(value, str) else value.get("reason")))
def test_what_no_rule_should_mend(user, event, words):
    record(user, [event], deny=[{"host": API, "paths": ["/keys/**"]}])
    rules, text, _ = suggest(user)
    assert rules == [] and words in text


def test_only_a_request_that_timed_out_needs_a_longer_timeout(user):
    asked = {"type": "request", "host": API, "cause": "confirm", "decision": "deny"}
    for by in ("timeout", "withdrawn"):
        record(user, [{**asked, "by": by}, denied("unanswered", "POST /")])
        assert ("timeout_s" in suggest(user)[1]) == (by == "timeout")


@pytest.mark.parametrize("paths, folded", [
    (["/a", "/a/"], "/a/**"), (["/ab/c"], "/**"), (["/a/1/x"], "/a/**"), (["/"], "/**")])
def test_the_common_folder_ends_at_a_slash(user, paths, folded):
    record(user, [denied("path", f"GET {path}") for path in paths + [f"/a/{n}" for n in range(17)]])
    assert suggest(user)[0] == [rule("GET", [folded])]


def test_odd_bytes_change_neither_the_terminal_nor_the_yaml(user):
    odd = ["\n      - more.example.com", "\x1b[2J", "\r", "\x85", "\u2028", "\u202e", "\uffff",
           "\uef9b", '"], host: x, y: ["', "\\", " #", "\U0001f3f0", "%n%s", "x" * 100_000]
    inside = denied("inside_address", detail="needs `private: true`")
    for text in odd:
        events = [denied(host=text), denied(host=text, port=None), denied(text),
                  denied(request=f"{text.replace(' ', '')} /"), denied(request=f"GET /{text}"),
                  denied("udp", detail=text, rule=text, secret=text), inside,
                  denied(host=OTHER, flagged=True, secret=text), denied("port", port=22)]
        record(user, events, allow=[{"host": API, key: value} for key, value in [
            ("methods", [text]), ("expires", text), ("paths", [f"/{text[:999]}"]),
            ("address", text)]])
        for each in suggest(user)[0]:
            assert each == f"{API}:22" or each["host"] == API and each["port"] == 443


def test_members_of_the_wrong_type(user):
    whole = denied(request="GET /", count=2, detail="d", time="2030-01-01T00:00:00Z")
    record(user, [{**whole, key: value} for key in whole.keys() - {"type"}
                  for value in (None, -1, 2 ** 62, [], {})],
           allow=[None, 1, [], {}, {"host": 1}, {"host": API, "paths": 1, "port": "x"}])
    assert suggest(user)[0] == [rule("GET", ["/"])]


def test_a_damaged_record(user):
    path = record(user, [denied(port=1), denied(port=2)])
    lines = path.read_bytes().split(b"\n")
    path.write_bytes(b"\n".join([b"\xff\x1b[2J", *lines[2:]]))
    assert suggest(user, status=1)[0] == [f"{API}:2"]
    assert "damaged" in user.motte("suggest", "last", status=1).stderr


def test_too_many_flagged_hosts_leave_no_rule(user):
    flagged = [denied(host=f"h{n}.example.com", flagged=True) for n in range(41)]
    record(user, [denied(host="h40.example.com", port=22), *flagged])
    assert suggest(user)[0] == []


def test_the_longest_suggestion_is_still_a_policy(user):
    long = "é" * 380
    hosts = [".".join([f"h{n}", *["x" * 60] * 4]) for n in range(120)]
    record(user, [event for host in hosts for event in [
        denied(host=host, request=f"GET /{long}/1"), denied(host=host, request=f"PUT /{long}/2"),
        denied("udp", f"GET /{long}", host=host, detail=long),
        denied("busy", host=long + host, port=None, detail=long)]
    ] + [denied(host=f"{n}{long}", flagged=True, detail=long) for n in range(40)])
    rules, text, _ = suggest(user)
    assert rules and "would not fit" in text and "did not fit" in text


def test_a_flood_takes_bounded_memory(user):
    def event(n):
        return [denied(host=f"h{n}.example.com", port=None), denied("path", f"GET /a/{n}"),
                denied(host=f"h{n}.example.com", port=1 + n % 65535),
                denied("udp", host=f"u{n}.example.com")][n % 4]

    record(user, map(event, range(250_000)))
    text = user.host("prlimit", f"--data={16 << 20}", "--cpu=20", MOTTE, "suggest", "last").stdout
    rules = yaml.safe_load(text)["sandbox"]["network"]["allow"]
    assert len(rules) == 100 and rules[0] == rule("GET", ["/a/**"]) and "did not fit" in text


def test_the_manual_shows_what_is_printed(user):
    record(user, [denied(request="GET /guide", host="docs.example.com"),
                  denied(host="db.example.com", port=5432),
                  denied("udp", host="time.example.com", port=123)])
    page = (SOURCE / "docs/guides/allowlists.md").read_text()
    shown = re.search(r"```yaml\n(.*?)```", page, re.S)[1]
    assert suggest(user)[1].split("\n")[1:] == shown.split("\n")[1:]


# motte check

def notes(user, allow, *flags, status=0, env=None, **sandbox):
    """The lines under each title. Rule n stands on line n + 4."""
    user.write("p.yaml", "sandbox:\n  network:\n    allow:\n"
               + "".join(f"      - {json.dumps(each)}\n" for each in allow)
               + "".join(f"  {key}: {json.dumps(value)}\n" for key, value in sandbox.items()))
    said = user.motte("check", "p.yaml", *flags, status=status, env=env).stderr
    return {title: [line.strip() for line in lines.splitlines()] for title, lines in
            re.findall(r"^motte: note: \d+ entr\w+ (.*?);.*\n((?:  .*\n)*)", said, re.M)}


def hosts_in(lines):
    return [line.split(": ")[1].split(";")[0] for line in lines]


def owned(host, **more):
    return {"host": host, "owner": "ada", **more}


def day(ahead):
    return str(datetime.datetime.now(datetime.timezone.utc).date() + datetime.timedelta(ahead))


def test_expiry(user):
    found = notes(user, [owned(f"d{n}.example.com", expires=day(n)) for n in (-1, 0, 30, 32)],
                  env={"TZ": "UTC-14"})
    assert found.pop("expired") == [
        f"p.yaml:4:9: d-1.example.com: its last day was {day(-1)}; ask ada"]
    assert hosts_in(found.pop("expiring within 30 days")) == ["d0.example.com", "d30.example.com"]
    assert found == {}


def test_ownerless_entries_do_not_bury_an_expired_one(user):
    allow = [f"h{n}.example.com" for n in range(100)] + [owned(API, expires="2020-01-01")]
    found = notes(user, allow)
    assert list(found) == ["expired", "with no owner"] and len(found["with no owner"]) == 11
    assert "90 more" in found["with no owner"][-1]
    assert len(notes(user, allow, "--all")["with no owner"]) == 100


def test_strict_and_json(user):
    assert notes(user, [owned(API)], "--strict") == {}
    assert notes(user, [{"host": API, "owner": ""}], "--strict", status=1)
    assert notes(user, [API], "--strict", status=1)
    done = user.motte("check", "p.yaml", "--json", "--strict", status=1)
    assert json.loads(done.stdout)["sandbox"]["network"]["allow"] == [API]
    assert "no owner" in done.stderr
    assert not (user.home / ".local").exists()


def test_a_missing_ca_is_noted(user, internet):
    user.write("../here.pem", Path(internet.ca).read_text())
    path = user.write("../p.yaml", "sandbox: {network: {ca: [here.pem, gone.pem]}}")
    said = user.motte("check", path, "--strict", status=1).stderr
    assert f"{user.home}/gone.pem" in said and "here.pem" not in said


def test_an_owner_is_escaped(user):
    found = notes(user, [{"host": API, "owner": "a\x1b[2J", "expires": "2020-01-01"}])
    assert found["expired"][0].endswith(r"ask a\x1b[2J")


def test_names_are_looked_up_only_on_request(user, internet):
    internet.name(API)
    internet.name("six.example.com", internet.PUBLIC6)
    allow = [*map(owned, [API, "six.example.com", "gone.example.com", "*.example.com",
                          internet.PUBLIC, "localhost:8000"]), owned(OTHER, address="10.22.33.1")]
    assert notes(user, allow) == {} and internet.lookups == []
    assert hosts_in(notes(user, allow, "--resolve")["not resolving"]) == ["gone.example.com"]
    assert set(internet.lookups) == {API, "six.example.com", "gone.example.com"}
    assert notes(user, allow[3:], "--resolve") == notes(user, [], "--resolve") == {}


SHARED = "covering hosts where anyone can publish"
KNOWN = ["*.com", "*.github.io", "*.s3.amazonaws.com", "*.amazonaws.com", "*.workers.dev",
         "*.s3.eu-west-1.amazonaws.com", "*.blob.core.windows.net", "*.windows.net", "*.xn--p1ai"]
OWN = ["*.example.com", "*.acme.github.io", "acme.github.io", "github.io", "*.internal",
       "*.notgithub.io", "*.example.co.uk", "*.city.kawasaki.jp", "*.a.b.kawasaki.jp"]
LISTED = ["*.co.uk", "*.b.kawasaki.jp", "*.kawasaki.jp", "*.readthedocs.io"]


def test_wildcards_over_strangers(user):
    if not Path("/usr/share/publicsuffix/public_suffix_list.dat").exists():
        pytest.skip("publicsuffix is not installed")
    assert hosts_in(notes(user, map(owned, KNOWN + OWN + LISTED))[SHARED]) == KNOWN + LISTED
    assert "not installed" not in user.motte("check", "p.yaml").stderr


def test_wildcards_without_the_list(user):
    env = {"XDG_DATA_DIRS": str(user.top)}
    assert hosts_in(notes(user, map(owned, KNOWN + OWN + LISTED), env=env)[SHARED]) == KNOWN
    assert "install the package publicsuffix" in user.motte("check", "p.yaml", env=env).stderr


def test_a_secret_for_strangers(user):
    secrets = {"token": {"from": "env:TOKEN", "hosts": ["*.workers.dev"]}}
    [line] = notes(user, [owned("acme.workers.dev")], credentials={"secrets": secrets})[SHARED]
    assert line.startswith("p.yaml:5:") and "*.workers.dev" in line and "'token'" in line


def test_use_is_judged_by_the_whole_rule(user, internet):
    internet.web(API, port=80, tls=False)
    allow = [owned(API, paths=["/a/**"]), owned(API, methods=["GET"], paths=["/a/1", "/z"]),
             owned(API, paths=["/b"]), owned(API, methods=["POST"]), owned(API, port=8443),
             owned(OTHER)]
    assert notes(user, allow) == {}
    user.sh("true")
    assert notes(user, allow) == {}
    user.sh(curl(f"GET http://{API}/a/1") + f"; getent hosts {OTHER}", "-p", "p.yaml")
    user.sh("true", "-p", "p.yaml")
    allow[2].update(owner="bob", expires="2099-01-01")
    allow[3]["methods"] = ["PUT"]  # no run had this one
    unused = notes(user, allow)["never used"]
    assert [line.split(":")[1] for line in unused] == ["6", "8", "9"]
    assert all("in 2 runs" in line for line in unused)


@pytest.mark.parametrize("event, is_unused", [
    (allowed("GET /b"), True), (denied("upload", "GET /a/1"), True), (allowed(), True),
    (allowed("GET /a/1", published=True), True), (allowed("GET /a/1"), False),
    (allowed("GET /${NAME}/1"), False), (allowed("GET /", truncated=True), False),
    (allowed("GET /a/1", host="${NAME}", rule=API), False),
    ({"type": "http", "decision": "allow", "omitted": 1}, False)])
def test_what_counts_as_a_use(user, event, is_unused):
    allow = [owned(API, paths=["/a/*"])]
    record(user, [event], allow)
    assert ("never used" in notes(user, allow)) == is_unused


def test_a_presets_rules_are_not_called_unused_but_those_of_its_copy_are(user):
    user.write("mine.yaml", user.motte("presets", "claude").stdout)
    user.sh("true", "-p", "claude")
    assert "never used" not in user.motte("check", "claude").stderr
    assert "never used" in user.motte("check", "mine.yaml").stderr


def test_runs_that_are_no_evidence(user):
    record(user, [], [owned(API, expires="2020-01-01")])
    path = record(user, [allowed(host=OTHER)], [API])
    assert "in 1 run with" in notes(user, [owned(API)])["never used"][0]
    path.write_text(path.read_text().replace(OTHER, "x"))
    assert notes(user, [owned(API)]) == {}


@pytest.mark.parametrize("variable", ["MOTTE_STATE_DIR", "XDG_STATE_HOME"])
def test_check_finds_the_state_folder_and_makes_none(user, variable):
    env = {variable: str(user.top / "state")}
    assert notes(user, [owned(API)], env=env) == {} and not (user.top / "state").exists()
    user.sh("true", "-p", "p.yaml", env=env)
    assert "never used" in notes(user, [owned(API)], env=env)


def test_a_narrow_rule_beneath_a_wide_one_is_noted(user):
    def notes(wide):
        allow = [{"host": "api.example.com", "methods": ["GET"]}, wide]
        return user.motte("check", user.policy(network={"allow": allow})[1]).stderr

    assert "made ineffective by a wider rule" in notes("*.example.com")
    assert "made ineffective by a wider rule" not in notes("api.example.com:22")


PUSHES, QUERIES = {"push": ["agent/**"]}, {"graphql": ["query"]}


@pytest.mark.parametrize("narrow, other, is_noted", [
    *[(PUSHES, other, True) for other in [
        {"paths": ["/acme/**"]}, {"methods": ["GET", "POST"]}, {"paths": ["/acme/app.git/*"]},
        {"paths": ["/*/git-receive-pack"]}, {"confirm": ["DELETE"]}]],
    *[(PUSHES, other, False) for other in [
        {"methods": ["GET"]}, {"paths": ["/**/git-upload-pack"]}, {"paths": ["/api/**"]},
        {"paths": ["/**/git-receive-pack"], "confirm": ["POST"]}]],
    ({**PUSHES, "paths": ["/acme/app.git"], "writes": False}, {"paths": ["/acme/**"]}, True),
    ({**PUSHES, "paths": ["/acme/**"]}, {"paths": ["/other/**"]}, False),
    (QUERIES, {"methods": ["POST"]}, True), (QUERIES, {"paths": ["/api/**"]}, True),
    ({**QUERIES, "paths": ["/v1/query"]}, {"paths": ["/v1/**"]}, True),
    (QUERIES, {"paths": ["/repos/**"]}, False), (QUERIES, {"methods": ["GET"]}, False)])
def test_a_rule_that_undoes_push_or_graphql_is_noted(user, narrow, other, is_noted):
    assert ("made ineffective by a wider rule" in notes(
        user, [owned(API, **narrow), owned(API, **other)])) == is_noted


@pytest.mark.parametrize("allow, deny, words", [
    ({}, "*.example.com", "forbids it"), ({}, f"{API}:22", None),
    ({"paths": ["/a/b/**"]}, {"host": API, "paths": ["/a/**"]}, "forbids it"),
    ({"paths": ["/a/**"]}, {"host": API, "paths": ["/a/*"]}, None),
    (PUSHES, {"host": API, "push": ["**"]}, "forbids it"),
    (PUSHES, {"host": API, "push": ["main"]}, None), ({}, {"host": API, "methods": ["PUT"]}, None),
    ({}, "0.0.0.0/0", "every allowed name"), ({}, "10.0.0.0/8", None),
    ({}, {"host": "10.0.0.0/8", "methods": ["POST"]}, "only where the box connects by address"),
    ({}, {"host": API, "paths": ["/users/{id}"]}, "taken as written")])
def test_a_deny_rule_that_does_more_or_less_than_it_seems_is_noted(user, allow, deny, words):
    path = user.policy(network={"allow": [owned(API, **allow)], "deny": [deny]})[1]
    said = user.motte("check", "--strict", path, status=int(bool(words))).stderr
    assert (words or "is valid") in said


def test_a_ca_file_with_no_certificate_is_noted(user, internet):
    for path, status in [(internet.ca, 0), (user.write("key.pem", "not a certificate\n"), 1)]:
        said = user.motte("check", "--strict", user.policy(network={"ca": [str(path)]})[1],
                          status=status).stderr
        assert ("has no certificate" in said) == bool(status)
