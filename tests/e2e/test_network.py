"""Nothing leaves but through the gateway, an empty list denies, and every attempt is recorded."""
import datetime
import json
import os
import socket
import ssl
import threading

import pytest

from conftest import wait_for
from remote import Remote, attempts, denials, echo, read_rest, request, response

SITE = "www.example.com"


def allowing(user, internet, *allow, **network):
    return user.policy(network={"allow": allow, "ca": [str(internet.ca)], **network})


def echoes(line):
    with line:
        line.sendall(b"there")
        return line.recv(5) == b"there"


def is_cut(box, host, port):
    try:
        return not echoes(box.dial(host, port))
    except ConnectionError:
        return True


def test_an_empty_list_denies_and_a_rule_allows(user, internet):
    site = internet.web(SITE)
    closed = Remote(user)
    with pytest.raises(ConnectionRefusedError):
        closed.dial(SITE, 443)
    assert f"{SITE}:443: no rule allows this host" in closed.end()
    assert attempts(user) == [
        dict(type="dns", host=SITE, decision="deny", reason="unlisted"),
        dict(type="connect", host=SITE, port=443, decision="deny", reason="unlisted")]
    assert (site.connections, internet.lookups) == (0, [])

    opened = Remote(user, *allowing(user, internet, SITE))
    assert opened.ask(SITE).body == b"ok\n" and opened.end() == ""
    assert attempts(user)[:2] == [
        dict(type="dns", host=SITE, decision="allow", rule=SITE),
        dict(type="connect", host=SITE, port=443, decision="allow", rule=SITE,
             address=internet.PUBLIC)]
    assert [event["path"] for event in user.events("http")] == ["/"]
    assert {event["source"] for event in user.events("connect")} == {"gateway"}
    user.motte("verify", "last")


def test_only_an_allowed_connection_causes_a_lookup_outside(user, internet):
    internet.web("a.example.com")
    flags = allowing(user, internet, "*.example.com", deny=["no.example.com"])
    user.sh("getent hosts data.example.net; getent hosts data.example.com", *flags)
    box = Remote(user, *flags)
    assert [box.ask(host).denied for host in ("data.example.net", "no.example.com")] == [
        "unlisted", "deny_rule"]
    assert internet.lookups == []
    assert box.ask("a.example.com").status == 200 and set(internet.lookups) == {"a.example.com"}


@pytest.mark.parametrize("host, reason", [
    ("a.example.com", None), ("A.B.Example.COM", None), ("exact.example.net", None),
    ("example.com", "unlisted"), ("badexample.com", "unlisted"),
    ("a.example.com.example.org", "unlisted"), ("a.exact.example.net", "unlisted"),
    ("no.example.com", "deny_rule"), ("NO.example.com", "deny_rule"),
    ("no.example.com.", "deny_rule"), ("a.example.com.", None),
])
def test_names_and_wildcards(user, internet, host, reason):
    site = internet.web(host.lower().rstrip("."), port=80, tls=False)
    box = Remote(user, *allowing(user, internet, "*.example.com", "Exact.example.net.",
                                 deny=["no.example.com"]))
    assert box.ask(host, port=80).denied == reason and site.connections == (reason is None)


def test_a_denial_says_what_and_why(user, internet):
    box = Remote(user, "--allow", SITE, "--result", user.top / "result")
    for port in (80, 443):
        answer = box.ask("other.example.com", "/up?key=made-up", "POST", body=b"x" * (8 << 20),
                         port=port)
        assert (answer.status, answer.reason) == (403, "Denied by motte: no rule allows this host")
        assert answer.body.startswith(b"motte: denied POST other.example.com:%d/up: no rule" % port)
    assert box.end().splitlines()[1:] == [
        f"  POST other.example.com:{port}/up: no rule allows this host" for port in (80, 443)]
    assert "made-up" not in user.motte("log", "last", "--json").stdout
    assert "DENIED POST other.example.com:443/up" in user.motte("log", "last", "--denied").stdout
    assert json.loads((user.top / "result").read_text())["denials"][1] == dict(
        type="http", count=1, host="other.example.com", port=443, method="POST", path="/up",
        decision="deny", reason="unlisted")


