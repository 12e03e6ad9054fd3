"""Rules with `graphql`, and `_method`, against graphql-js and Rack as the servers that decide."""
import base64
import gzip
import hashlib
import json
from urllib.parse import quote, urlencode

import pytest

from conftest import SOAK, need, wait_for
from test_approvals import waiting
from test_rules import API, network
from test_tools import TOKEN

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
PARTS = "multipart/form-data; boundary=b"

SENDER = """
import base64, http.client, json, os, ssl, sys
context = ssl.create_default_context()
for method, target, headers, body, chunked in json.load(open(sys.argv[1])):
    body = base64.b64decode(body)
    if "TOKEN" in os.environ:
        headers["Authorization"] = "Bearer " + os.environ["TOKEN"]
    line = http.client.HTTPSConnection("%s", context=context)
    line.request(method, target, iter([body[:9], body[9:]]) if chunked else body or None, headers)
    reply = line.getresponse()
    print(json.dumps([reply.getheader("Motte-Denied"), reply.read().decode()]), flush=True)
""" % API


def post(body, kind=JSON, target="/graphql", method="POST", chunked=False, **headers):
    body = json.dumps(body) if isinstance(body, (dict, list)) else body
    body = body.encode() if isinstance(body, str) else body
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return [method, target, {**({"Content-Type": kind} if kind else {}), **headers},
            base64.b64encode(body).decode(), chunked]


def get(target, **headers):
    return post("", None, target, "GET", **headers)


def ask(text, **more):
    return post({"query": text, **more})


def script_for(user, requests):
    user.write("send.py", SENDER)
    user.write("requests.json", json.dumps(list(requests)))
    return "python3 send.py requests.json"


def answers(user, flags, *requests, **options):
    """The reason of each denial, or None, with the body of the reply."""
    done = user.sh(script_for(user, requests), *flags, **options)
    return [tuple(json.loads(line)) for line in done.stdout.splitlines()]


def reasons(user, flags, *requests, **options):
    return [reason for reason, _ in answers(user, flags, *requests, **options)]


def check(user, server, flags, cases):
    """Each case is a request and its reason. Only those with none may reach the server whole."""
    given = answers(user, flags, *(request for request, _ in cases))
    assert [(number, text) for number, (reason, text) in enumerate(given)
            if reason != cases[number][1]] == []
    assert len(server.requests) == [reason for _, reason in cases].count(None)
    server.requests.clear()
    return [text for _, text in given]


@pytest.fixture
def server(internet):
    return internet.web(API)


# GraphQL

