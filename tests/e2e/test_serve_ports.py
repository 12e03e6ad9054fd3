"""`motte serve` as a proxy to the ports of its boxes: names, tokens, streams and TLS."""
import hashlib
import http.client
import http.server
import json
import os
import shlex
import threading
from pathlib import Path

import pytest

from conftest import need, wait_for
from serving import CLIENTS, KEY, Server, output
from test_boxes import wall

APP = Path(__file__).with_name("port_server.py").read_text()
UPGRADE = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: a2V5\r\n"


def listening(box, port=3000, address="127.0.0.1"):
    events = box.start(f"exec python3 -c {shlex.quote(APP)} {address} {port}")
    while b"listening" not in output([next(events)]):
        pass
    return box


def seen(response):
    assert response.status == 200, response.read()
    return json.load(response)


def websocket(box, port=3000):
    line = box.server.dial()
    line.sendall(f"GET / HTTP/1.1\r\nHost: {box.host(port)}\r\n{UPGRADE}\r\n".encode())
    return line


def says_hello(line):
    """Whether a WebSocket has opened, and echoes."""
    with line.makefile("rb") as replies:
        if b" 101 " not in replies.readline():
            return False
        while replies.readline().strip():
            pass
        line.sendall(b"\x81\x85\0\0\0\0hello")
        return replies.read(7) == b"\x81\x05hello"


@pytest.mark.parametrize("boundary", ["container", "process", *(
    pytest.param(name, marks=pytest.mark.soak) for name in ["gvisor", "microvm"])])
def test_a_port_is_the_boxs_own_and_never_the_hosts(user, boundary):
    hosts = [http.server.HTTPServer(("0.0.0.0", 0), http.server.SimpleHTTPRequestHandler)
             for _ in range(2)]
    for host in hosts:
        threading.Thread(target=host.serve_forever, args=[0.01], daemon=True).start()
    granted, other = (host.server_port for host in hosts)
    flags = [flag for flag in wall(user, boundary) if flag == "--emulate"]
    server = Server(user, *flags, *user.policy(boundary=boundary,
                                               network={"allow": [f"localhost:{granted}"]}))
    box = listening(listening(server.create()), 3001, "::1")
    assert box.domain == f"motte.localhost:{server.port}"
    body = os.urandom(3 << 20)
    for port in 3000, 3001:
        assert seen(box.visit(port, "/a?b=c", "POST", body))["sha256"] == \
            hashlib.sha256(body).hexdigest()
        assert says_hello(websocket(box, port))
    assert box.visit(3000, "/echo", "POST", body).read() == body
    assert box.run(f"curl -so /dev/null -w %{{http_code}} localhost:{granted}") == "200"
    for port, reason in [(granted, "motte listens on it"), (other, "nothing in the box listens"),
                         (server.port, "nothing in the box listens")]:
        response = box.visit(port)
        assert response.status == 502 and reason in json.load(response)["message"]
    for host in hosts:
        host.shutdown()


@pytest.mark.ordinary
def test_a_request_for_a_port_never_gets_the_servers_routes(user):
    server = Server(user)
    box, other = listening(server.create()), server.create()
    by_headers = {"E2b-Sandbox-Id": box.id, "E2b-Sandbox-Port": "3000"}
    for naming in [by_headers, {"Host": box.host(3000)}, {"Host": box.host(3000).upper()},
                   {"Host": f"3000-{box.id}.example.com"},
                   {"Host": box.host(3000), **other.headers, "E2b-Sandbox-Port": "49983"}]:
        for method, path in [("GET", "/health"), ("GET", "/metrics"), ("DELETE", box.path),
                             ("GET", "/files?path=/etc/passwd")]:
            got = seen(server.open(method, path, None, {
                "X-API-Key": KEY, "Authorization": f"Bearer {KEY}", "X-Own": "kept",
                "X-Access-Token": box.headers["X-Access-Token"],
                "E2B-Traffic-Access-Token": box.traffic_token, **naming}))
            assert (got["method"], got["path"]) == (method, path)
            assert got["headers"].keys() == {"host", "accept-encoding", "x-own"}
    own = seen(box.visit(3000, X_API_Key="the app's", Authorization="Bearer its own"))["headers"]
    assert (own["x-api-key"], own["authorization"]) == ("the app's", "Bearer its own")
    for host, status in [(box.host(0), 400), (box.host(65536), 400), (box.host(49983), 501),
                         (f"3000-unknown.{box.domain}", 502), (f"api.{box.domain}", 200)]:
        assert server.ask("GET", "/sandboxes", headers={"Host": host})[0] == status
    token = box.headers["X-Access-Token"]
    assert b"root:" in box.visit(49983, "/files?path=/etc/passwd", X_Access_Token=token).read()
    assert other.visit(49983, "/files?path=/etc/passwd", X_Access_Token=token).status == 401
    box.kill()
    assert json.load(box.visit(3000)) == {"code": 502, "message": "The sandbox was not found",
                                          "sandboxId": box.id, "port": 3000}


