"""TLS is inspected by default: what that refuses, `tunnel: true`, and clients that need it."""
import base64
import json
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest

from conftest import SOAK, need
from microvm import make_ready
from remote import Remote, attempts, denials, echo, request, response
from servers import WebServer

HOST, OTHER = "api.example.com", "other.example.com"
TUNNEL = {"host": HOST, "tunnel": True}
ADVICE = "it may need a rule with `tunnel: true`"
SECRET = {"from": "env:TOKEN", "hosts": [HOST]}
TOKEN = {"TOKEN": "made-up-token-7d1c"}


def allowing(user, internet, *allow, **network):
    return user.policy(network={"allow": allow, "ca": [str(internet.ca)], **network})


def is_tunnelled(box, host=HOST):
    with box.tls(host) as line:
        line.sendall(request(host))
        assert response(line).status == 200
        return "motte run" not in str(line.getpeercert()["issuer"])


def suggested(user):
    return json.loads(user.motte("suggest", "last", "--json").stdout)["sandbox"]["network"]["allow"]


def following_advice(user):
    return ["-p", user.write(user.top / "more.yaml", user.motte("suggest", "last").stdout)]


# The default


@pytest.mark.parametrize("how", ["rule", "wildcard", "grant", "approval", "tunnel"])
def test_fronting_is_refused_and_requests_are_recorded(user, internet, how):
    server = internet.web(HOST, OTHER)
    rules = {"rule": [HOST], "wildcard": ["*.example.com"], "tunnel": [TUNNEL]}
    flags = allowing(user, internet, *rules.get(how, ["db.example.com:5432"]),
                     egress="ask" if how == "approval" else "deny")
    box = Remote(user, *flags, *user.policy(approvals={"command": ["true"]}))
    if how == "grant":
        user.motte("grant", "last", "--allow", HOST)
    assert box.ask(HOST, "/a").status == 200
    fronted = box.ask(HOST, "/b", headers={"Host": OTHER})
    box.end()
    seen = [each.headers["Host"] for each in server.requests]
    paths = [event["path"] for event in attempts(user, "http")]
    assert (fronted.denied, seen, paths) == (
        (None, [HOST, OTHER], []) if how == "tunnel" else ("mismatch", [HOST], ["/a", "/b"]))


def test_an_override_is_refused_only_where_a_rule_looks_at_requests(user, internet):
    internet.web(HOST, OTHER)
    box = Remote(user, *allowing(user, internet, HOST, {"host": OTHER, "methods": ["GET"]}))
    assert [box.ask(host, headers={"X-HTTP-Method-Override": "PUT"}).denied
            for host in (HOST, OTHER)] == [None, "ambiguous"]


def test_a_tunnel_carries_only_tls(user, internet):
    internet.web(HOST, port=80, tls=False)
    internet.tcp(echo, 443)
    box = Remote(user, *allowing(user, internet, TUNNEL))
    assert box.ask(HOST, port=80).status == 200
    assert box.ask(HOST, headers={"Host": OTHER}, port=80).denied == "mismatch"
    with box.dial(HOST, 443) as line:
        line.sendall(b"SSH-2.0-client\r\n")
        assert response(line).denied == "malformed"


def test_another_port_is_tunnelled(user, internet):
    internet.web(HOST, port=8443)
    box = Remote(user, *allowing(user, internet, f"{HOST}:8443"))
    assert box.ask(HOST, port=8443).status == 200 and box.end() == ""
    assert not user.events("http")


# Where a tunnel meets something that must see requests

LOGIN = {"token_url": f"https://{HOST}/token", "hosts": [OTHER]}
MEANINGS = [{"graphql": ["query"], "paths": ["/graphql"]}, {"push": ["agent/**"]}]
GUARDS = {
    "methods": ({"allow": [{"host": HOST, "methods": ["GET"]}]}, {}, "looks at requests"),
    "confirm": ({"allow": [{"host": HOST, "confirm": ["PUT"]}]}, {}, "looks at requests"),
    "graphql": ({"allow": [{"host": HOST, **MEANINGS[0]}]}, {}, "looks at requests"),
    "push": ({"allow": [{"host": HOST, **MEANINGS[1]}]}, {}, "looks at requests"),
    "deny": ({"deny": [{"host": HOST, "paths": ["/admin"]}]}, {}, "the deny rule"),
    "site": ({"sites": [HOST]}, {}, "looks at requests"),
    "secret": ({}, {"secrets": {"api": SECRET}}, "the secret 'api'"),
    "login": ({"allow": [OTHER]}, {"logins": {"app": LOGIN}}, "the login 'app'"),
}


