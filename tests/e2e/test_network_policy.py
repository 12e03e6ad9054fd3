"""The keys of `network` and `credentials` and their flags, as `check` and `run` read them."""
import json
import re

import pytest

from conftest import SOURCE
from test_policy import box, fits_schema, label, limits, refusal, resolve

VALUE = "made-up-0123456789"

WHOLE = """\
sandbox:
  network:
    allow:
      - Docs.Example.COM.
      - "*.cdn.example.com"
      - db.example.com:5432
      - 127.0.0.1:11434
      - "[2001:DB8:0::7]:22"
      - host: api.example.com:8443
        address: 10.0.0.1
        private: true
        methods: [get, Post]
        paths: ["/Repos/**"]
        owner: Platform Team
        expires: 2099/6/3
    deny: [t.cdn.example.com, {host: api.example.com, methods: [DELETE], owner: ada}]
    ca: [corp.pem]
    publish: [3000, 3000, 8080]
  credentials:
    secrets:
      one: {from: "env:ONE", hosts: [API.example.com], max_requests: 5}
      two: {from: "file:two.txt", env: TWO, hosts: [docs.example.com], header: X-Api-Key,
            refresh_s: 60, optional: true}
  limits: {upload_mb: 50}
"""


def net(text):
    return box("network: {%s}" % text)


def allow(text):
    return net(f"allow: [{text}]")


def rule(text):
    return allow("{host: a.example, %s}" % text)


def secrets(text, allowed="a.example"):
    return box("network: {allow: [%s]}, credentials: {secrets: {%s}}" % (allowed, text))


def secret(text):
    return secrets("s: {hosts: [a.example], %s}" % text)


GOOD = [
    WHOLE, net("allow: null, deny: [], ca: [], publish: []"), secrets(""),
    allow("xn--bcher-kva.example, a_b.example, intranet, '*.com', 192.0.2.1, '2001:db8::1'"),
    allow("{host: localhost, port: 1}, {host: 'a.example:65535', port: 65535}"),
    rule("methods: [M-SEARCH], paths: [/, /a%20b, /caf\u00e9, '/**/x*', /a%2A]"),
    rule("methods: [query, PROPFIND, MERGE, purge, FROB, TEST, X_1, '=PUSH'], confirm: [FROB]"),
    rule("push: [refs/heads/origin/a, upstream/latest, '**/fix-*', 'v1.*']"),
    box("tools: {t: {}}, network: {deny: [b.example, {host: a.example, push: [a], paths: [/a]}]}"),
    rule("address: '::1', private: false, expires: '2020-02-29'"),
    net("deny: [localhost, 224.0.0.1, {host: a.example, port: 22, paths: [/a]}]"),
    secret("from: [helper], env: T"), secret("from: 'env: T'"),
    net("publish: [3000, '8080:3000', '0:3000', '0:80', '81:81']"),
    box("credentials: {mode: broker}"), limits("upload_mb: 1"),
]

