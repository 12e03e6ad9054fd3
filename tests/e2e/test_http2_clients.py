"""Real HTTP/2 clients and servers, and gRPC, with a brokered secret."""
import json
import os
import subprocess

import pytest

from conftest import need
from remote import attempts, denials
from services import Nginx

HOST = "app.example.com"
TOKEN = "made-up-token-5c1f0e7a92b4"
COVERED = "*" * len(TOKEN)
BEARER = '-H "authorization: Bearer $TOKEN"'


def run(user, internet, script, port=443, deny=()):
    network = {"ca": [internet.ca], "deny": deny}
    return user.sh(f"set -e\n{script}", "-q", "--secret", f"TOKEN@{HOST}:{port}",
                   *user.policy(network=network), env={"TOKEN": TOKEN}).stdout


# nginx ends an HTTP/2 connection after 1,000 requests, with others under way.
@pytest.mark.parametrize("flags", ["-m 50", "--h1"])
def test_h2load_and_nginx(user, internet, flags):
    need("h2load")
    nginx = Nginx(internet, HOST, TOKEN)
    said = run(user, internet, f"h2load -n 2500 -c 2 {flags} {BEARER} https://{HOST}/whoami")
    assert "2500 succeeded, 0 failed" in said and "2500 2xx" in said
    assert {tuple(seen.values()) for seen in nginx.requests()} == {("HTTP/2.0", f"Bearer {TOKEN}")}


def test_h2load_and_an_http1_server(user, internet):
    need("h2load")
    site = internet.web(HOST)
    said = run(user, internet, f"h2load -n 400 -m 100 {BEARER} https://{HOST}/")
    assert "400 2xx" in said and len(site.requests) == 400 and site.connections < 128


def test_nghttp_and_curl_move_large_files(user, internet):
    need("nghttp")
    nginx = Nginx(internet, HOST, TOKEN)
    user.write("large", data := os.urandom(20 << 20))
    (nginx.www / "large.tgz").write_bytes(data)
    run(user, internet, f"""nghttp {BEARER} https://{HOST}/large.tgz | cmp - large
        for version in 1.1 2; do
            curl -sSf --http$version {BEARER} https://{HOST}/large.tgz | cmp - large
        done""")


def test_curl_always_hears_why_its_upload_was_denied(user, internet):
    user.write("large", bytes(3 << 20))
    said = run(user, internet, f"""for body in x @large; do
        curl -sS -o /dev/null -w '%{{http_code}} ' --data-binary $body 'https://{HOST}/[1-40]'
        done""", deny=[{"host": HOST, "methods": ["POST"]}])
    assert said.split().count("403") == 80


NODE_SERVER = """const fs = require("fs"), [cert, key] = process.argv.slice(2);
require("http2").createSecureServer({cert: fs.readFileSync(cert), key: fs.readFileSync(key)},
  (request, reply) => { reply.write(request.headers.authorization + " "); request.pipe(reply); }
).listen(443, "11.22.33.1");"""

NODE_CLIENT = """const session = require("http2").connect(process.argv[2]);
const stream = session.request({":method": "POST", authorization: process.env.TOKEN});
stream.on("end", () => session.close()).end("node\\n").pipe(process.stdout);"""


def test_node_on_both_sides(user, internet):
    need("node")
    internet.name(HOST)
    (internet.folder / "server.js").write_text(NODE_SERVER)
    internet.daemon("node", "server.js", *internet.certificate(HOST), port=443)
    user.write("client.js", NODE_CLIENT)
    assert run(user, internet, f"""node client.js https://{HOST}
        curl -sSf --http1.1 {BEARER} -d curl https://{HOST}""") == (
        f"{COVERED} node\nBearer {COVERED} curl")


GRPC_SERVER = """import concurrent.futures, grpc, sys
def token(call):
    return dict(call.invocation_metadata())["authorization"].encode()
def unary(message, call):
    call.set_trailing_metadata([("seen", token(call).decode()), ("seen-bin", token(call))])
    return message + b" " + token(call)
def packed(message, call):
    call.set_compression(grpc.Compression.Gzip)
    return message * 1000 + token(call)
server = grpc.server(concurrent.futures.ThreadPoolExecutor(4))
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test.Echo", {
    "Unary": grpc.unary_unary_rpc_method_handler(unary),
    "Packed": grpc.unary_unary_rpc_method_handler(packed),
    "Fails": grpc.unary_unary_rpc_method_handler(
        lambda _, call: call.abort(grpc.StatusCode.NOT_FOUND, "no " + token(call).decode())),
    "Down": grpc.unary_stream_rpc_method_handler(lambda message, _: iter(message.split())),
    "Up": grpc.stream_unary_rpc_method_handler(lambda all, _: b"%d" % sum(map(len, all))),
    "Both": grpc.stream_stream_rpc_method_handler(lambda all, _: (one + b"a" for one in all)),
})])
if sys.argv[1:]:
    pair = [open(path, "rb").read() for path in sys.argv[:0:-1]]
    server.add_secure_port("11.22.33.1:443", grpc.ssl_server_credentials([pair]))
else:
    server.add_insecure_port("11.22.33.1:50051")
server.start()
server.wait_for_termination()"""