def test_the_summary_leads_with_denials(user, internet):
    said = user.sh(f"touch new; curl -s {SITE}; true").stderr.splitlines()
    assert "denied" in said[0] and f"{SITE}:80" in said[1] and "1 change" in said[2]
    assert user.sh(f"curl -s {SITE}; true", "-q").stderr == ""


def test_plain_tcp_reaches_its_port_alone(user, internet):
    internet.name("db.example.com")
    internet.name("other.example.com")
    allowed, beside = internet.tcp(echo, 5432), internet.tcp(echo, 5433)
    box = Remote(user, "--allow", "db.example.com:5432")
    assert echoes(box.dial("db.example.com", 5432))
    places = [("db.example.com", 5433), ("other.example.com", 5432), (internet.PUBLIC, 5432),
              (internet.PUBLIC6, 5432)]
    assert all(is_cut(box, *place) for place in places)
    assert box.ask("db.example.com", port=80).denied == "port"
    box.end()
    assert (allowed.connections, beside.connections) == (1, 0)
    assert set(denials(user, "connect")) == {(*place, "unlisted") for place in places[1:]} | {
        ("db.example.com", 5433, "port"), ("db.example.com", 80, "port")}


def test_a_wildcard_on_another_port(user, internet):
    internet.name("a.example.com")
    internet.name("a.example.net")
    server = internet.tcp(echo, 2222)
    box = Remote(user, "--allow", "*.example.com:2222")
    assert is_cut(box, "a.example.net", 2222) and server.connections == 0
    assert echoes(box.dial("a.example.com", 2222))


def test_a_tunnel_is_a_faithful_stream(user, internet):
    def greet_then_reverse(peer):
        peer.sendall(b"hello")
        peer.sendall(read_rest(peer)[::-1])

    internet.name(SITE)
    internet.tcp(greet_then_reverse, 25)
    data = os.urandom(20 << 20)
    with Remote(user, "--allow", f"{SITE}:25").dial(SITE, 25) as line:
        assert line.recv(5) == b"hello"
        line.sendall(data)
        line.shutdown(socket.SHUT_WR)
        assert read_rest(line) == data[::-1]


def test_what_was_sent_before_the_end_is_delivered(user, internet):
    got = []
    internet.name(SITE)
    internet.tcp(lambda peer: got.append(read_rest(peer)), 9000)
    user.sh(f"bash -c 'echo last words > /dev/tcp/{SITE}/9000'", "--allow", f"{SITE}:9000")
    assert wait_for(lambda: got) == [b"last words\n"]


@pytest.mark.parametrize("family", ["PUBLIC", "PUBLIC6", "PRIVATE"])
def test_literal_addresses(user, internet, family):
    address = getattr(internet, family)
    host = f"[{address}]" if ":" in address else address
    internet.tcp(echo, 7000, address)
    internet.web(address=address)
    box = Remote(user,
                 *allowing(user, internet, f"{host}:7000", {"host": host, "methods": ["GET"]}))
    assert echoes(box.dial(address, 7000)) and is_cut(box, address, 7001)
    assert box.ask(address, headers={"Host": host}).status == 200
    assert box.ask(address, headers={"Host": SITE}).denied == "mismatch"


def test_one_port_of_the_hosts_loopback(user, internet):
    named, other = (internet.tcp(echo, port, "127.0.0.1") for port in (11434, 11435))
    internet.tcp(echo, 11436, "::1")
    assert is_cut(Remote(user), "localhost", 11434) and named.connections == 0
    box = Remote(user, "--allow", "localhost:11434", "--allow", "127.0.0.1:11436")
    assert all(echoes(box.dial(host, 11434)) for host in ("localhost", "127.0.0.1", "::1"))
    assert echoes(box.dial("localhost", 11436))
    assert is_cut(box, "localhost", 11435) and other.connections == 0