BOTH = "query A { a } mutation B { b }"
STORED = {"persistedQuery": {"version": 1, "sha256Hash": hashlib.sha256(b"{a}").hexdigest()}}
QUERIES = [
    ask("{a}"), ask("query{a}", variables=None, operationName=None), ask(BOTH, operationName="A"),
    ask("\ufeff# mutation\r\nquery mutation($a: I = {b: [1.5e+3]}) @x(y: 1) { mutation: a }"),
    ask('{ a(b: "} mutation { \\" \\\\", c: """\n} mutation {""") ...F } fragment F on Q { b }'),
    ask("{a}", variables={"text": "mutation { b } \0 \"\"\"", "n": 10 ** 30}),
    ask("{a}", extensions=STORED), post([{"query": "{a}"}, {"query": BOTH, "operationName": "A"}]),
    post("query A { a }", "application/graphql"), post({"query": "{a}"}, chunked=True),
    post({"query": "{a}"}, JSON + "; charset=UTF-8", "/api/graphql?key=1"),
    get("/graphql?" + urlencode({"query": BOTH, "operationName": "A", "variables": "{}"})),
    ask("{a}", variables={"large": "x" * 900_000}),
]
WRITES = [
    ask("mutation{b}"), ask(BOTH, operationName="B"), ask("subscription{c}"),
    ask("fragment query on M { b } #query\nmutation query { ...query }"),
    post([{"query": "{a}"}, {"query": "mutation{b}"}]), post("mutation{b}", "application/graphql"),
    get("/graphql?query=%6dutation%7Bb%7D"), post('{"qu\\u0065ry": "\\u006dutation{b}"}'),
]
UNREADABLE = [
    post('{"query": "{a}", "query": "mutation{b}"}'), ask("{a}", Query="mutation{b}"),
    ask(BOTH, operationName="A", operationname="B"), ask(BOTH), ask(BOTH, operationName="C"),
    ask(BOTH, operationName=["B"]), ask("query A{a} mutation A{b}", operationName="A"),
    ask("{a} mutation B{b}"), ask("query A mutation B{b}"), ask("{a}}"), ask("{a(b:[)]}"), ask(""),
    ask("type T {a: Int}"), ask("{a}\0mutation{b}"), ask("{a" * 300 + "}" * 300),
    *(ask("query A{a} #" + end + "mutation{b}")
      for end in ("\r", "\u2028", "\x85", "\f", "\\u000a")),
    ask('{a(b: """ \\""" ) } mutation B { b(c: """)}'), ask('{a(b: """ " """)}'),
    ask('{a(b: "\\u0022")}'), ask('{a(b: "\\x")}'), ask('{a(b: "\n")}'),
    post({"extensions": STORED}), ask("{b}", extensions=STORED), ask("{a}", documentId="1"),
    ask("{a}", extensions={"id": 1}), post([]), post([{"query": "{a}"}, 1]),
    post([{"query": "{a}"}] * 257), post('{"query": "{a}"} {"query": "mutation{b}"}'),
    post({"query": "{a}"}, target="/graphql?query=mutation%7Bb%7D"),
    post({"query": "{a}"}, method="PUT"), post({"query": "{a}"}, None),
    post({"query": "mutation{b}"}, target="/graphql?query=%7Ba%7D", method="GET"),
    post({"query": "mutation{b}"}, "application/graphql"), post("query=%7Ba%7D", FORM),
    post(gzip.compress(b'{"query": "{a}"}'), Content_Encoding="gzip"),
    post({"query": "{a}"}, JSON + "; charset=utf-7"), post("--b--", PARTS),
    get("/graphql?query=%7Ba%7D&query=mutation%7Bb%7D"), get("/graphql"),
    get("/graphql?query=%7Ba%7D%23;query=mutation%7Bb%7D"),
    get("/graphql?query=%7Ba%7D", Connection="Upgrade", Upgrade="websocket"),
    ask("{a}", variables={"large": "x" * 1_100_000}),
    post({"query": "{a}", "variables": {"large": "x" * 1_100_000}}, chunked=True),
]


def test_only_the_listed_kinds_of_operation_pass(user, internet, server):
    texts = check(user, server, network(user, internet, {"host": API, "graphql": ["query"]}), [
        *((each, "operation") for each in WRITES), *((each, None) for each in QUERIES),
        *((each, "unreadable") for each in UNREADABLE),
        (post({"query": "{a}"}, target="/repos/a/b/forks"), "path")])
    assert "/graphql [mutation B (b)]: no rule allows this kind" in texts[1]
    assert "Allowed: GraphQL query on /**/graphql" in texts[1]
    assert "its GraphQL body is larger than 1 MiB" in texts[-2]
    assert user.events("http")[1]["operation"] == "mutation B (b)"
    assert "[mutation B (b)]" in user.motte("log", "last").stdout
    assert "the rule's `graphql`" in user.motte("suggest", "last", status=None).stdout
    rules = [{"host": API, "graphql": [kind]} for kind in ("Query", "mutation", "subscription")]
    check(user, server, network(user, internet, *rules), [(each, None) for each in WRITES])


def test_a_deny_rule_also_denies_what_cannot_be_read(user, internet, server):
    flags = network(user, internet, API, deny=[{"host": API, "graphql": ["mutation"]}])
    check(user, server, flags, [
        (QUERIES[0], None), (WRITES[2], None), (post("x", target="/other"), None),
        (WRITES[4], "deny_rule"), (post({"query": "mutation{b}"}, target="/GraphQL/"), "deny_rule"),
        (UNREADABLE[0], "unreadable")])


