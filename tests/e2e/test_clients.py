"""Real clients reach real servers through the gateway, with no proxy variables."""
import json
import shutil

import pytest

import indexes
from conftest import need, wait_for
from services import Nginx, Repository, postgresql

HOST = "app.example.com"
TOKEN = "made-up-token-5c1f0e7a92b4"


class Route:
    """One of three ways for a policy to treat HOST. In each, a script has a $TOKEN to send."""

    def __init__(self, kind, user, internet):
        self.kind = kind
        self.denied = kind == "denied"
        self.user = user
        self.internet = internet

    def run(self, script, trust=":", port=443, more=()):
        """Only a tunnelled client may run `trust`, which hands it the origin's CA in $CA."""
        user = self.user
        rule = HOST if port == 443 else f"{HOST}:{port}"
        if self.kind == "tunnelled":
            shutil.copy(self.internet.ca, user.work / "ca.pem")
            script = f"CA=$PWD/ca.pem; {trust}\n{script}"
        flags = {
            "tunnelled": ["--env", "TOKEN", "--tunnel", rule],
            "inspected": ["--secret", f"TOKEN@{HOST}",
                          *user.policy(network={"ca": [self.internet.ca]})],
            "denied": ["--env", "TOKEN", "--allow", rule.replace("app.", "other.")],
        }[self.kind]
        done = user.sh(f"set -e; if env | grep -i '^[a-z]*_proxy='; then exit; fi\n{script}", "-q",
                       *flags, *more, env={"TOKEN": TOKEN}, status=None)
        assert (done.returncode != 0) == self.denied, (done.stdout, done.stderr)
        check_record(user, self.internet, HOST, port, self.denied)
        assert bool(user.events("http")) == (self.kind == "inspected") or self.denied
        return done


def check_record(user, internet, host, port, denied):
    decisions = {event["decision"] for event in user.events()
                 if (event.get("host"), event.get("port")) == (host, port)}
    assert decisions == {"deny" if denied else "allow"}
    assert set(internet.lookups) == (set() if denied else {host})


@pytest.fixture(params=["tunnelled", "inspected", "denied"])
def route(request, user, internet):
    return Route(request.param, user, internet)


@pytest.fixture
def nginx(internet):
    return Nginx(internet, HOST, TOKEN)


plain_tcp = pytest.mark.parametrize("route", ["tunnelled", "denied"], indirect=True)

URLLIB = """import os, ssl, sys, urllib.request
context = ssl.create_default_context()
context.verify_flags |= %s
request = urllib.request.Request(sys.argv[1])
request.add_header("Authorization", "Bearer " + os.environ["TOKEN"])
print(urllib.request.urlopen(request, context=context).read().decode(), end="")"""

REQUESTS = """import os, sys, requests
reply = requests.get(sys.argv[1], headers={"Authorization": "Bearer " + os.environ["TOKEN"]})
reply.raise_for_status()
print(reply.text, end="")"""

FETCH = """const headers = {Authorization: `Bearer ${process.env.TOKEN}`};
const reply = await fetch(process.argv[2], {headers});
if (!reply.ok) throw Error(reply.status);
process.stdout.write(await reply.text());"""

JAVA = """import java.net.URI;
import java.net.http.*;
class Get {
    public static void main(String[] words) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(words[0]))
            .header("Authorization", "Bearer " + System.getenv("TOKEN")).build();
        var reply = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        if (reply.statusCode() != 200) throw new Exception("status " + reply.statusCode());
        System.out.print(reply.body());
    }
}"""