# Each is wrong in a way that JSON Schema can state too.
BAD = [
    (net("allow: a.example"), "takes a list, not text"),
    (net("alow: []"), "did you mean 'allow'?"),
    (allow("443"), "in quotes"),
    (allow("[a.example]"), "not a list"),
    (allow("'*'"), "no rule can cover every host"),
    *[(allow(f"'{text}'"), "cannot include a scheme, user or path")
      for text in ["https://a.example", "a.example/x", "me@a.example"]],
    *[(allow(f"'{text}'"), "is not a host") for text in ["", "a.*.example", "*a.example", "a b"]],
    (allow("{port: 443}"), "has no host"),
    (rule("method: [GET]"), "did you mean 'methods'?"),
    *[(rule(f"port: {port}"), "give a number from") for port in (0, 65536)],
    (rule("port: https"), "takes a number"),
    (rule("address: b.example"), "write an IP address"),
    (rule("private: 'yes'"), "true or false"),
    (rule("methods: GET"), "takes a list"),
    *[(rule(f"{key}: []"), "leave it out to mean all") for key in ["methods", "paths"]],
    (rule("methods: ['GET, POST']"), "is not a method"),
    (rule("methods: ['*']"), "is not a method"),
    (rule("push: []"), "remove the whole rule"), (rule("confirm: []"), "to mean none"),
    (rule("push: true"), "list branches"), (rule("confirm: true"), "list methods"),
    (rule("port: [80, 443]"), "a rule for each port"), (rule("port: 80-90"), "a rule for each"),
    (rule("branches: [a]"), "in `push`"), (rule("path: /a"), "did you mean 'paths'?"),
    (allow("a.example: 443"), "HOST:PORT"), (net("tunnel: [a.example]"), "belongs in a rule"),
    (net("egress: true"), "deny, ask or public"), (allow("'10.0.0.*'"), "like 10.1.0.0/16"),
    (secret("aws: [s3], region: eu-west-1"), "AWS_REGION"),
    (secret("aws: [s3], from: work"), "profile:NAME"),
    (rule("paths: [a]"), "start it with /"),
    (rule("paths: ['/a?b=1']"), "do not match query strings"),
    *[(rule(f"expires: '{text}'"), "YYYY-MM-DD")
      for text in ["06/07/2027", "6.7.2027", "27-06-30", "June 30", "2027-06", "never",
                   "2027-06-30T00:00:00Z"]],
    *[(net("deny: [{host: a.example, %s}]" % text), "unknown key")
      for text in ["expires: '2099-01-01'", "private: true", "address: 10.0.0.1"]],
    (net("ca: [~ada/x]"), "only ~ and ~/ are expanded"),
    *[(net(f"publish: [{port}]"), "is not a port") for port in (0, 65536, "'80:0'", "'80:'")],
    (net("publish: ['127.0.0.1:3000:80']"), "leave out the address"),
    (box("credentials: {mode: inject}"), "use none or broker"),
    (box("credentials: {secrets: [a]}"), "takes keys with values"),
    (secrets("s: text"), "takes keys with values"),
    (secrets("a/b: {}"), "the name of a secret"),
    (secret("from: T"), "from takes env:NAME"),
    (secret("from: []"), "from takes"),
    (secret("from: [[a]]"), "not a list"),
    (secret("from: 'env:T', env: 1T"), "not the name of a variable"),
    (secret("from: 'env:T', header: 'X: y'"), "just the name of a header"),
    (secret("from: 'env:T', max_requests: 0"), "give a number from"),
    (secret("from: 'env:T', refresh_s: often"), "takes a number"),
    (secret("from: 'env:T', optional: 1"), "true or false"),
    (limits("upload_mb: 0"), "give a number from"),
    (limits("upload_mb: 0.5"), "number"),
    (limits("upload_mb: lots"), "takes a number"),
]