@pytest.mark.parametrize("guard", GUARDS)
def test_a_guard_wins_over_a_tunnel_and_that_is_said(user, internet, guard):
    network, credentials, cause = GUARDS[guard]
    guarded = user.policy(network=network, credentials=credentials)
    refusal = user.sh("true", *guarded, "--tunnel", HOST, env=TOKEN, status=125).stderr
    assert f"{HOST} cannot be tunnelled" in refusal and cause in refusal

    internet.web(HOST, "free.example.com")
    wide = allowing(user, internet, {"host": "*.example.com", "tunnel": True})
    for said in (user.motte("check", wide[1], guarded[1]).stderr,
                 " ".join(user.motte("explain", *wide, *guarded).stdout.split())):
        assert "not always tunnelled" in said and cause in said
    box = Remote(user, *wide, *guarded, env=TOKEN)
    assert not is_tunnelled(box) and is_tunnelled(box, "free.example.com")
    assert cause in user.motte("grant", "last", "--tunnel", HOST, status=125).stderr


def test_a_tunnel_that_could_never_apply_is_refused(user):
    def check(status=125, **sandbox):
        return user.motte("check", user.policy(**sandbox)[1], status=status).stderr

    for keys in ({"methods": ["GET"]}, {"paths": ["/a"]}, {"confirm": ["POST"]}, *MEANINGS):
        assert "cannot see the requests" in check(network={"allow": [{**TUNNEL, **keys}]})
    wide = {"host": "*.example.com", "methods": ["GET"]}
    assert "cannot be tunnelled" in check(network={"allow": [wide, TUNNEL]})
    assert "cannot be tunnelled" in check(network={"deny": [wide]},
                                          setup={"dockerfile": "D", "allow": [TUNNEL]})
    assert "cannot be tunnelled" in check(
        tools={"curl": {"sandbox": {"network": {"allow": [wide, TUNNEL]}}}})
    assert "tunnel" not in check(0, network={"allow": [{**wide, "port": 8443}, TUNNEL]})
    assert "not always tunnelled" in check(0, network={"allow": [TUNNEL]}, credentials={
        "secrets": {"api": {**SECRET, "optional": True}}})


def test_a_granted_tunnel_ends_with_its_grant(user, internet):
    internet.web(HOST)
    box = Remote(user, *allowing(user, internet, HOST))
    assert not is_tunnelled(box)
    user.motte("grant", "last", "--tunnel", HOST)
    assert is_tunnelled(box) and "through a tunnel" in user.motte("log", "last").stdout
    with box.tls(HOST) as line:
        user.motte("revoke", "last", "--allow", HOST)
        with pytest.raises(OSError):
            line.sendall(request(HOST))
            response(line)
    assert not is_tunnelled(box)


def test_a_box_with_no_rules_gets_a_tunnel_and_is_told(user, internet):
    internet.web(HOST)
    box = Remote(user)
    assert "is tunnelled" in user.motte("grant", "last", "--allow", HOST).stderr
    box.roots = Path(internet.ca).read_text()
    assert is_tunnelled(box)


@pytest.mark.parametrize("allow, is_told", [([], True), ([OTHER], False)])
def test_whoever_approves_a_host_is_told_of_its_tunnel(user, allow, is_told):
    asked = user.write(user.top / "asked", "")
    user.sh(f"motte-ask --allow {HOST} please", *user.policy(
        network={"allow": allow}, approvals={"command": ["sh", "-c", f"cat > {asked}"]}))
    assert ("is tunnelled" in str(json.loads(asked.read_text()).get("details"))) == is_told


# Real clients that pin a key, have their own roots or bring a certificate

NODE = """const fs = require("fs"), [how] = process.argv.slice(2), read = fs.readFileSync;
const options = {
    roots: {ca: read("ca.pem")},
    pin: {checkServerIdentity: (_, seen) =>
        seen.raw.equals(read("server.der")) ? undefined : Error("another key")},
    certificate: {cert: read("client.pem"), key: read("client.pem")},
}[how];
require("https").get("https://api.example.com/", options, reply => {
    process.exitCode = Number(reply.statusCode != 200);
    reply.pipe(process.stdout);
});"""

PYTHON = """import http.client, ssl, sys
how = sys.argv[1]
context = ssl.create_default_context(cafile="ca.pem" if how == "roots" else None)
if how == "certificate":
    context.load_cert_chain("client.pem")
line = http.client.HTTPSConnection("api.example.com", context=context)
line.connect()
assert how != "pin" or line.sock.getpeercert(True) == open("server.der", "rb").read()
line.request("GET", "/")
reply = line.getresponse()
assert reply.status == 200
print(reply.read().decode(), end="")"""

JAVA = """import java.io.*;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import javax.net.ssl.*;
class Get {
    public static void main(String[] words) throws Exception {
        var store = KeyStore.getInstance("JKS");
        store.load(null, null);
        store.setCertificateEntry("pinned", CertificateFactory.getInstance("X.509")
            .generateCertificate(new FileInputStream("server.der")));
        var trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(store);
        var context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);
        SSLContext.setDefault(context);
        new java.net.URL("https://api.example.com/").openStream().transferTo(System.out);
    }
}"""