def test_a_second_upgrade_header_opens_no_websocket(user, internet, server):
    done = user.sh(f"""for second in other websocket; do
        curl -so /dev/null -w '%{{http_code}} ' --http1.1 -H 'Connection: Upgrade' \\
            -H 'Upgrade: h2c' -H "Upgrade: $second" 'https://{API}/graphql?query=%7Ba%7D'; done""",
                   *network(user, internet, {"host": API, "graphql": ["query"]}))
    assert (done.stdout, len(server.requests)) == ("200 403 ", 1)


def test_mutations_wait_and_a_lasting_approval_covers_the_same_fields(user, internet, server):
    rule = {"host": API, "graphql": ["query", "mutation"], "confirm": ["POST"]}
    motte = user.start("echo; " + script_for(user, [
        ask("{a}"), ask("mutation M { x: star(id: 1) }"), ask("mutation M { star(id: 2) }"),
        ask("mutation M { star: erase }"), WRITES[6]]), *network(user, internet, rule))
    [asked] = waiting(user)
    assert (asked["operation"], len(server.requests)) == ("mutation M (star)", 1)
    assert "[mutation M (star)]" in user.motte("requests").stdout
    user.motte("approve", asked["id"], "--for", "run")
    for operation in ("mutation M (erase)", "mutation (b)"):
        [asked] = waiting(user)
        assert asked["operation"] == operation
        user.motte("deny", asked["id"])
    assert [json.loads(line)[0] for line in motte.communicate()[0].splitlines()] == [
        None, None, None, "refused", "refused"]


def test_a_lasting_approval_of_a_fragment_covers_only_that_document(user, internet, server):
    rule = {"host": API, "graphql": ["mutation"], "confirm": ["POST"]}
    motte = user.start("echo; " + script_for(user, [
        ask("mutation { ...F } fragment F on Mutation { %s }" % field, variables={"id": number})
        for number, field in enumerate(["star", "star", "erase"])]), *network(user, internet, rule))
    [asked] = waiting(user)
    assert "this operation with any arguments" in user.motte("requests").stdout
    user.motte("approve", asked["id"], "--for", "run")
    user.motte("deny", waiting(user)[0]["id"])
    assert [json.loads(line)[0] for line in motte.communicate()[0].splitlines()] == [
        None, None, "refused"]


def test_after_untrusted_content_a_query_is_no_write(user, internet, server):
    flags = [*user.policy(credentials={"secrets": {"t": {"from": "env:TOKEN", "hosts": [API]}}}),
             *network(user, internet, {"host": API, "graphql": ["query", "mutation"]},
                      {"host": API, "paths": ["/page"], "untrusted": True},
                      {"host": API, "paths": ["/graphql"], "writes": False},
                      after_untrusted="deny")]
    assert reasons(user, flags, WRITES[0], get("/page"), QUERIES[0], WRITES[0], WRITES[6],
                   UNREADABLE[0], get("/page?_method=DELETE"), env={"TOKEN": TOKEN}) == [
        None, None, None, *["after_untrusted"] * 3, "after_untrusted"]


ORACLE = """
const {parse, getOperationAST} = require("/usr/share/nodejs/graphql");
console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0)).map(([text, name]) => {
  try { return getOperationAST(parse(text), name).operation; } catch { return null; }
})));
"""