@pytest.mark.ordinary
def test_who_needs_a_traffic_token(user):
    def needs_token(box, port=3000, **headers):
        assert box.visit(port, e2b_traffic_access_token=box.traffic_token, **headers).status == 200
        status = box.visit(port, **headers).status
        assert box.visit(port, e2b_traffic_access_token="0" * 40, **headers).status == status
        return {200: False, 403: True}[status]

    server = Server(user)
    box = listening(listening(server.create()), 49999)
    private = listening(server.create(network={"allowPublicTraffic": False}))
    assert not needs_token(box) and needs_token(box, 49999) and needs_token(private)
    assert private.visit(3000, e2b_traffic_access_token=box.traffic_token).status == 403
    for origin in [f"http://{box.host(3000)}", f"https://{box.host(8000)}", "http://localhost:80"]:
        assert not needs_token(box, Origin=origin)
    for origin in [f"http://{private.host(3000)}", "https://page.example.com", "null",
                   f"http://3000-{box.id}.example.com"]:
        assert needs_token(box, Origin=origin)
    assert needs_token(box, Host=f"3000-{box.id}.rebound.example.com")
    assert needs_token(box, X_Forwarded_For="192.0.2.1")

    wide = Server(user, "--listen", "0.0.0.0:0")
    assert needs_token(listening(wide.create(network={"allowPublicTraffic": True})))
    public = Server(user, "--listen", "0.0.0.0:0", "--public-ports")
    box = listening(listening(public.create()), 49999)
    assert not needs_token(box, Origin="https://page.example.com") and needs_token(box, 49999)
    assert needs_token(listening(public.create(network={"allowPublicTraffic": False})))


@pytest.mark.root
def test_another_user_of_the_machine_needs_the_token(user):
    box = listening(Server(user).create())
    curl = [need("curl"), "-so", "/dev/null", "-w", "%{http_code}", f"http://{box.host(3000)}"]
    stranger = ["setpriv", "--reuid", "54322", "--regid", "54322", "--clear-groups", *curl]
    token = ["-H", f"E2b-Traffic-Access-Token: {box.traffic_token}"]
    assert [user.host(*argv).stdout for argv in [curl, stranger, stranger + token]] == \
        ["200", "403", "200"]