def test_the_box_keeps_its_own_loopback_on_an_allowed_port(user, internet):
    user.python("import socket\n"
                "server = socket.create_server(('127.0.0.1', 5432))\n"
                "socket.create_connection(('localhost', 5432)); server.accept()\n"
                "assert socket.socket().connect_ex(('localhost', 5433))",
                "--allow", "db.example.com:5432")
    assert attempts(user) == []


@pytest.mark.parametrize("kind", ["PRIVATE", "OWN", "OWN6"])
def test_a_name_that_leads_inside_needs_its_rule_to_say_so(user, internet, kind):
    address = getattr(internet, kind)
    site = internet.web(SITE, address=address)
    box = Remote(user, *allowing(user, internet, SITE))
    answer = box.ask(SITE)
    assert answer.denied == "inside_address" and b"`private: true`" in answer.body
    assert site.connections == 0
    for rule in ({"private": True}, {"address": address}):
        assert Remote(user,
                      *allowing(user, internet, {"host": SITE, **rule})).ask(SITE).status == 200


def test_of_mixed_addresses_only_the_public_are_dialled(user, internet):
    inside = internet.web(SITE, address=internet.PRIVATE)
    internet.name(SITE, internet.PRIVATE, internet.PUBLIC)
    box = Remote(user, *allowing(user, internet, SITE))
    assert box.ask(SITE).status == 502 and inside.connections == 0
    internet.web(SITE)
    assert box.ask(SITE).status == 200 and inside.connections == 0


def test_upstream_may_be_ipv6_and_the_next_address_is_tried(user, internet):
    internet.name(SITE, internet.PUBLIC, "2a0f:1122:33::2")
    internet.web(SITE, address=internet.PUBLIC6)
    assert Remote(user, *allowing(user, internet, SITE)).ask(SITE).status == 200


def test_a_server_that_cannot_be_reached_gives_a_502_with_the_cause(user, internet):
    internet.name(SITE)
    box = Remote(user, "--allow", "*.example.com")
    for host, cause in [(SITE, "Connection refused"), ("gone.example.com", "cannot resolve")]:
        for port in (80, 443):
            answer = box.ask(host, port=port)
            assert answer.status == 502 and cause in answer.body.decode()
    assert "allowed, but failed" in box.end() and denials(user) == []


def test_the_dialled_name_the_hello_and_the_host_must_agree(user, internet):
    other = "other.example.com"
    secure, plain = internet.web(SITE, other), internet.web(SITE, other, port=80, tls=False)
    box = Remote(user, *allowing(user, internet, SITE, other))
    with box.tls(SITE, name=other) as line:
        line.sendall(request(other))
        assert response(line).denied == "mismatch"
    nameless = box.context()
    nameless.check_hostname = False
    with nameless.wrap_socket(box.dial(SITE, 443)) as line:
        line.sendall(request(SITE))
        assert response(line).denied == "mismatch"
    assert secure.connections == 0 and box.ask(other).status == 200

    with box.dial(SITE, 80) as line:
        for host, reason in [(SITE, None), (f"{SITE.upper()}.:80", None), (other, "mismatch")]:
            line.sendall(request(host))
            assert response(line).denied == reason
    assert [sent.headers["Host"] for sent in plain.requests] == [SITE, f"{SITE}:80"]


@pytest.mark.parametrize("port", [80, 443])
@pytest.mark.parametrize("opening",
                         [b"SSH-2.0-client\r\n", b"\x16\x03\x01\x00\x04\x01\0\0\0", b"\0"])
def test_unknown_traffic_on_a_web_port_goes_nowhere(user, internet, port, opening):
    internet.name(SITE)
    server = internet.tcp(echo, port)
    box = Remote(user, "--allow", SITE)
    with box.dial(SITE, port) as line, pytest.raises((ConnectionError, EOFError)):
        line.sendall(opening)
        assert read_rest(line).startswith(b"HTTP/1.1 400 ")
        raise EOFError
    box.end()
    assert server.connections == 0 and denials(user) == [(SITE, port, "malformed")]