def test_what_passes_as_a_query_is_one_for_the_reference_implementation(user, internet, server,
                                                                        chance):
    hidden = ["} mutation B { b", "mutation B {b}", '"', '\\"', "\\\\", '"""', '\\"""', "#", "\n",
              "\r", " ", ")", "é"]

    def noise():
        return "".join(chance.choices(hidden, k=chance.randrange(3)))

    def definition(name):
        value = chance.choice(['"%s"', '"""%s"""', '[1 #%s\n]', '{query: "%s"}']) % noise()
        return (chance.choice(["query %s", "query %s($v: T = 1) @d", "mutation %s",
                               "fragment %s on T"]) % name
                + f" {{ mutation(a: {value}) {{ b }} }}" + chance.choice(["", f"#{noise()}\n"]))

    cases = [(" ".join(map(definition, chance.sample(["A", "B", "query"], chance.randint(1, 2)))),
              chance.choice([None, "A", "A", "B"]))
             for _ in range(1500 if SOAK else 200)]
    kinds = json.loads(user.host(need("node"), "-e", ORACLE, input=json.dumps(cases)).stdout)
    given = reasons(user, network(user, internet, {"host": API, "graphql": ["query"]}),
                    *(ask(text, operationName=name) for text, name in cases))
    pairs = list(zip(kinds, given))
    assert [case for case, pair in zip(cases, pairs)
            if pair in [("mutation", None), ("query", "operation")]] == []
    assert pairs.count(("query", None)) > 10 and pairs.count(("mutation", "operation")) > 2


def test_check_and_explain_know_these_rules(user):
    def says(command, word, *allow, **more):
        flags = user.policy(network={"allow": list(allow), **more})
        done = user.motte(command, *flags[command == "check":], status=None)
        return word in done.stdout + done.stderr

    queries, pushes = {"host": API, "graphql": ["query"]}, {"host": API, "push": ["agent/**"]}
    assert says("check", "allows every request", API, queries)
    assert says("check", "allows every request", API, pushes)
    assert not says("check", "allows every request", {"host": API, "confirm": ["POST"]}, pushes)
    endpoint = {"host": API, "paths": ["/graphql"]}
    assert says("explain", "every query and mutation", endpoint, deny=[pushes])
    assert not says("explain", "every query and mutation", queries)


@pytest.mark.parametrize("terms, error", [
    ({"graphql": ["queries"]}, "use query, mutation or subscription"),
    ({"graphql": ["query"], "confirm": ["POST"]}, "nothing would wait"),
    ({"graphql": ["mutation"], "writes": False}, "always counts as a write"),
    ({"graphql": ["query"], "push": ["a"]}, "write a rule for each"),
    ({"push": ["refs/tags/*"]}, "no tags or other refs"), ({"push": ["a/../b"]}, "any branch"),
    ({"push": ["a"], "methods": ["POST"]}, "leave out `methods`")])
def test_a_rule_that_could_not_do_what_it_says_is_an_error(user, terms, error):
    flags = user.policy(network={"allow": [{"host": API, **terms}]})
    done = user.motte("check", flags[1], status=None)
    assert done.returncode and error in done.stderr


# _method

def part(head, value="DELETE", end="\r\n", before=""):
    return f"{before}--b{end}{head}{end}{end}{value}{end}--b--{end}"


def form(body, kind=FORM, **more):
    return post(body, kind, "/item", **more)


