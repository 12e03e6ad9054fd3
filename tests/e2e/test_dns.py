"""The box's name server: addresses that clients take for public, and SRV and TXT records."""
import json
import os
import socket

import pytest

from conftest import need
from microvm import make_ready
from remote import Remote, attempts, denials, echo
from test_network import allowing, echoes, is_cut

CLUSTER = "cluster.example.com"
SERVICE = f"_mongodb._tcp.{CLUSTER}"
SHARDS = [f"shard-{number:02}.db.example.com" for number in range(40)]

RESOLVE = """
const dns = require('dns').promises;
Promise.all(process.argv.slice(1).map(word => {
    const [type, name] = word.split(':');
    return dns.resolve(name, type).catch(error => error.code);
})).then(all => console.log(JSON.stringify(all)));
"""


@pytest.fixture
def asked(internet):
    """Puts dnsmasq in the place of the suite's own name server, and gives its log of queries."""
    internet.dns.close()
    log = internet.daemon(
        "dnsmasq", "--no-daemon", "--conf-file=", "--no-resolv", "--no-hosts", "--log-queries",
        "--bind-interfaces", "--listen-address=11.22.33.53", "--local=/example.com/",
        f"--srv-host={SERVICE},db.example.com,7000,1,2",
        f"--txt-record={CLUSTER},authSource=admin&replicaSet=rs0,more",
        f"--txt-record=secret.{CLUSTER},unlisted",
        f"--srv-host=_own._tcp.{CLUSTER},own.example.com,1",
        f"--cname=alias.example.com,{CLUSTER}", f"--host-record=db.example.com,{internet.PUBLIC}",
        *(f"--srv-host=_ldap._tcp.{CLUSTER},{shard},389" for shard in SHARDS),
        *(f"--txt-record=huge.example.com,{number}{'x' * 240}" for number in range(40)), port=53)
    return lambda: {line.split("query")[1].split(" from")[0]
                    for line in log.read_text().splitlines() if "query[" in line}


def resolve(user, flags, *queries):
    return json.loads(user.motte("run", *flags, "--", need("node"), "-e", RESOLVE, *queries).stdout)


def test_addresses_pass_the_guards_of_clients(user):
    ipaddr = os.environ["MOTTE_TEST_CLIENTS"] + "/ipaddr.js"
    user.write("Guard.java", """class Guard {
    public static void main(String[] words) throws Exception {
        var it = java.net.InetAddress.getByName("api.example.com");
        System.out.println(!(it.isSiteLocalAddress() || it.isLinkLocalAddress()
            || it.isLoopbackAddress() || it.isAnyLocalAddress() || it.isMulticastAddress()));
    } }""")
    user.write("guard.py", """import ipaddress, socket
for *_, (address, *_) in socket.getaddrinfo("api.example.com", 443, 0, socket.SOCK_STREAM):
    print(ipaddress.ip_address(address).is_global)""")
    user.write("guard.js", f"""require('dns').lookup('other.example.com', (_, address) =>
        console.log(require('{ipaddr}').parse(address).range()))""")
    assert user.sh(f"python3 guard.py; {need('node')} guard.js; {need('java')} Guard.java",
                   "--allow", "api.example.com", "--read", ipaddr).stdout.split() == [
        "True", "unicast", "true"]


def test_a_real_address_in_the_range_is_not_taken_for_a_name(user, internet):
    server = internet.tcp(echo, 7000, internet.RESERVED)
    internet.name("odd.example.com", internet.RESERVED)
    box = Remote(user, *allowing(user, internet, "0.0.0.0/0:7000", egress="public"))
    assert is_cut(box, internet.RESERVED, 7000) and not server.connections
    assert echoes(box.dial("odd.example.com", 7000))
    assert "motte reserves this address" in box.end()
    assert denials(user) == [(internet.RESERVED, 7000, "reserved_address")]
    for rule in (internet.RESERVED, "29.172.33.0/24"):
        assert "motte reserves" in user.sh("true", "--allow", rule, status=125).stderr