GRPC_CLIENT = """import grpc, json, os, queue, sys
secure = sys.argv[1].endswith(":443")
channel = (grpc.secure_channel(sys.argv[1], grpc.ssl_channel_credentials()) if secure
           else grpc.insecure_channel(sys.argv[1]))
given = dict(metadata=[("authorization", os.environ["TOKEN"])], timeout=20)
def failure(name):
    try:
        channel.unary_unary("/test.Echo/" + name)(b"", **given)
    except grpc.RpcError as error:
        return [error.code().name, error.details()]
reply, call = channel.unary_unary("/test.Echo/Unary").with_call(b"hello", **given)
turns = queue.Queue()
turns.put(b"")
for last in channel.stream_stream("/test.Echo/Both")(iter(turns.get, b"aaa"), **given):
    turns.put(last)
print(json.dumps(dict(
    unary=reply, trailers=dict(call.trailing_metadata()), both=last,
    down=list(channel.unary_stream("/test.Echo/Down")(b"one two", **given)),
    up=channel.stream_unary("/test.Echo/Up")(iter([bytes(1 << 20)] * 3), **given),
    packed=channel.unary_unary("/test.Echo/Packed")(b"z", **given).lstrip(b"z"),
    fails=failure("Fails"), denied=failure("Drop")), default=bytes.decode))"""


@pytest.mark.parametrize("port", [443, 50051])
def test_grpc_in_all_four_shapes(user, internet, port):
    pytest.importorskip("grpc")
    internet.name(HOST)
    (internet.folder / "server.py").write_text(GRPC_SERVER)
    internet.daemon("python3", "server.py", *internet.certificate(HOST) * (port == 443), port=port)
    user.write("client.py", GRPC_CLIENT)
    script, deny = f"python3 client.py {HOST}:{port}", [{"host": HOST, "paths": ["/*/Drop"]}]
    if port == 443:
        said, token = run(user, internet, script, deny=deny), COVERED
    else:  # a secret needs TLS
        said, token = user.sh(script, "--env", "TOKEN=none", *user.policy(
            network={"allow": [f"{HOST}:{port}"], "deny": deny})).stdout, "none"
    got = json.loads(said)
    assert got["trailers"].pop("seen-bin").startswith("\0" * 24 if port == 443 else token)
    code, text = got.pop("denied")
    assert code == "PERMISSION_DENIED" and text.startswith(f"motte: denied POST {HOST}:{port}/")
    assert got == dict(unary=f"hello {token}", trailers={"seen": token},
                       both="aaa", down=["one", "two"], up=str(3 << 20), packed=token,
                       fails=["NOT_FOUND", f"no {token}"])
    assert denials(user, "http") == [(HOST, port, "deny_rule")]
    assert len({event["path"] for event in attempts(user, "http")}) == 7


GO = """package main
import ("bytes"; "fmt"; "io"; "log"; "net/http"; "os"; "sync")
func serve(w http.ResponseWriter, r *http.Request) {
    size, _ := io.Copy(io.Discard, r.Body)
    w.Header().Set("Trailer", "Seen")
    fmt.Fprint(w, r.Proto, " ", size, " ", r.Trailer.Get("Sum"))
    w.Header().Set("Seen", r.Header.Get("Authorization"))
}
func main() {
    if len(os.Args) > 2 {
        log.Fatal(http.ListenAndServeTLS("11.22.33.1:443", os.Args[1], os.Args[2],
                                         http.HandlerFunc(serve)))
    }
    var all sync.WaitGroup
    for i := 0; i < 200; i++ {
        all.Add(1)
        go func() {
            defer all.Done()
            request, _ := http.NewRequest("PUT", os.Args[1], bytes.NewReader(make([]byte, 300000)))
            request.ContentLength, request.Trailer = -1, http.Header{"Sum": {"7"}}
            request.Header.Set("Authorization", os.Getenv("TOKEN"))
            reply, err := http.DefaultClient.Do(request)
            if err != nil { log.Fatal(err) }
            body, _ := io.ReadAll(reply.Body)
            fmt.Println(reply.Proto, string(body), reply.Trailer.Get("Seen"))
        }()
    }
    all.Wait()
}"""


@pytest.mark.soak
@pytest.mark.parametrize("near, far", [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_go_in_every_mix(user, internet, near, far):
    need("go")
    internet.name(HOST)
    (internet.folder / "peer.go").write_text(GO)
    subprocess.run(["go", "build", "peer.go"], check=True,
                   **internet.options({"CGO_ENABLED": "0", "GOPROXY": "off"}))
    user.write("peer", (internet.folder / "peer").read_bytes())
    internet.daemon("env", f"GODEBUG=http2server={far - 1}", "./peer",
                    *internet.certificate(HOST), port=443)
    said = run(user, internet,
               f"chmod +x peer; GODEBUG=http2client={near - 1} ./peer https://{HOST}")
    names = {1: "HTTP/1.1", 2: "HTTP/2.0"}
    assert said.splitlines() == [f"{names[near]} {names[far]} 300000 7 {COVERED}"] * 200