NAMED = "Content-Disposition: form-data; name="
FILE = f'--b\r\n{NAMED}"f"; filename="_method"\r\n\r\n%s\r\n'
FOR_RACK = [
    form("a=1&_method=DELETE"), form("_method=delete", None), form("%5F%6dethod=%44elete&b"),
    form("[_method]=DELETE"), form("_method=put&_method=delete"),
    form("_method=DELETE", FORM.upper() + "; charset=UTF-8", chunked=True),
    form(part(NAMED + '"_method"'), PARTS), form(part(NAMED + "_method"), PARTS, chunked=True),
    form(part(NAMED + '"_me\\thod"'), PARTS), form(part("Content-ID: _method"), PARTS),
    form(part(NAMED + '"_method"x'), PARTS), form(part(NAMED + "_method x"), PARTS),
    form(part(NAMED + "_method"), 'multipart/mixed; boundary="b"'),
    form(part(NAMED + "_method", before=FILE % ("x" * 2_000_000)), PARTS),
    form("a=" + "x" * 2_000_000 + "&_method=DELETE"),
]
FOR_OTHERS = [
    post("", None, "/item?a=1&_method=Delete"), get("/item?_METHOD=DELETE"),
    form("a=1;_method=DELETE"), form("+.method=DELETE"), form("_method%00x=DELETE"),
    form("_method[]=DELETE"), form("%u005fmethod=DELETE"), form("\ufeff_method=DELETE"),
    form(part(NAMED + "'_method'", end="\n"), PARTS), form(part(NAMED + "\v_method"), PARTS),
    form({"a": [{"b": "\\"}], "_method": "delete"}, JSON),
    form('\ufeff{"\\u005fmethod": "\\u0044ELETE"}', "application/vnd.api+json", chunked=True),
    form({"a": 'x\\"' * 500_000, "_method": "DELETE"}, JSON),
    form(gzip.compress(b'{"_method": "DELETE"}'), JSON, Content_Encoding="gzip"),
    form(gzip.compress(b"&_method=DELETE&", 0), Content_Encoding="gzip"),
]
UNCLEAR = [
    form("_method=" + quote("optıons")), form({"_method": ["DELETE"]}, JSON),
    form('{"_method": "DELETE"}'.encode("utf-16"), JSON + "; charset=utf-16"),
    form("_method=DELETE", "multipart/form-data"), form("x", Content_Encoding="unknown"),
    form(part(NAMED + "_me\r\nthod"), PARTS), form(part(NAMED[:-1] + "*=utf-8''_method"), PARTS),
    form(part(NAMED + "_method\r\nContent-Transfer-Encoding: base64", "REVMRVRF"), PARTS),
    form(part(NAMED + "_method"), "multipart/form-data; boundary=a; boundary=b"),
    form(part(NAMED + "_method").replace("--b", "--b--", 1), PARTS),
    form("&".join(f"_method=M{number}" for number in range(5))),
]
ORDINARY = [
    form("payment_method=DELETE&user[_method]=DELETE&_method=&a=_method%3DDELETE&_method=post"),
    form({"a": {"_method": "DELETE"}, "b": "_method", "c": '","_method":"DELETE', "_method": None},
         JSON),
    form({"messages": ["&_method=DELETE&" * 200_000]}, JSON), form("_method=DELETE", "text/plain"),
    form(FILE % f'<input name="_method">\r\n{NAMED}"_method"\r\n\r\nDELETE' + "--b--\r\n", PARTS),
    form(FILE % ("x" * 3_000_000) + "--b--", PARTS, chunked=True),
    form(gzip.compress(b'{"a": "%s"}' % (b"x" * 3_000_000)), JSON, Content_Encoding="gzip"),
]

RACK = """
require "rack"; require "json"
app = Rack::MethodOverride.new(->(env) { [200, {}, [env["REQUEST_METHOD"]]] })
puts(JSON.parse(STDIN.read).map do |method, target, headers, body|
  env = Rack::MockRequest.env_for(target, method: method, input: body.unpack1("m"))
  app.call(env.merge({"CONTENT_TYPE" => headers["Content-Type"]}.compact))[2]
end)
"""


def test_rack_takes_these_forms_for_what_the_tests_say(user):
    said = user.host(need("ruby"), "-e", RACK, input=json.dumps(FOR_RACK + ORDINARY)).stdout
    assert said.split() == ["DELETE"] * len(FOR_RACK) + ["POST"] * len(ORDINARY)