def test_records_of_a_name_that_a_rule_spells_out(user, asked):
    flags = ["--allow", CLUSTER, "--allow", "alias.example.com", "--allow", "none.example.com",
             "--allow", f"_own._tcp.{CLUSTER}", "--allow", "huge.example.com"]
    service, text, alias, own, many, none, huge = resolve(
        user, flags, f"SRV:{SERVICE}", "TXT:Cluster.EXAMPLE.com", "TXT:alias.example.com",
        f"SRV:_own._tcp.{CLUSTER}", f"SRV:_ldap._tcp.{CLUSTER}", "TXT:none.example.com",
        "TXT:huge.example.com")
    assert [(it["name"], it["port"], it["priority"], it["weight"]) for it in service] == [
        ("db.example.com", 7000, 1, 2)]
    assert text == alias == [["authSource=admin&replicaSet=rs0", "more"]]
    assert own[0]["name"] == "own.example.com"
    assert sorted(it["name"] for it in many) == SHARDS  # truncated on both sides
    assert (none, huge) == ("ENOTFOUND", "ESERVFAIL")
    assert f"[TXT] {CLUSTER}" in asked()  # not in the letter case that the box chose
    assert dict(type="dns", host=SERVICE, record="SRV", decision="allow",
                rule=CLUSTER) in attempts(user)
    log = user.motte("log", "last").stdout
    assert f"an SRV lookup of {SERVICE}" in log and "larger than 8 KiB" in log


@pytest.mark.parametrize("network, queries", [
    (dict(allow=[CLUSTER]), [f"TXT:secret.{CLUSTER}", f"SRV:_own._tcp.{CLUSTER}", f"MX:{CLUSTER}",
                             f"SRV:_http._tcp.{CLUSTER}", f"TXT:{SERVICE}"]),
    (dict(allow=["*.example.com", {"host": CLUSTER, "expires": "2020-01-01"}], egress="public"),
     [f"SRV:{SERVICE}", f"TXT:{CLUSTER}"]),
    (dict(allow=[CLUSTER], deny=[CLUSTER]), [f"SRV:{SERVICE}", f"TXT:{CLUSTER}"]),
    (dict(allow=[{"host": CLUSTER, "address": "11.22.33.1"}]),
     [f"SRV:{SERVICE}", f"TXT:{CLUSTER}"]),
])
def test_no_other_lookup_leaves(user, asked, network, queries):
    assert set(resolve(user, user.policy(network=network), *queries)) == {"ENODATA"}
    assert asked() == set()
    assert {host for host, _, _ in denials(user)} == {query.split(":")[1] for query in queries}


def test_a_target_needs_a_rule_of_its_own(user, internet, asked):
    internet.tcp(echo, 7000)
    dial = f"""require('dns').resolveSrv('{SERVICE}', (_, [it]) => require('net')
        .connect(it.port, it.name, () => process.exit(0)).on('error', () => process.exit(3)))"""
    node = ["--", need("node"), "-e", dial]
    user.motte("run", "--allow", CLUSTER, *node, status=3)
    assert ("db.example.com", 7000, "unlisted") in denials(user)
    user.motte("run", "--allow", CLUSTER, "--allow", "db.example.com:7000", *node)


def test_slow_lookups_are_limited_and_block_nothing(user, internet):
    """The name server hears, and never answers."""
    internet.dns.close()
    internet.tcp(echo, 7000)
    names = [f"n{number}.example.com" for number in range(40)]
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("11.22.33.53", 53))
        user.python(f"""
import socket
line = socket.socket(type=socket.SOCK_DGRAM)
line.connect(("127.0.0.53", 53))
for name in {names}:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    line.send(b"id\\1\\0\\0\\1" + bytes(6) + labels + b"\\0\\0\\x10\\0\\1")
assert [line.recv(512)[3] & 15 for _ in range(8)] == [2] * 8
peer = socket.create_connection(("{internet.PUBLIC}", 7000))
peer.send(b"x")
assert peer.recv(1) == b"x"
""", *allowing(user, internet, *names, f"{internet.PUBLIC}:7000"))
    assert denials(user) == [(name, None, "busy") for name in names[32:]]


@pytest.mark.parametrize("boundary", ["gvisor", "microvm"])
def test_behind_another_kernel(user, internet, asked, boundary):
    need("runsc")
    flags = make_ready(user) if boundary == "microvm" else ["--boundary", "gvisor"]
    internet.tcp(echo, 7000)
    assert user.python(f"""
import ctypes, ipaddress, socket
reply = ctypes.create_string_buffer(8192)
ctypes.CDLL(None).res_query(b"{SERVICE}", 1, 33, reply, len(reply))
query = b"id\\1\\0\\0\\1" + bytes(6) + b"\\5_ldap\\4_tcp\\7cluster\\7example\\3com\\0\\0\\x21\\0\\1"
line = socket.create_connection(("127.0.0.53", 53))
line.sendall(len(query).to_bytes(2, "big") + query)
print(reply.raw[7], line.makefile("rb").read(14)[9])
peer = socket.create_connection(("db.example.com", 7000))
peer.send(b"x")
print(ipaddress.ip_address(peer.getpeername()[0]).is_global, peer.recv(1))
""", *flags, "--allow", CLUSTER, "--egress", "public").stdout == "1 40\nTrue b'x'\n"