def test_a_tunnelled_route_keeps_the_servers_own_tls(user, internet):
    internet.name(SITE)
    internet.tcp(echo, 443, tls=[SITE], alpn=["h2"])
    context = ssl.create_default_context(cafile=internet.ca)
    context.set_alpn_protocols(["h2"])
    line = context.wrap_socket(Remote(user, "--tunnel", SITE).dial(SITE, 443), server_hostname=SITE)
    assert line.selected_alpn_protocol() == "h2" and echoes(line)


def test_udp_goes_nowhere_and_is_recorded(user, internet):
    internet.name(SITE)
    send = f"""
import socket
for family, host in [(socket.AF_INET, "{SITE}"), (socket.AF_INET6, "{internet.PUBLIC6}")]:
    socket.socket(family, socket.SOCK_DGRAM).sendto(b"out", (host, 443))
"""
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as server:
        server.bind(("::", 443))
        user.python(send, "--allow", SITE, "--allow", internet.PUBLIC6)
        with pytest.raises(BlockingIOError):
            server.recv(3, socket.MSG_DONTWAIT)
        user.host("python3", "-c", send)
        assert [server.recv(3), server.recv(3)] == [b"out"] * 2
    assert set(denials(user)) == {(SITE, 443, "udp"), (internet.PUBLIC6, 443, "udp")}


def test_other_name_servers_and_other_records_are_out_of_reach(user, internet):
    ask = r"""
import socket
line = socket.socket(type=socket.SOCK_DGRAM)
line.connect(("%s", 53))
line.send(b"id\1\0\0\1\0\0\0\0\0\0\4data\7example\3com\0\0\x10\0\1")
assert line.recv(512)[6:8] == b"\0\0"
"""
    flags = ["--allow", "*.example.com", "--allow", "11.22.33.53:53"]
    assert "refused" in user.python(ask % "11.22.33.53", *flags, status=1).stderr
    user.python(ask % "127.0.0.53", *flags)
    assert denials(user) == [("data.example.com", None, "record_type")] and internet.lookups == []
    user.host("python3", "-c", ask % "11.22.33.53")
    assert internet.lookups == ["data.example.com"]


def test_no_icmp_or_raw_socket_can_be_opened(user):
    for kind in ("SOCK_DGRAM", "SOCK_RAW"):
        opening = f"import socket; socket.socket(socket.AF_INET, socket.{kind}, %d)"
        assert "PermissionError" in user.python(opening % 1, "--allow", SITE, status=1).stderr
    user.python("import socket; socket.socket(socket.AF_INET, socket.SOCK_DGRAM, 17)")


def test_an_expired_rule_denies_and_says_so(user, internet):
    site = internet.web(SITE)
    today = datetime.datetime.now(datetime.timezone.utc).date()

    def ask(days):
        last_day = str(today + datetime.timedelta(days))
        return Remote(user,
                      *allowing(user, internet, {"host": SITE, "expires": last_day})).ask(SITE)

    answer = ask(-1)
    assert answer.denied == "expired" and site.connections == 0
    assert f"has expired ({today - datetime.timedelta(1)})" in answer.body.decode()
    assert ask(1).status == 200


def test_a_flood_is_counted_in_full(user, internet):
    user.python(f"import socket\nfor port in [*range(1, 3001), *[9] * 3000]:\n"
                f"    socket.socket().connect_ex(('{internet.PUBLIC}', port))")
    events = attempts(user)
    assert sum(event.get("count") or event.get("omitted", 1) for event in events) == 6000
    assert len([event for event in events if event.get("port") == 9]) < 500