def test_a_method_in_a_parameter_must_pass_as_well(user, internet, server):
    def zstd(body):
        packed = user.host(need("zstd"), input=json.dumps(body).encode(), errors=None).stdout
        return form(packed, JSON, Content_Encoding="zstd")

    hidden = [*FOR_RACK, *FOR_OTHERS, zstd({"_method": "DELETE"})]
    rule = {"host": API, "methods": ["GET", "POST", "PUT"]}
    texts = check(user, server, network(user, internet, rule), [
        *((each, "method") for each in hidden), *((each, "unreadable") for each in UNCLEAR),
        *((each, None) for each in [*ORDINARY, zstd({"a": 1}), form("_method=put")]),
        (form("_method=GET", method="DELETE"), "method")])
    assert "/item [_method=DELETE]: no rule allows this method" in texts[0]
    assert user.events("http")[0]["operation"] == "_method=DELETE"
    check(user, server, network(user, internet, API, deny=[{"host": API, "methods": ["DELETE"]}]),
          [*((each, "deny_rule") for each in hidden), (UNCLEAR[0], "unreadable"),
           (form("_method=put"), None)])
    check(user, server, network(user, internet, {"host": API, "paths": ["/item"]}),
          [(each, None) for each in hidden + UNCLEAR])


def test_a_type_that_the_server_might_not_get_is_refused(user, internet, server):
    """Rack takes a body with no type for a form, and nginx drops a name with an underscore."""
    flags = network(user, internet, {"host": API, "graphql": ["query"]},
                    {"host": API, "methods": ["POST"], "paths": ["/item"]})
    cases = []
    for target, body, kind in [
            ("/item", "_method=DELETE", "text/plain"),
            ("/graphql", {"query": "{a}", "variables": {"a": "&query=mutation{b}&"}}, JSON)]:
        misspelt = post(body, None, target)
        misspelt[2]["Content_Type"] = kind
        cases += [(post(body, kind, target, Connection="other"), None), (misspelt, "ambiguous"),
                  (post(body, kind, target, Connection="content-type"), "ambiguous")]
    check(user, server, flags, cases)


def test_a_method_in_a_parameter_waits_as_that_method(user, internet, server):
    motte = user.start("echo; " + script_for(user, [form("a=1"), FOR_RACK[0], FOR_RACK[-1]]),
                       *network(user, internet, {"host": API, "confirm": ["DELETE"]}))
    [asked] = waiting(user)
    assert (asked["operation"], len(server.requests)) == ("_method=DELETE", 1)
    user.motte("approve", asked["id"])
    *_, late = lines = list(map(json.loads, motte.communicate()[0].splitlines()))
    assert [reason for reason, _ in lines] == [None, None, "unreadable"]
    assert "too late" in late[1] and len(server.requests) == 2


def test_a_late_method_has_one_line_in_the_log_and_in_the_summary(user, internet, server):
    late = [form(f"a={'x' * 900_000}&_method={name}") for name in ("PUT", "DELETE", "PATCH")]
    said = user.sh(script_for(user, late),
                   *network(user, internet, {"host": API, "methods": ["POST", "PUT"]})).stderr
    assert "[_method=DELETE]: no" in said and "[_method=PATCH]: no" in said
    lines = [line for line in user.motte("log", "last").stdout.splitlines() if "/item" in line]
    assert [("DENIED" in line, "[_method=" in line) for line in lines] == [
        (False, True), (True, True), (True, True)]


# Other paths

def moving(to, method="MOVE", target="/open/a"):
    return post("", None, target, method, Destination=to)


def test_the_destination_of_a_move_or_a_copy_is_judged(user, internet, server):
    unclear = ["/open/../shut", "/open/%2e%2e/shut", "shut", f"//{API}/shut", "/open/?/../../shut",
               "https://other.example.com/open/b", f"https://{API}@other/open/b"]
    cases = [(moving("/open/b"), None), (moving(f"https://{API}:443/open/b", "COPY"), None),
             *((moving(each), "ambiguous") for each in unclear),
             (moving("/shut/b", "PUT"), None)]
    out = [moving("/shut/b"), moving(f"https://{API}/shut/b", "COPY"),
           moving("/shut/b", "POST", "/open/a?_method=move")]
    texts = check(user, server, network(user, internet, {"host": API, "paths": ["/open/**"]}),
                  [*((each, "path") for each in out), *cases])
    assert "[destination /shut/b]: no rule allows this path" in texts[0]
    for methods in ({}, {"methods": ["PUT"]}):
        deny = [{"host": API, "paths": ["/shut/**"], **methods}]
        check(user, server, network(user, internet, API, deny=deny),
              [*((each, "deny_rule") for each in out), *cases])
    check(user, server, network(user, internet, {"host": API, "methods": ["MOVE"]}),
          [(moving(each), None) for each in unclear])