# Only motte can tell.
SENSELESS = [
    *[(rule(f"confirm: [{word}]"), advice) for word, advice in [
        ("mutation", "`confirm: [POST]`"), ("push", "a git push is a POST"), ("PSOT", "mean POST?"),
        ("WRITE", "[POST, PUT, PATCH, DELETE]"), ("main", '"=MAIN"'), ("merge", "WebDAV")]],
    (net("deny: [{host: a.example, methods: [DELTE]}]"), "did you mean DELETE?"),
    (rule("push: [a], confirm: [PUT]"), "nothing would wait"),
    (rule("graphql: [query, mutation], confirm: [query]"), "counts as a GET"),
    (rule("graphql: [mutation], methods: [PUT]"), "would match nothing"),
    *[(rule(f"push: ['{text}']"), advice) for text, advice in [
        ("origin/main", "remote's name"), ("!x", "negated"), ("{a,b}", "list each branch"),
        ("a|b", "list each branch"), ("release**", "alone between slashes"), ("HEAD", "server")]],
    (box("tools: {t: {sandbox: {network: {deny: [{host: a.example, agent_only: true}]}}}}"),
     "top-level"),
    *[(allow(f"'a.example:{port}'"), "is not a port") for port in ["", 0, 65536, "https", "1-9"]],
    *[(allow(f"'{text}'"), "nor an address like") for text in ["127.1", "0x7f000001", "1.2.3.256"]],
    (allow("b\u00fccher.example"), "xn--"),
    (allow("a..example"), "is not a host"),
    (allow("'[a.example]:22'"), "not an IPv6 address"),
    (allow("'*.192.0.2.1'"), "cannot have subdomains"),
    (allow("localhost"), "name one port"),
    (allow("0.0.0.0:80"), "no connection can be made"),
    (allow("198.18.0.5"), "motte reserves"),
    (allow("{host: 'a.example:1', port: 2}"), "two ports"),
    *[(net(f"allow: ['localhost:3000'], publish: [{port}]"), "loop back to the box")
      for port in (3000, "'3000:80'", "'0:3000'")],
    (net("publish: [3000, '3000:80']"), "already leads to port 3000"),
    (net("publish: ['65536:80']"), "is not a port"),
    (net("publish: %s" % list(range(1, 66))), "at most 64"),
    *[(rule(f"paths: ['{text}']"), "cannot match any request") for text in ["/a/../b", "/100%"]],
    *[(rule(f"expires: {text}"), "YYYY-MM-DD") for text in ["2027-02-29", "2027-30-06"]],
    (secret("env: T"), "no source"),
    (secret("from: 'file:t'"), "add `env: NAME`"),
    (secret("from: 'env:T', header: host"), "choose another header"),
    (secrets("s: {from: 'env:T'}"), "no host"),
    (secrets("s: {from: 'env:T', hosts: [b.example]}"), "b.example is not allowed"),
    (secrets("s: {from: 'env:T', hosts: ['a.example:22']}"), "a.example:22 is not allowed"),
    (secrets("s: &s {from: 'env:T', hosts: [a.example]}, t: *s"), "choose another `env`"),
    (secrets(", ".join(f"s{n}: {{}}" for n in range(65))), "64 secrets"),
    (box("credentials: {mode: none, secrets: {s: {}}}"), "mode is none"),
]


def granted(user, *flags):
    """The policy that a run had."""
    user.sh("true", "--inputs", "none", *flags, env={"ONE": VALUE, "TWO": VALUE[::-1]})
    return user.events("run.start")[0]["policy"]["sandbox"]


def test_the_resolved_policy(user):
    policy = resolve(user, user.write("../team/p.yaml", WHOLE))
    assert policy["network"] == {
        "egress": "deny", "after_untrusted": "confirm",
        "allow": ["docs.example.com", "*.cdn.example.com", "db.example.com:5432", "localhost:11434",
                  "[2001:db8::7]:22",
                  {"host": "api.example.com", "port": 8443, "address": "10.0.0.1", "private": True,
                   "methods": ["GET", "POST"], "paths": ["/Repos/**"], "owner": "Platform Team",
                   "expires": "2099-06-03"}],
        "deny": ["t.cdn.example.com",
                 {"host": "api.example.com", "methods": ["DELETE"], "owner": "ada"}],
        "ca": [f"{user.home}/team/corp.pem"], "publish": [3000, 8080]}
    assert policy["credentials"] == {"mode": "broker", "secrets": {
        "one": {"from": "env:ONE", "env": "ONE", "hosts": ["api.example.com:8443"],
                "header": "Authorization", "max_requests": 5},
        "two": {"from": f"file:{user.home}/team/two.txt", "env": "TWO", "header": "X-Api-Key",
                "hosts": ["docs.example.com"], "refresh_s": 60, "optional": True}}}
    assert policy["limits"] == {"upload_mb": 50}


@pytest.mark.parametrize("text", GOOD, ids=label)
def test_motte_and_the_schema_accept(user, text):
    resolved = resolve(user, user.write("p.yaml", text))
    again = json.dumps({"sandbox": resolved})
    assert fits_schema(text) and fits_schema(again)
    assert resolve(user, user.write("again.json", again)) == resolved


@pytest.mark.parametrize("text, error", BAD + SENSELESS, ids=label)
def test_motte_refuses_and_so_does_the_schema_where_it_can(user, text, error):
    user.write("p.yaml", text)
    message = refusal(user, "p.yaml")
    assert error in message and re.match(r"motte: p\.yaml:\d+:\d+: .", message)
    assert (text, error) in SENSELESS or not fits_schema(text)