@pytest.mark.ordinary
def test_a_boxs_reply_cannot_answer_a_later_request(user):
    server = Server(user)
    box = listening(server.create())
    forged = b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged"
    line = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    line.connect()
    line.auto_open = False

    def replying(reply, path="/raw"):
        line.request("POST", path, reply, {"Host": box.host(3000)})
        response = line.getresponse()
        return response.status, response.read()

    for reply, status in [
            (b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", 200),
            (b"HTTP/1.1 204 OK\r\nContent-Length: 44\r\n\r\n", 204),
            (b"HTTP/1.1 304 OK\r\nTransfer-Encoding: chunked\r\n\r\n", 304),
            (b"HTTP/1.1 103 Soon\r\n\r\nHTTP/1.1 999 OK\r\nContent-Length: 0\r\n\r\n", 999),
            (b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 502),
            (b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 502),
            (b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", 502),
            (b"HTTP/1.1 200 OK\r\nA: " + b"a" * 70000, 502), (b"SSH-2.0\r\n", 502)]:
        got = replying(reply + forged)
        assert got[0] == status and b"forged" not in got[1], reply[:80]
        line.request("GET", "/health")
        assert json.load(line.getresponse()) == {"status": "ok"}
    assert replying(b"HTTP/1.0 200 OK\r\n\r\nto the end", "/raw-and-close")[1] == b"to the end"
    assert replying(b"", "/raw-and-close")[0] == 502
    with pytest.raises(http.client.IncompleteRead):
        replying(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n",
                 "/raw-and-close")


@pytest.mark.ordinary
def test_bodies_stream_both_ways_and_connections_are_used_again(user):
    server = Server(user)
    box = listening(server.create(network={"maskRequestHost": "inner.example.com:${PORT}"}))
    with server.dial() as line, line.makefile("rb") as replies:
        line.sendall(f"POST /echo HTTP/1.1\r\nHost: {box.host(3000)}\r\n"
                     "Transfer-Encoding: chunked\r\n\r\n".encode())
        for word in b"one", b"two":
            line.sendall(b"3\r\n%s\r\n" % word)
            assert word + b"\r\n" in replies
    visits = [seen(box.visit(3000)) for _ in range(20)]
    assert len({visit["from"] for visit in visits}) < 10
    assert visits[0]["headers"]["host"] == "inner.example.com:3000"
    assert visits[0]["headers"]["x-forwarded-host"] == box.host(3000)
    head = box.visit(3000, "/page", "HEAD")
    assert int(head.headers["Content-Length"]) == len(box.visit(3000, "/page").read())
    assert server.ask("POST", "/sandboxes", {"network": {"maskRequestHost": "a\r\nb: c"}})[0] == 400

    large = os.urandom(40 << 20)
    unread = box.visit(3000, "/echo", "POST", large)
    wait_for(lambda: server.metric("motte_buffered_bytes") > 250000)
    assert seen(box.visit(3000)) and server.metric("motte_buffered_bytes") < 4 << 20
    assert unread.read() == large

    box.kill()
    [first] = [event for event in user.events("action") if event.get("action") == "port"]
    [totals] = [event for event in user.events("action") if event.get("action") == "traffic"]
    assert first["port"] == 3000 and totals["ports"]["3000"]["requests"] == 25
    assert totals["ports"]["3000"]["bytes_in"] == len(large) + 6
    assert "port 3000" in user.motte("log", "last").stdout


@pytest.mark.ordinary
def test_connections_past_the_limit_wait_and_leave_room_for_commands(user):
    server = Server(user)
    box = listening(server.create())
    lines = [websocket(box) for _ in range(64)]
    assert all(says_hello(line) for line in lines)
    waiting = websocket(box)
    assert box.run("echo room") == "room\n"
    waiting.setblocking(False)
    with pytest.raises(BlockingIOError):
        waiting.recv(1)
    waiting.settimeout(60)
    lines.pop().close()
    assert says_hello(waiting)
    box.kill()
    assert [line.recv(1) for line in lines] == [b""] * 63


def serve_in_js(port):
    return f"""
      await box.files.write('app.py', {json.dumps(APP)});
      await new Promise(onStdout => box.commands.run('python3 app.py 0.0.0.0 {port}',
                                                     {{background: true, onStdout}}));"""


@pytest.mark.ordinary
def test_https_works_with_no_setting_and_with_a_given_certificate(user):
    script = f"""
      const box = await Sandbox.create();
      {serve_in_js(3000)}
      const body = Buffer.alloc(5 << 20, 'motte');
      const echo = await fetch(`https://${{box.getHost(3000)}}/echo`, {{method: 'POST', body}});
      assert(body.equals(Buffer.from(await echo.arrayBuffer())));
      assert.match(await (await fetch(await box.downloadUrl('app.py'))).text(), /web server/);"""
    Server(user).process.terminate()
    local = user.state / "tls/localhost.crt"
    first = local.read_text()
    Server(user).js(script, {"NODE_EXTRA_CA_CERTS": str(local)})
    assert local.read_text() == first

    key, certificate = user.work / "tls.key", user.work / "tls.crt"
    user.host(need("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "group:P-256", "-nodes",
              "-keyout", key, "-out", certificate, "-subj", "/CN=test",
              "-addext", "subjectAltName=DNS:*.boxes.localhost")
    flags = ["--tls-certificate", certificate, "--tls-key", key, "--listen", "8443",
             "--domain", "Boxes.localhost:8443"]
    server = Server(user, *flags, *user.policy(filesystem={"read": ["."]}))
    assert server.env["E2B_API_URL"] == "https://api.boxes.localhost:8443"
    server.js(script + f"""
      assert.deepEqual([await box.files.exists('{certificate}'),
                        await out(box, 'cat {key} 2>/dev/null; true')], [true, '']);""", {
        "NODE_EXTRA_CA_CERTS": str(certificate), "E2B_DOMAIN": "boxes.localhost:8443",
        "E2B_API_URL": "", "E2B_SANDBOX_URL": ""})
    assert server.ask("GET", "/sandboxes") == (400, {"code": 400,
                                                     "message": "this server speaks only HTTPS"})
    for wrong, reason in [(flags[:2], "both a certificate and its key"),
                          ([*flags[:3], user.state / "tls/localhost.key"], "the private key"),
                          (["--tls-certificate", "absent", *flags[2:4]], "No such file"),
                          (["--domain", "127.0.0.1"], "must be a name")]:
        assert reason in user.motte("serve", "--listen", "0", *wrong, status=125).stderr


@pytest.mark.soak
def test_the_stream_of_the_desktop_client(user):
    need("netstat")
    Server(user, *user.policy(filesystem={"writable": ["/opt/noVNC"]})).js(f"""
      const {{sandboxId}} = await Sandbox.create();
      const box = await require('@e2b/desktop').Sandbox.connect(sandboxId);
      await box.files.write([
        {{path: 'app.py', data: {json.dumps(APP)}}}, {{path: '.local/bin/x11vnc', data: ''}},
        {{path: '/opt/noVNC/utils/novnc_proxy', data: 'python3 ~/app.py 0.0.0.0 $4'}}]);
      await out(box, 'chmod +x .local/bin/x11vnc /opt/noVNC/utils/novnc_proxy');
      await box.stream.start();
      const url = new URL(box.stream.getUrl());
      assert.match((await (await fetch(url)).json()).path, /^.vnc.html/);
      const socket = await new Promise(go => require('node:https').get(url, {{headers: {{
        Connection: 'Upgrade', Upgrade: 'websocket', 'Sec-WebSocket-Key': 'a2V5',
        Origin: url.origin}}}}).on('upgrade', (reply, socket) => go(socket)));
      socket.write(Buffer.from('8182000000006869', 'hex'));
      assert.equal((await new Promise(go => socket.on('data', go))).toString('hex'), '81026869');
    """, {"NODE_EXTRA_CA_CERTS": str(user.state / "tls/localhost.crt")})


@pytest.mark.soak
def test_a_page_of_a_box_works_in_a_browser(user):
    assert Path(CLIENTS, "playwright-core").exists()
    server = Server(user)
    box = listening(server.create())
    server.js(f"""
      const browser = await require('playwright-core').chromium.launch(
        {{executablePath: '{need("chromium")}'}});
      const page = await browser.newPage();
      await page.goto('http://{box.host(3000)}/page');
      await until(async () => await page.title() === 'heard POST');
      await browser.close();""")


def test_a_box_sets_cookies_only_for_its_own_name(user):
    box = listening(Server(user).create())
    reply = (b"HTTP/1.1 204 OK\r\n"
             b"Set-Cookie: domain=1; Path=/; dOmain = motte.localhost; Secure\r\n"
             b'Clear-Site-Data: "cookies"\r\nX-Kept: yes\r\n\r\n')
    fields = box.server.open("POST", "/raw", reply, {"Host": box.host(3000)}).headers
    assert [fields[name] for name in ["Set-Cookie", "Clear-Site-Data", "X-Kept"]] == [
        "domain=1; Path=/; Secure", None, "yes"]