# The command, the source that it runs, and how it comes to trust another CA.
CLIENTS = {
    "curl": ('curl -fsS --compressed -H "Authorization: Bearer $TOKEN"', None,
             "export CURL_CA_BUNDLE=$CA"),
    "wget": ('wget -nv -O - --header "Authorization: Bearer $TOKEN"', None,
             "echo ca_certificate=$CA > /tmp/wgetrc; export WGETRC=/tmp/wgetrc"),
    "urllib": ("python3 get.py", URLLIB % 0, "export SSL_CERT_FILE=$CA"),
    "strict": ("python3 get.py", URLLIB % "ssl.VERIFY_X509_STRICT", "export SSL_CERT_FILE=$CA"),
    "requests": ("python3 get.py", REQUESTS, "export REQUESTS_CA_BUNDLE=$CA"),
    "fetch": ("node get.mjs", FETCH, "export NODE_EXTRA_CA_CERTS=$CA"),
    "java": ("java -XX:TieredStopAtLevel=1 Get.java", JAVA,
             "keytool -importcert -noprompt -file $CA -keystore /tmp/roots -storepass made-up\n"
             "export JAVA_TOOL_OPTIONS='-Djavax.net.ssl.trustStore=/tmp/roots "
             "-Djavax.net.ssl.trustStorePassword=made-up'"),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_request(user, nginx, route, client):
    command, source, trust = CLIENTS[client]
    need(command.split()[0])
    if source:
        user.write(command.split()[-1], source)
    done = route.run(f"{command} https://{HOST}/whoami", trust)
    if route.denied:
        assert "403" in done.stderr and not nginx.requests()
        return
    shown = TOKEN if route.kind == "tunnelled" else "*" * len(TOKEN)
    assert done.stdout == f"you are Bearer {shown}"
    assert [seen["authorization"] for seen in wait_for(nginx.requests)] == [f"Bearer {TOKEN}"]


def test_curl_speaks_http2(nginx, route):
    need("curl")
    done = route.run(f"curl -sS --fail-with-body --http2 https://{HOST}/whoami",
                     "export CURL_CA_BUNDLE=$CA")
    assert done.stdout.startswith("motte:" if route.denied else "you are")
    assert [seen["protocol"] for seen in nginx.requests()] == ["HTTP/2.0"] * (not route.denied)


# git sends a pack of over a mebibyte in chunks.
CLONE_AND_PUSH = """git clone -q %s /tmp/first; cd /tmp/first; cat README
head -c 3000000 /dev/urandom > large; git add large
git -c user.name=Ada -c user.email=ada@example.com commit -qm second; git push -q
git clone -q $(git remote get-url origin) /tmp/second; cmp large /tmp/second/large"""


@pytest.mark.parametrize("route, login", [
    ("tunnelled", "ada:$TOKEN@"), ("inspected", "ada:$TOKEN@"), ("inspected", ""),
    ("denied", "ada:$TOKEN@")], indirect=["route"])
def test_git_over_https(internet, nginx, route, login):
    repository = Repository(internet)
    repository.serve_nginx()
    done = route.run(CLONE_AND_PUSH % f"https://{login}{HOST}/project.git",
                     "export GIT_SSL_CAINFO=$CA")
    if route.denied:
        assert "remote: motte:" in done.stderr and not nginx.requests()
    else:
        assert (done.stdout, repository.subject()) == ("hello\n", "second")


@plain_tcp
def test_git_over_ssh(user, internet, route):
    repository = Repository(internet)
    key, host_key, log = repository.serve_ssh(HOST)
    user.write("key", key, 0o600)
    user.write("known", f"{HOST} {host_key}")
    done = route.run('export GIT_SSH_COMMAND="ssh -i $PWD/key -o UserKnownHostsFile=$PWD/known"\n'
                     + CLONE_AND_PUSH % f"git@{HOST}:project.git", port=22, more=["--show", "key"])
    assert ("Connection from" in log.read_text()) != route.denied
    if route.denied:
        assert "Connection refused" in done.stderr
    else:
        assert (done.stdout, repository.subject()) == ("hello\n", "second")


def test_pip(nginx, route):
    indexes.for_pip(nginx.www)
    done = route.run(f"""python3 -m pip install -q --disable-pip-version-check --retries 0 \
        --target /tmp/site --index-url https://ada:$TOKEN@{HOST}/simple greeting
        python3 /tmp/site/greeting.py""", "export PIP_CERT=$CA REQUESTS_CA_BUNDLE=$CA")
    assert (done.stdout, bool(nginx.requests())) == (("", False) if route.denied else
                                                     ("hello\n", True))


def test_npm(user, nginx, route):
    need("npm")
    indexes.for_npm(nginx.www, f"https://{HOST}")
    user.write("package.json", "{}")
    user.write(".npmrc", f"registry=https://{HOST}/\n//{HOST}/:_authToken=${{TOKEN}}\n"
               "audit=false\nupdate-notifier=false\nfetch-retries=0\n")
    done = route.run("npm install @acme/greeting >&2; node -r @acme/greeting -e ''",
                     "export npm_config_cafile=$CA")
    if route.denied:
        assert "E403" in done.stderr and not nginx.requests()
    else:
        assert done.stdout == "hello\n"


@plain_tcp
def test_psql(internet, route):
    log = postgresql(internet, HOST, TOKEN)
    done = route.run(f"""for mode in disable verify-full; do
        PGPASSWORD=$TOKEN psql "postgresql://ada@{HOST}/postgres?sslmode=$mode" -Atc \
            'select ssl from pg_stat_ssl where pid = pg_backend_pid()'
        done""", "export PGSSLROOTCERT=$CA", port=5432)
    assert ("connection received" in log.read_text()) != route.denied
    if route.denied:
        assert "Connection refused" in done.stderr
    else:
        assert done.stdout == "f\nt\n"


WEBSOCKET_SERVER = """import asyncio, ssl, sys, websockets
async def echo(peer):
    print(peer.request_headers["Authorization"], flush=True)
    await peer.send("welcome")
    async for message in peer:
        await peer.send(message)
async def main(address, certificate, key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    await (await websockets.serve(echo, address, 443, ssl=context)).serve_forever()
asyncio.run(main(*sys.argv[1:]))"""

WEBSOCKET_CLIENT = """import asyncio, os, sys, websockets
async def main():
    headers = {"Authorization": "Bearer " + os.environ["TOKEN"]}
    async with websockets.connect(sys.argv[1], extra_headers=headers) as peer:
        print(await peer.recv())
        # "made" could be the start of the secret, and must still arrive without a next message.
        for message in ("", "made", os.urandom(500_000)):
            await peer.send(message)
            assert await asyncio.wait_for(peer.recv(), 10) == message
        await asyncio.wait_for(await peer.ping(), 10)
    print(peer.close_code)
asyncio.run(main())"""


def test_a_websocket(user, internet, route):
    pytest.importorskip("websockets")
    internet.name(HOST)
    log = internet.daemon("python3", "-c", WEBSOCKET_SERVER, internet.PUBLIC,
                          *internet.certificate(HOST), port=443)
    user.write("talk.py", WEBSOCKET_CLIENT)
    done = route.run(f"python3 talk.py wss://{HOST}/", "export SSL_CERT_FILE=$CA")
    if route.denied:
        assert "HTTP 403" in done.stderr and not log.read_text()
    else:
        assert (done.stdout, log.read_text()) == ("welcome\n1000\n", f"Bearer {TOKEN}\n")


@pytest.mark.parametrize("brokered", ["api.github.com", "other.example.com"])
def test_gh(user, internet, brokered):
    issues = {"totalCount": 1, "nodes": [{"number": 7, "title": "It leaks", "state": "OPEN"}]}
    answer = json.dumps({"data": {"repository": {"hasIssuesEnabled": True, "issues": issues}}})
    mock = internet.web("api.github.com", routes={"/graphql": lambda request: request.reply(
        answer, headers={"Content-Type": "application/json"})})
    denied = brokered != "api.github.com"
    done = user.motte("run", *user.policy(network={"ca": [internet.ca]}),
                      "--secret", f"GH_TOKEN@{brokered}", "--", need("gh"), "issue", "list",
                      "--repo", "acme/widgets", env={"GH_TOKEN": TOKEN}, status=int(denied))
    check_record(user, internet, "api.github.com", 443, denied)
    if denied:
        assert "403" in done.stderr and mock.connections == 0
    else:
        assert done.stdout.startswith("7\tOPEN\tIt leaks")
        assert {seen.headers["Authorization"] for seen in mock.requests} == {f"token {TOKEN}"}


def test_chromium_trusts_an_inspected_route(user, internet):
    site = internet.web(HOST)
    network = {"allow": [{"host": HOST, "methods": ["GET"]}], "ca": [str(internet.ca)]}
    done = user.motte("run", *user.policy(network=network), need("chromium"), "--headless",
                      "--no-sandbox", "--disable-background-networking", "--dump-dom",
                      f"https://{HOST}/page")
    assert ">ok\n<" in done.stdout and site.requests[0].path == "/page"