@pytest.mark.parametrize("text", ["2027-06-03", "'2027-06-03'", "2027-6-3", "2027/06/03",
                                  "2027.6.3", "3 Jun 2027", "03-JUN-2027", "'June 3, 2027'"])
def test_a_day_that_reads_one_way(user, text):
    policy = resolve(user, user.write("p.yaml", rule(f"expires: {text}")))
    assert policy["network"]["allow"][0]["expires"] == "2027-06-03"


@pytest.mark.parametrize("text, day", [("30.06.2027", "2027-06-30"), ("6/30/2027", "2027-06-30"),
                                       ("7/7/2027", "2027-07-07")])
def test_day_and_month_where_they_cannot_be_confused(user, text, day):
    policy = resolve(user, user.write("p.yaml", rule(f"expires: {text}")))
    assert policy["network"]["allow"][0]["expires"] == day


@pytest.mark.parametrize("allowed, host, settled", [
    ("a.example, 'a.example:22'", "a.example", ["a.example"]),
    ("'a.example:8443', 'a.example:9443'", "a.example", ["a.example:8443", "a.example:9443"]),
    ("'a.example:1', 'a.example:2', {host: 'a.example:1', owner: ada}", "a.example",
     ["a.example:1", "a.example:2"]),
    ("'*.example'", "A.example:443", ["a.example:443"]),
    ("b.a.example", "*.a.example", ["*.a.example"]),
    ("b.a.example, 'b.a.example:22'", "*.a.example", ["*.a.example"]),
])
def test_the_ports_of_a_secret(user, allowed, host, settled):
    path = user.write("p.yaml", secrets("s: {from: 'env:T', hosts: ['%s']}" % host, allowed))
    assert resolve(user, path)["credentials"]["secrets"]["s"]["hosts"] == settled


def test_files_and_flags_add_up(user):
    user.write("base.yaml", box(
        "network: {allow: [a.example], deny: [x.example]}, limits: {upload_mb: 1}, credentials: "
        "{secrets: {ONE: {from: 'file:gone', hosts: [a.example], max_requests: 5}}}"))
    user.write("mine.yaml", "extends: [base.yaml]\n" + box(
        "network: {allow: [A.example, {host: a.example, methods: [GET]}]}, limits: {upload_mb: 2}"))
    user.write("last.yaml", box("network: {allow: [b.example], deny: [y.example]}, credentials: "
                                "{secrets: {ONE: {hosts: [b.example], header: X-Key}}}"))
    policy = granted(user, "--allow", "c.example:22", "--secret", "ONE@d.example",
                     "-p", "mine.yaml", "-p", "last.yaml")
    assert policy["network"]["allow"] == ["a.example", {"host": "a.example", "methods": ["GET"]},
                                          "b.example", "c.example:22", "d.example"]
    assert policy["network"]["deny"] == ["x.example", "y.example"]
    assert policy["limits"] == {"upload_mb": 2}
    assert policy["credentials"]["secrets"] == {"ONE": {
        "from": "env:ONE", "env": "ONE", "hosts": ["a.example", "b.example", "d.example"],
        "header": "X-Key", "max_requests": 5}}


def test_published_ports_add_up(user, internet):  # which has the ports to itself
    flags = user.policy(network={"publish": [3000]})
    policy = granted(user, *flags, "--publish", 3001, "--publish", 3000)
    assert policy["network"]["publish"] == [3000, 3001]


@pytest.mark.parametrize("listed, hosts, added", [
    ([], "A.example,b.example:8443", ["a.example", "b.example:8443"]),
    (["*.example"], "a.example", []),
    (["a.example:8443"], "a.example", []),
    (["a.example"], "a.example:8443", ["a.example:8443"]),
    ([{"host": "a.example", "methods": ["GET"]}], "a.example,b.example", ["b.example"]),
    ([{"host": "a.example", "expires": "2020-01-01"}], "a.example", []),
    ([{"host": "a.example", "methods": ["GET"]}], "a.example:443", []),
])
def test_secret_adds_a_rule_only_where_there_is_none(user, listed, hosts, added):
    policy = granted(user, "--secret", f"ONE@{hosts}", *user.policy(network={"allow": listed}))
    assert policy["network"]["allow"] == listed + added