CURL = f"curl -fsS https://{HOST}/"
REJECTED, SILENT, DEMANDED = "rejected the run's certificate", "hung up", "client certificate"
CLIENTS = {
    "curl-roots": (f"{CURL} --cacert ca.pem", REJECTED),
    "curl-pin": (f"{CURL} --pinnedpubkey sha256//$(cat pin)", SILENT),
    "curl-certificate": (f"{CURL} --cert client.pem", DEMANDED),
    "node-roots": ("node get.js roots", SILENT),
    "node-pin": ("node get.js pin", SILENT),
    "node-certificate": ("node get.js certificate", DEMANDED),
    "python-roots": ("python3 get.py roots", REJECTED),
    "python-pin": ("python3 get.py pin", SILENT),
    "python-certificate": ("python3 get.py certificate", DEMANDED),
    "go-roots": (f"env SSL_CERT_FILE=ca.pem SSL_CERT_DIR=. GH_TOKEN=a gh api https://{HOST}/",
                 REJECTED),
    "java-pin": ("java -XX:TieredStopAtLevel=1 Get.java", REJECTED),
}


@pytest.fixture
def clients(user, internet, authority):
    """Fills the workspace, and gives the flags for it."""
    certificate, key = internet.certificate(HOST)
    public = subprocess.check_output(["openssl", "pkey", "-in", key, "-pubout", "-outform", "der"])
    digest = subprocess.check_output(["openssl", "sha256", "-binary"], input=public)
    own = authority.make("client", ["basicConstraints=CA:FALSE"], "-CA", authority.path,
                         "-CAkey", authority.key)
    shutil.copy(internet.ca, user.work / "ca.pem")
    for name, content in {"get.js": NODE, "get.py": PYTHON, "Get.java": JAVA,
                          "pin": base64.b64encode(digest),
                          "server.der": ssl.PEM_cert_to_DER_cert(Path(certificate).read_text()),
                          "client.pem": "".join(Path(part).read_text() for part in own)}.items():
        user.write(name, content)
    return [*allowing(user, internet, HOST), "--show", "client.pem"]


def serve(internet, mode=ssl.CERT_NONE, version=ssl.TLSVersion.TLSv1_3, routes={}):
    internet.name(HOST)
    context = internet.context([HOST])
    context.verify_mode, context.maximum_version = mode, version
    context.load_verify_locations(internet.ca)
    return internet.keep(WebServer(routes, internet.PUBLIC, 443, context))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_that_needs_a_tunnel_is_named_and_gets_one(user, internet, clients, client):
    command, sign = CLIENTS[client]
    program = "gh" if " gh " in command else command.split()[0]
    need(program)
    server = serve(internet, ssl.CERT_REQUIRED if sign == DEMANDED else ssl.CERT_NONE)
    said = user.sh(f"uname >&2; {command} | cat; date >&2", *clients).stderr
    assert sign in said and f"probably {program}; {ADVICE}" in said and not server.requests
    assert suggested(user) == [{**TUNNEL, "port": 443}]
    done = user.sh(command, *clients, *following_advice(user))
    assert (done.stdout, done.stderr) == ("ok\n", "")


@pytest.mark.parametrize("mode, version, status, is_advised", [
    (ssl.CERT_REQUIRED, ssl.TLSVersion.TLSv1_2, 200, True),
    (ssl.CERT_OPTIONAL, ssl.TLSVersion.TLSv1_3, 403, True),
    (ssl.CERT_OPTIONAL, ssl.TLSVersion.TLSv1_3, 200, False),
    (ssl.CERT_NONE, ssl.TLSVersion.TLSv1_3, 403, False)])
def test_a_server_that_asks_for_a_certificate(user, internet, mode, version, status, is_advised):
    serve(internet, mode, version, {"/": lambda seen: seen.reply("", status)})
    said = user.sh(f"curl -s https://{HOST}/", *allowing(user, internet, HOST)).stderr
    assert (DEMANDED in said and ADVICE in said, bool(suggested(user))) == (is_advised,) * 2


def test_a_later_success_cancels_the_advice(user, internet):
    serve(internet, ssl.CERT_OPTIONAL, routes={"/shut": lambda seen: seen.reply("", 401)})
    said = user.sh(f"curl -s https://{HOST}/shut; curl -s https://{HOST}/",
                   *allowing(user, internet, HOST)).stderr
    assert "but failed" not in said and "tunnel" in user.events("connect")[1]
    assert not suggested(user)
    assert "can work without a tunnel" in user.motte("log", "last").stdout