def test_hostile_names_stay_text(user):
    said = user.python(r"""
import socket
line = socket.socket(type=socket.SOCK_DGRAM)
for name in [b"\6\x1b[2J\n\xff\3a.b\0", b"\xc0\x0c", b"\x3f" + b"a" * 9]:
    line.sendto(b"id\1\0\0\1\0\0\0\0\0\0" + name + b"\0\1\0\1", ("127.0.0.53", 53))
""").stderr
    assert "\x1b" not in said
    assert denials(user) == [(host, None, "malformed") for host in ("??2j??.a?b", "", "")]


@pytest.mark.parametrize("bound", ["127.0.0.1", "::1", "0.0.0.0"])
def test_a_published_port_is_open_on_the_hosts_loopback_alone(user, internet, bound):
    serve = f"exec python3 -u -m http.server -b {bound} 3000"
    user.write("page", "from the box")
    user.start(serve)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("localhost", 3000))

    def visit(host="localhost"):
        with socket.create_connection((host, 3000), 20) as line:
            line.sendall(request("localhost", "/page"))
            bodies.append(response(line).body)

    box = user.start(serve, "--publish", 3000)
    bodies = []
    crowd = [threading.Thread(target=visit, args=[host]) for host in ["127.0.0.1", "::1"] * 2]
    [visitor.start() for visitor in crowd], [visitor.join() for visitor in crowd]
    assert bodies == [b"from the box"] * 4
    with pytest.raises(ConnectionRefusedError):
        visit(internet.OWN)
    assert "cannot publish port 3000" in user.sh("touch ran", "--publish", 3000, status=125).stderr
    box.terminate()
    box.communicate()
    assert [event["published"] for event in attempts(user, "connect")] == [True] * 4
    with pytest.raises(ConnectionRefusedError):
        visit()


def test_a_published_port_serves_many_short_visits(user, internet):
    user.start("""exec python3 -uc 'import socket
server = socket.create_server(("127.0.0.1", 3000))
print()
while True:
    with server.accept()[0] as peer:
        peer.sendall(peer.recv(5))'""", "--publish", 3000)
    for _ in range(100):
        lines = [socket.create_connection(("127.0.0.1", 3000), 20) for _ in range(20)]
        assert all(map(echoes, lines))


def test_a_companys_proxy(user, internet):
    login = ("someone", "made-up-password")
    proxy = internet.proxy(login)
    names = [f"{name}.example.com" for name in ("tunnelled", "inspected", "plain", "direct")]
    internet.web(*names)
    plain = internet.web(*names, port=80, tls=False)
    internet.web("inside.example.com", address=internet.PRIVATE)
    flags = allowing(user, internet, "*.example.com", {"host": names[0], "tunnel": True})
    box = Remote(user, *flags, env=dict(HTTPS_PROXY=proxy.url, http_proxy=proxy.url,
                                        NO_PROXY="example.org, .Direct.example.com"))
    assert [box.ask(name, port=80 if "plain" in name else 443).status
            for name in names] == [200] * 4
    assert [box.ask(host).denied for host in ("inside.example.com", "example.net")] == [
        "inside_address", "unlisted"]
    assert [name in proxy.log
            for name in (*names, "inside", "example.net")] == [True] * 3 + [False] * 3
    assert "Proxy-Authorization" not in plain.requests[0].headers
    assert login[1] not in str(box.env) + box.end() + str(user.events())

    wrong = Remote(user, *flags, env=dict(HTTPS_PROXY=proxy.url.replace(login[1], "wrong")))
    assert b"password in $HTTPS_PROXY" in wrong.ask(names[0]).body
    with pytest.raises(ConnectionRefusedError):
        wrong.dial("proxy.example.com", 3128)
    wrong.end()
    assert denials(user) == [("proxy.example.com", 3128, "proxy")]
    assert "allow: []" in user.motte("suggest", "last").stdout
    unusable = dict(HTTPS_PROXY=proxy.url.replace("http", "socks5"))
    said = user.sh("true", *flags, env=unusable, status=125).stderr
    assert "$HTTPS_PROXY" in said and login[1] not in said
    user.sh("true", env=unusable)