def test_secret_sees_a_later_allow_and_takes_a_header(user):
    policy = granted(user, "--secret", "ONE@a.example=X-Api-Key", "--secret", "TWO@b.example",
                     "--allow", "a.example:8443")
    assert policy["network"]["allow"] == ["a.example:8443", "b.example"]
    assert [each["header"] for each in policy["credentials"]["secrets"].values()] == [
        "X-Api-Key", "Authorization"]


@pytest.mark.parametrize("flag, text, error", [
    ("--allow", "https://a.example", "cannot include a scheme"), ("--allow", "*", "every host"),
    ("--allow", "a.example,b.example", "several hosts"), ("--allow", "localhost", "name one port"),
    ("--allow", "a.example:0", "is not a port"), ("--publish", "0", "is not a port"),
    ("--publish", "3000:0", "number"), ("--publish", "http", "number"),
    ("--secret", "ONE", "like GH_TOKEN@"), ("--secret", "ONE@", "no host"),
    ("--secret", "@a.example", "not the name of a variable"),
    ("--secret", "ONE@a.example=", "just the name of a header"),
    ("--secret", "ONE@a.example=Host", "choose another header"),
])
def test_a_bad_flag_is_named_and_nothing_runs(user, flag, text, error):
    done = user.sh("echo ran", flag, text, env={"ONE": VALUE}, status=125)
    assert done.stdout == "" and done.stderr.startswith(f"motte: {flag}") and error in done.stderr


@pytest.mark.parametrize("text", [
    secret(f"from: {VALUE}"), secret(f"from: 'env:{VALUE}'"), secret(f"from: 'env:T={VALUE}'"),
    secret(f"from: 'env:T', env: {VALUE}"), secret(f"from: 'env:T', value: {VALUE}"),
    secret(f"from: 'env:T', header: 'Authorization: Bearer {VALUE}'"), secrets(f"s: {VALUE}"),
    allow(f"'https://me:{VALUE}@a.example'"),
], ids=label)
def test_a_value_in_the_wrong_place_is_not_repeated(user, text):
    assert VALUE not in refusal(user, user.write("p.yaml", text))


@pytest.mark.parametrize("text", [VALUE, f"{VALUE}@a.example", f"ONE={VALUE}@a.example",
                                  f"ONE@a.example=Authorization: Bearer {VALUE}"])
def test_a_value_in_a_flag_is_not_repeated(user, text):
    assert VALUE not in user.sh("true", "--secret", text, status=125).stderr


def test_check_reads_no_source_and_shows_no_value(user):
    user.write("value", VALUE)
    user.write("p.yaml", secrets(
        "a: {from: 'env:ONE', hosts: [a.example]}, "
        "b: {from: 'file:value', env: B, hosts: [a.example]}, "
        "c: {from: [touch, %s/ran, %s], env: C, hosts: [a.example]}" % (user.work, VALUE)))
    done = user.motte("check", "--json", "p.yaml", env={"ONE": VALUE})
    assert VALUE not in done.stdout + done.stderr and not (user.work / "ran").exists()


@pytest.mark.parametrize("page", ["network", "tokens", "allowlists"])
def test_the_examples_of_the_manual_are_valid(user, page):
    text = (SOURCE / f"docs/guides/{page}.md").read_text()
    examples = re.findall(r"```yaml\n(.*?)```", text, re.S)
    assert examples
    for example in examples:
        resolved = resolve(user, user.write("p.yaml", example))
        assert resolved["network"]["allow"] and fits_schema(json.dumps({"sandbox": resolved}))


def test_an_aws_service_may_be_in_any_letter_case(user):
    path = user.write("p.yaml", secret("aws: [S3, Bedrock, IoTSecuredTunneling]"))
    assert resolve(user, path)["credentials"]["secrets"]["s"]["aws"] == [
        "s3", "bedrock", "iotsecuredtunneling", "IoTSecuredTunneling"]