def test_a_move_a_copy_or_a_deletion_cannot_get_around_a_deny_rule(user, internet, server):
    deny = [{"host": API, "methods": ["GET"], "paths": ["/a/secret/**", "/**/.env"]},
            {"host": API, "methods": ["PUT", "DELETE"], "paths": ["/b/kept"]}]
    refused = [moving("/c", "COPY", "/a/secret/x"), moving("/c", "COPY", "/a/"),
               moving("/c", "COPY", "/"), moving("/c", "MOVE", "/b/kept"),
               moving("/c", "MOVE", "/b"), moving("/b", "COPY", "/c"),
               moving("/c", "COPY", "/.env"), moving("/c", "DELETE", "/b/")]
    passed = [moving("/c", "COPY", "/b"), moving("/a/new", "MOVE", "/b/other"),
              moving("/c", "DELETE", "/a/"), moving("/c", "DELETE", "/b/other")]
    check(user, server, network(user, internet, API, deny=deny),
          [*((each, "deny_rule") for each in refused), *((each, None) for each in passed)])


def deleting(*keys, target="/b?delete", start="<Delete>"):
    return post(start + "".join(f"<Object><Key>{key}</Key></Object>" for key in keys) + "</Delete>",
                "application/xml", target)


def test_each_object_of_a_bulk_deletion_is_judged(user, internet, server):
    rules = [{"host": API, "methods": ["POST"]},
             {"host": API, "methods": ["DELETE"], "paths": ["/b/tmp/**"]}]
    unclear = [
        deleting("tmp/../a"), deleting("tmp/a<!-- -->"), deleting("<![CDATA[a]]>"), deleting(),
        deleting("tmp/&a;"), deleting(" tmp/a"), deleting("tmp/a</Key><s:Key>a</s:Key><Key>tmp/b"),
        deleting("tmp/a", start='<?xml version="1.0" encoding="UTF-7"?><Delete>'),
        deleting("tmp/a", start="<!DOCTYPE a><Delete>"), deleting(*["tmp/a"] * 1001),
        deleting("a", target="/b/tmp/?delete&X-Amz-Date=1")]
    check(user, server, network(user, internet, *rules), [
        (deleting("tmp/a", "tmp/&amp;ü"), None), (deleting(*["tmp/" + "a" * 900] * 1000), None),
        (deleting("tmp/a", start='<?xml version="1.0" encoding="UTF-8"?>\n<Delete>'), None),
        (post("{}", target="/items/3?delete=1"), None), (deleting("tmp/a", "kept"), "path"),
        (deleting("kept", target="/b/?a&%64elete="), "path"),
        *((each, "ambiguous") for each in unclear)])
    assert user.events("http")[0]["operation"] == "deletion /b/tmp/a, deletion /b/tmp/%26%C3%BC"
    check(user, server, network(user, internet, rules[0]),
          [(deleting("tmp/a"), "method"), (unclear[1], "method"), (post("", target="/b"), None)])


def test_a_streamed_body_is_not_held_back(user, internet):
    def echo(peer):
        seen = b""
        while b"first" not in seen:
            seen += peer.recv(1000) or pytest.fail("the body never came")
        arrived.append(seen)

    arrived = []
    internet.name(API)
    internet.tcp(echo, 443, tls=[API])
    motte = user.start(f"echo; curl -sT . -X POST -H 'Content-Type: {JSON}' https://{API}/",
                       *network(user, internet, {"host": API, "methods": ["POST"]}))
    print('{"first": 1}', file=motte.stdin, flush=True)
    wait_for(lambda: arrived)
    motte.communicate()