def test_another_authority_is_not_advised_for_a_wrong_name(user, internet):
    internet.web(OTHER)
    internet.name(HOST)
    said = user.sh(CURL, *allowing(user, internet, HOST), status=22).stderr
    assert "its certificate is refused" in said and "network.ca" not in said


@pytest.mark.parametrize("protocol", ["--http1.1", "--http2"])
def test_nginx_demands_a_certificate(user, internet, clients, protocol):
    certificate, key = internet.certificate(HOST)
    internet.name(HOST)
    (settings := internet.folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c; uwsgi_temp_path d;
            scgi_temp_path e; access_log off;
            server {{
                listen {internet.PUBLIC}:443 ssl http2; return 200 ok;
                ssl_certificate {certificate}; ssl_certificate_key {key};
                ssl_verify_client on; ssl_client_certificate {internet.ca};
            }}
        }}""")
    internet.daemon("nginx", "-p", internet.folder, "-e", "stderr", "-c", settings, port=443)
    command = f"{CURL} {protocol} --cert client.pem"
    assert f"probably curl; {ADVICE}" in user.sh(command, *clients, status=22).stderr
    assert user.sh(command, *clients, *following_advice(user)).stdout == "ok"


def test_another_protocol_than_http(user, internet):
    internet.name(HOST)
    internet.tcp(echo, 443, tls=[HOST], alpn=["mqtt"])
    command = f"openssl s_client -alpn mqtt -connect {HOST}:443"
    flags = allowing(user, internet, HOST)
    assert f"other than HTTP; the program was probably openssl; {ADVICE}" in user.sh(
        command, *flags, status=1).stderr
    assert "ALPN protocol: mqtt" in user.sh(command, *flags, *following_advice(user)).stdout


def test_a_server_that_the_gateway_does_not_trust_needs_no_tunnel(user, internet):
    serve(internet)
    said = user.sh(CURL, "--allow", HOST, status=22).stderr
    assert "network.ca" in said and "tunnel" not in said and not suggested(user)
    assert "`network.ca`" in user.motte("suggest", "last").stdout


def test_no_tunnel_is_suggested_past_a_guard(user, internet, clients):
    serve(internet)
    said = user.sh(CLIENTS["curl-roots"][0], *clients, "--secret", f"TOKEN@{HOST}", env=TOKEN,
                   status=60).stderr
    assert "`tunnel: true` cannot help" in said and not suggested(user)
    assert "$SSL_CERT_FILE" in user.motte("suggest", "last").stdout


def test_a_rejection_before_an_approval_is_a_denial(user, internet, clients):
    said = user.sh(CLIENTS["curl-roots"][0], "--show", "client.pem",
                   *allowing(user, internet, egress="ask"), status=60).stderr
    assert ADVICE in said and denials(user, "connect") == [(HOST, 443, "unlisted")]
    assert suggested(user) == [{**TUNNEL, "port": 443}]


def test_a_tools_client_is_named_and_gets_no_rule_for_the_agent(user, internet, clients):
    serve(internet)
    tool = user.policy(tools={"curl": {"sandbox": {"network": {"allow": [HOST]}}}})
    said = user.sh(CLIENTS["curl-roots"][0], "--show", "client.pem", *tool, status=60).stderr
    assert "for the tool curl" in said and f"probably curl; {ADVICE}" in said
    assert not suggested(user) and "tools.curl" in user.motte("suggest", "last").stdout


def test_a_program_that_has_ended_is_not_blamed(user, internet, clients):
    serve(internet)
    user.write("get.py", f"import os; os.system('{CURL}; /bin/true')\n{PYTHON}")
    said = user.sh("python3 get.py pin", *clients, status=1).stderr
    assert "probably python3" in said and "curl" not in said


@pytest.mark.parametrize("boundary, words", [
    ("process", "probably curl"), ("gvisor", "the last program to start was curl"),
    *[("microvm", "the last program to start was curl")] * SOAK])
def test_behind_other_boundaries(user, internet, clients, boundary, words):
    serve(internet)
    flags = make_ready(user) if boundary == "microvm" else ["--boundary", boundary]
    # A guest's execs are reported a little later, so the client has something else to do first.
    done = user.sh(f"{CURL} --next -sS --cacert ca.pem https://{HOST}/", *clients, *flags,
                   status=60)
    assert done.stdout == "ok\n" and f"{words}; {ADVICE}" in done.stderr


# Spare connections


def test_a_pools_spare_connection_is_no_rejection(user, internet):
    internet.web(HOST, OTHER)
    box = Remote(user, *allowing(user, internet, HOST, OTHER))
    with box.tls(HOST):
        assert box.ask(HOST).status == 200
    box.tls(OTHER).close()
    said = box.end()
    assert HOST not in said and f"{OTHER}:443: the client hung up" in said
