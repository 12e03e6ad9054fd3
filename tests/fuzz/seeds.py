"""A few well-formed inputs for each target, from which the fuzzer finds its own."""
import gzip
import json
import re
import ssl
import struct
import zlib
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PUSH_TYPE = b"application/x-git-receive-pack-request"
COMMAND = b"1" * 40 + b" " + b"2" * 40 + b" refs/h/main\n"
PUSH = b"008a" + COMMAND[:-1] + b"\0report-status side-band-64k push-options00000005a0000PACK"


def client_hello():
    sent = ssl.MemoryBIO()
    try:
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), sent,
                                              server_hostname="example.com").do_handshake()
    except ssl.SSLWantReadError:
        return sent.read()


def frame(kind, lane=0, value=0, body=b""):
    return struct.pack("=BBHi", kind, lane, len(body), value) + body


def http2(*frames):
    """Each frame is (type, flags, stream, payload), and comes after a choice of what to do."""
    return b"".join(struct.pack("!BBIBI", number * 20, 9 + len(body), len(body) << 8 | kind, flags,
                                stream) + body
                    for number, (kind, flags, stream, body) in enumerate([(4, 0, 0, b""), *frames]))


def post(kind, body):
    return (f"\0\0POST /a/x/b?api_key=1 HTTP/1.1\r\nHost: a\r\nAuthorization: Basic YTpi\r\n"
            f"Content-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n{body}").encode()


def lines(*events):
    return "".join(json.dumps({"seq": seq, "time": "2030-01-01T00:00:00.5Z", **event}) + "\n"
                   for seq, event in enumerate(events)).encode()


FORM = "application/x-www-form-urlencoded"
PART = '--b\r\nContent-Disposition: form-data; name="a.b"; filename="f"\r\n\r\nHOLD\r\n--b--\r\n'
SHA256 = "sha256:" + "0" * 64
PLATFORM = {"os": "linux", "architecture": "amd64"}
DENIED = {"host": "a.example.com", "port": 443, "decision": "deny", "source": "gateway"}


def on_page(**message):
    return json.dumps({**message, "sessionId": "A1"}, separators=(",", ":"))


def sized(tag, body):
    """A section of a WebAssembly module, or a field of a protocol buffer."""
    return bytes([tag, len(body)]) + body


MODULE = (b"\0asm\1\0\0\0" + sized(1, b"\1\x60\0\0")
          + sized(2, b"\1\x16wasi_snapshot_preview1\x09path_open\0\0") + sized(3, b"\1\0")
          + sized(6, b"\1\x7f\0\x41\0\x0b") + sized(7, b"\1\6_start\0\1")
          + sized(9, b"\1\0\x41\0\x0b\1\1") + sized(10, b"\1\x08\0\x10\0\xfc\x0a\0\0\x0b")
          + sized(0, b"\4name" + sized(1, b"\1\1\1f")))

SEEDS = {
    "init": [
        b'\xef\xbb\xbf{"image": "example.com/a:1", // c\r\n"containerEnv": {"A": "${env:B}", '
        b'"null": 1.5, "C": "\\uffff\\"\\n"}, "remoteEnv": {"D": "${containerEnv:C:e}"},'
        b'"appPort": "127.0.0.1:80:81/tcp", "forwardPorts": [3000, "db:1"], "mounts": ["f"],}',
        b'{"build": {"dockerfile": "README", "context": ".", "args": {"A": true}, "target": "b"},'
        b'"onCreateCommand": {"a": ["pip", "b c"], "d": "cd e; sh ${localWorkspaceFolder}/f"}}',
        b'{"sandbox": {"network": {"allowedDomains": ["*.example.com", "localhost:3000"], '
        b'"deniedDomains": ["*"]}, "filesystem": {"allowWrite": ["/usr"], "denyRead": ["~/a"]}},'
        b'"permissions": {"allow": ["WebFetch(domain:example.com)"], "deny": ["Read(//a/**)"]}}'],
    "programs": [
        b"\0/bin/sh\nif A=1 sudo -E a 'b c' 2>&1; then eval \"d | e\"; fi <<-X # f\n\tX\n$(g)",
        b"\1\x7fELF" + struct.pack("=28xQ14xHH6x", 64, 56, 3)
        + b"".join(struct.pack("=I4x2Q8xQ16x", kind, at, at, 512)
                   for kind, at in ((1, 0), (2, 232), (3, 297)))
        + struct.pack("=8Q", 5, 296, 1, 9, 29, 1, 0, 0) + b"\0/absent\0liba.so\0"],
    "dotfiles": [
        b'\0{"env": {"A": "b-1"}, /* c */ "a": [{"args": ["--token", "https://u:p1@h/?key=d"],}]}',
        b'\1a.b = [1, 0x1f, 2e3, {c = \'d\'}] # e\n[[f."g"]]\nh = """\\U0001F600\\\n i"""\n'],
    "boundaries": [
        b"\0\0allow\na.example.com\nwhy", b"\0\1" + struct.pack("=3i", 3, 1, 0),
        b"\0\1" + struct.pack("=3i", 1, 2, 0) + b"/bin/sh\0sh\0-c\0",
        b"\1\1\0\0name", b"\1\1\0/a/socket", b"\1\2\0\x0c\x38\x7f\0\0\x35" + bytes(8),
        b"\1\x0a\0\x1f\x90" + bytes(19) + b"\1" + bytes(4),
        b"\2" + sized(10, b"\x20\2" + sized(66, b"/w")) + sized(18, b"./a") + sized(26, b"a"),
        b"\3" + struct.pack("=3i", 1, 2, 5) + b"/a\0a\0" + struct.pack("=3i", 2, 0, 0),
        b"\4" + MODULE,
        b'\5{"return": {}}\r\n{"event": "MIGRATION", "data": {"status": "completed"}}\r\n'],
    "console": [
        b"\x40POST /api/runs HTTP/1.1\r\nHost: 127.1.2.3:4\r\nOrigin: http://127.1.2.3:4\r\n"
        b"Authorization: Bearer s3cr3t\r\nContent-Length: 0\r\n\r\n",
        b"\x07POST /api/ticket HTTP/1.1\r\nHost: 127.1.2.3:4\r\n"
        b"Authorization: Bearer t1ck3t\r\n\r\n",
        b"\0apply\nchanges=0123456789ab@1\nsensitive=\nexpect=" + b"0" * 64,
        b"\0deny\nrun=0123456789ab\nnumber=1\nreason=no"],
    "browser": [
        b"\x40GET /?token=0123456789abcdef HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n"
        b"Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        b'\x01\x88\0\0\0\0{"id":1,\x89\x80\0\0\0\0\x80\x96\0\0\0\0"method":"Page.close"}',
        "\n".join([
            "\0" + json.dumps({"method": "Target.attachedToTarget", "params": {
                "sessionId": "A1", "targetInfo": {"type": "page", "targetId": "B2"}}}),
            on_page(method="Page.frameNavigated", params={"frame": {"url": "https://a/\ud800"}}),
            on_page(method="Page.lifecycleEvent", params={"frameId": "B2", "name": "load"}),
            on_page(id=5, result={"data": "iVBORw0KGgoAAAAA"}),
            ">" + on_page(id=1, method="Input.dispatchKeyEvent", params={"text": "a"}),
            ">" + on_page(id=2, method="Input.dispatchMouseEvent",
                          params={"type": "mouseReleased", "x": 1, "y": 2}),
            on_page(method="Page.javascriptDialogOpening", params={"type": "a", "message": "b"}),
            on_page(method="Fetch.requestPaused", params={"request": {"method": "POST"}}),
            '{"method":"Browser.downloadWillBegin","params":{"suggestedFilename":"../a.pdf"}}',
            '{"method":"Target.attachedToTarget","params":{"sessionId":"c","targetInfo":'
            '{"targetId":"B2"}},"sessionId":"a"}',
            '>{"id":3,"method":"Page.enable","sessionId":"c"}',
            '{"id":3,"result":{},"sessionId":"c"}',
            '>{"id":4,"method":"Input.a","params":{"type":"mouseReleased"},"sessionId":"c"}',
            '{"id":4,"result":{},"sessionId":"c"}',
            on_page(method="Network.webSocketCreated", params={"url": "wss://example.com/"}),
            "+", '{"method":"Target.detachedFromTarget","params":{"sessionId":"A1"}}', "-",
            *(f'{{"id":{number},"result":{{"sessionId":"d"}}}}' for number in range(12, 24)),
        ]).encode()],
    "changes": [
        b"\0\x80" + b"a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n" + b"b\na\nc\nd\ne\nf\ng\nh\ni\nx",
        b"\1" + b"100644 %s 0S\ta/b\x00100644 %s 1,120000 %s 3\tc\0" % ((b"a1" * 20,) * 3),
        b"\2tree %s\nparent 1\nauthor A <a> 1 +0000\ncommitter A\ngpgsig x\n y\n\nm" % (b"a" * 40),
        b"\3" + json.dumps({
            "trees": ["/w", "/"], "checkouts": [{"folder": ".git", "work": "", "new": True}],
            "changes": [{"path": ".git/index", "git": "index", "git_offset": 5, "checkout": 1},
                        {"path": "a", "partner": 0, "after": {"kind": "dir"}}]}).encode(),
        b"\4" + "\n".join(map(json.dumps, [
            {"version": 1, "appended": 2, "files": 2, "checkpoints": 1, "shown": 1,
             "entries": [{"number": 1, "name": "start", "file": 1}, {"file": 2}]},
            {"version": 1, "box": [{"path": "a", "after": {"kind": "dir"}, "left_out": "x"},
                                   {"path": "a/.git/HEAD", "before": {"kind": "dir"}}]},
            {"version": 1, "own": [{"path": "b", "tree": 1, "after": {"kind": "dir"}}]}
        ])).encode()],
    "api": [b'\5\x07200\n{"type": "stdout", "text": "a"}\n{"type": "error", "exit_code": 1}\n'
            b'{"type": "result", "text": "b", "png": "iVBORw0KGgoAAAAN"}\n\0',
            b"\4\7http://3000-s0123456789abcdef012.motte.localhost:${PORT}",
            f"\0\7multipart/form-data; boundary=b\n{PART}".encode(),
            b'\6\1box.0000000000000001.a.json\n{"id": "box", '
            b'"image": {"config": {}, "layers": []}, '
            b'"saved": {"run": "0123456789ab", "workspace": "/", "boundary": "", "hide": []}, '
            b'"note": {"seed": "' + b"0" * 40 + b'", "options": {"narrow": {}}}}',
            b"\1\0path=%2Fa+b&user=user",
            b'\2\0{"allow_internet_access": false, "network": {"allowOut": ["a.example.com"], '
            b'"denyOut": ["0.0.0.0/0"]}}',
            b'\3\5{"id": 1, "arguments": {"language": "python", "code": "\\"", "timeout_s": 3}}\n',
            b'\3\4{"id": "a", "arguments": {"path": "/a", "offset": 1, "limit": 2}}\n'],
    "data": [b"\0/shop/sales?select=region,sum(total)&format=csv&limit=5&offset=1",
             b"\1/shop/sales?select=name,sum(id)&where=id.in.(1,2)&group=name&order=name.desc"],
    "dns": [b"\0\1\1\0\0\1\0\0\0\0\0\0\1a\7example\3com\0\0\1\0\1",
            b"\0\1\x81\x80\0\1\0\2\0\0\0\0\1a\7example\3com\0\0\x21\0\1"
            b"\xc0\x0c\0\x21\0\1\0\0\0\5\0\x0a\0\0\0\0\0\x50\1b\xc0\x0e"
            b"\xc0\x0c\0\x10\0\1\0\0\0\5\0\4\3a=b"],
    "guest": [b"\0" + frame(8, value=2) + frame(3, value=9) + frame(1, 1, body=b"out") + frame(15),
              b"\4" + frame(17, body=b"{}") + frame(20, body=bytes(16)) + frame(8, value=2)
              + frame(1, 1, body=b"out") + frame(15),
              b"\1" + frame(12) + frame(1, 5, body=b"in") + frame(2, 5) + frame(4, 6)
              + frame(3, 0, 9),
              b"\1" + frame(5, value=1, body=b"\1" + bytes(135) + b"/\0sh\0A=b\0"),
              b"\2" + struct.pack("=Qq10I", 1, 2, 3, 0o120777, 0, 0, 0, 0, 1, 1, 1, 1) + b"abcd",
              b"\3/work\0push\0--force\0"],
    "sudo": [b"\0-EH\n-u\nme\nA=b\n--preserve-env=A,B\n-s\n--\necho\n'$x",
             b"\1-\nme\n-c\nid", b"\1-u\nme\n--\nid",
             b"\2root:x:0:0::/:/bin/sh\r\nother:x:7:7::/:\nme:x:8:"],
    "hello": [b"\x80" + client_hello()],
    "http": [post(FORM, "a=b+c&d=%41"), post("application/json", '{"a": [1, {"b": null}]}'),
             post("application/x-git-receive-pack-request", "000da b refs\0" "0000"),
             post("multipart/form-data; boundary=b", PART),
             b"\1\3HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
             b"2;x\r\nab\r\n0\r\nA: b\r\n\r\n",
             b"\1\0HTTP/1.1 200 O\0\0K\r\nA: b\r\n\r\n",
             b"\2\2\x01\x08made-up-\x89\x00\x80\x06secret",
             b"\3\0CONNECT a.example.com:22 HTTP/1.1\r\n\r\n",
             b"\0\0CONNECT a:1 HTTP/1.1\r\nContent-Length: 2\r\n\r\nab",
             b"\3\0GET http://[::2]:81/a?b HTTP/1.1\r\n\r\n",
             b"\1\0HTTP/1.1 200 OK\nA: b\n c\nContent-Length: 1, 1\nContent-Length: 1\n\na",
             b"\4\5\0\1" + zlib.compress(b"a made-up-secret", wbits=-15),
             b"\4\5\1\1\xd0\0\x10made-up-secret\3",
             b"\4\5\2\1\x28\xb5\x2f\xfd\0\x38\x71\0\0made-up-secret",
             b"\4\5\3\0\0\0\0\0\x0emade-up-secret\1\0\0\0\x16"
             + zlib.compress(b"made-up-secret"),
             b"\4\7\0\0" + gzip.compress(b"a line\n", mtime=0)
             + gzip.compress(b"made-up-secret", 0, mtime=0),
             b"\5\0\x01\x81maskA\x80\x81maskB"],
    "http2": [b"\1" + http2((1, 4, 1, b"\x83\x87\x84\1\1a\x0f\x0d\0012\x0f\x11\1a\x0f\x11\1b"),
                            (0, 0, 1, b"ab"), (1, 5, 1, b"\0\1a\1b"),
                            (1, 5, 3, b"\x82\x87\x84\1\1a"), (8, 0, 0, b"\0\1\0\0"),
                            (3, 0, 3, bytes(4))),
              b"\0" + http2((1, 4, 1, b"\x08\003100"), (1, 4, 1, b"\x88"), (0, 1, 1, b"ab"),
                            (1, 5, 3, b"\x89"), (7, 0, 0, b"\0\0\0\5" + bytes(4)))],
    "screen": [b"\x18\x50\0a notice \xc3\xa9\x1b[2J\n\x10\x1b[?1049h\x1b[2;9r\x1b7\1\x09\x14"
               b"\x0f\x1b8\x1b]0;t\a\x1b[!p\x1bc.\2\x08\x1b[?1049l"],
    "aws": [
        b"\0POST /a/../b%2F?Action=X&x HTTP/1.1\r\nHost: a\r\nX-Amz-Target: A.B\r\nAuthorization: "
        b"AWS4-HMAC-SHA256 Credential=AKIAMOTTEPLACEHOLDER/20300101/r/sts/aws4_request, "
        b"SignedHeaders=host, Signature=0\r\nContent-Length: 17\r\n\r\nAction=AssumeRole",
        b"\0GET /k?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=AKIAMOTTEPLACEHOLDER%2F"
        b"20300101%2Fr%2Fs3%2Faws4_request&a=b HTTP/1.1\r\nX-Amz-Content-Sha256: "
        b"UNSIGNED-PAYLOAD\r\n\r\n",
        b"\1\1\7" + b"1;chunk-signature=%b\r\na\r\n0;chunk-signature=%b\r\nx:y\r\n"
        b"x-amz-trailer-signature:%b\r\n\r\n" % ((b"0" * 64,) * 3),
        b'\2[profile "p"]\r\naws_access_key_id = A\naws_secret_access_key: secret\n',
        b'\2{"Version": 1, "AccessKeyId": "A", "SecretAccessKey": "secret", '
        b'"SessionToken": "a-token", "Expiration": "2030-01-01T00:00:00.1+01:00"}'],
    "ssh_agent": [b"\0\0\0\1\x0b\0\0\0\2\x14x\0\0\0\3\x0dab",
                  b"\0\0\0\x1d\x1b\0\0\0\x18session-bind@openssh.com"],
    "websocket": [b"\0\7GET /?token=key HTTP/1.1\r\nHost: localhost:1\r\nConnection: Upgrade\r\n"
                  b"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: a\r\n\r\n"
                  b"\x81\x81maskA",
                  b"\1\3\x01\x81maskA\x89\x81maskB\x80\xfe\0\1maskC\x88\x80mask"],
    "login": [f"\0{FORM}\nu=me&a.b=HOLD".encode(), b'\0application/json\n{"a": {"b": "HOLD"}}',
              ("\0multipart/form-data; boundary=b\n" + PART.replace('; filename="f"', "")).encode(),
              b"\1sid=1; Domain=.example.com; Path=/x; Max-Age=9; HttpOnly\n"
              b"a=; Expires=Thu, 01-Jan-1970 00:00:01 GMT",
              f"\2POST /t HTTP/1.1\r\nContent-Type: {FORM}\r\n\r\nrefresh=KEEP&scope=a".encode(),
              b"\2GET /?t=e30.e30.HOLD HTTP/1.1\r\nAuthorization: Bearer HOLD\r\n\r\n",
              b'\00240/a,{"b": [{"token": "Bearer HOLD"}]}',
              b'\3HTTP/1.1 200 OK\r\n\r\n{"access_token": "e30.e30.abcdef", "a": {"refresh": ""}}'],
    "meaning": [
        b'\1POST\n/graphql\napplication/json\n\n[{"query": "query A($a: T = [1]) @d { b: c(d: '
        b'\\"\\\\u0041\\") ...F } mutation B { e } fragment F on T { f }", "operationName": "A"}]',
        b'\2POST\n/graphql\napplication/graphql\n\n# a\n{ a(b: """c""") ... on T { d } }',
        b"\1MOVE\n/a?x-amz-copy-source=/c/k%3FversionId=1\n\n\nhttps://b.s3.example.com/b",
        b'\2POST\n/?delete\n\n\n<?xml version="1.0" encoding="UTF-8"?><Delete xmlns="a">'
        b"<Object><Key>a&amp;b</Key><VersionId>1</VersionId></Object></Delete>",
        b"\3GET\n/graphql?query=%7Ba%7D&extensions={}\n\n\n",
        b"\4POST\n/a/git-receive-pack\n" + PUSH_TYPE + b"\n\n" + PUSH,
        b"\5POST\n/a/git-receive-pack\n" + PUSH_TYPE + b"\ngzip\n" + gzip.compress(PUSH),
        b"\6POST\n/a/git-receive-pack\n" + PUSH_TYPE + b"\n\n000fpush-cert\0\n0005\n0062" + COMMAND
        + b"0012push-cert-end\n0000",
        b"\1POST\n/?_method=put\n\n\na=b&+%5fmethod[]=%u0044ELETE;c",
        b'\2POST\n/\napplication/json\n\n{"a": ["\\\\\\"", {}], "\\u005fmethod": "put"}',
        b"\3POST\n/\napplication/json\ngzip\n" + gzip.compress(b'{"_method": "put"}'),
        b"\4POST\n/\nmultipart/form-data; boundary=b\n\n--b\r\n"
        b'Content-Disposition: form-data; name="_method"\r\n\r\nput\r\n--b--\r\n'],
    "dockerfile": [b"# escape=`\nARG A=a.b\nFROM --platform=x $A AS b\n"
                   b"ENV B='c' `\n# d\n C=\"$A\"\n"
                   b"USER ${A%%.*}${A#a}${A//./-}${B:-${A:+x}}${A?y}\nCMD [\"a\"]\n",
                   b"ONBUILD RUN <<-'A' << B\n\t$A\n\tA\n${A}\\$\nB\n",
                   b"a/b.c\n**/*.c\n!/a/**/[b-d]?\n# e\n**.c\n"],
    "image": [f"example.com:5000/a/b:v1@{SHA256}\n{json.dumps(document)}".encode()
              for document in (
                  {"manifests": [{"digest": SHA256, "platform": {**PLATFORM, "variant": "v2"}}]},
                  {"config": {"digest": SHA256}, "layers": [{"digest": SHA256, "size": 9}]},
                  {**PLATFORM, "config": {"Env": ["A=b"], "Labels": {"a": "b"}, "User": "a"}},
                  {"auths": {"https://example.com:5000/v1/": {}, "example.com:5000/a": {}}})],
    "policy": [path.read_bytes() for path in SOURCE.glob("presets/*.yaml")] +
              [example.encode() for page in SOURCE.glob("docs/**/*.md")
               for example in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)],
    "record": [b"\0\x15\2\0h\0\1" + bytes(7) + b"P\3/path\0\4", lines(
        {"type": "run.start", "command": ["sh"], "layers": {"limits": {"cpu": {"value": 1}}},
         "policy": {"sandbox": {"tools": {"git": {}}, "network": {
             "allow": ["b.example.com", {"host": "a.example.com", "methods": ["GET"]}]}}}},
        {"type": "exec", "pid": 2, "path": "/bin/sh", "argv": ["sh"]},
        {"type": "http", "method": "POST", "path": "/a/b", "reason": "method", **DENIED},
        {"type": "http", "source": "gateway", "method": "GET", "host": "h", "exchange": 1},
        {"type": "reply", "source": "gateway", "exchange": 1, "status": 200, "bytes": 9},
        {"type": "connect", "reason": "unlisted", "count": 3, "flagged": True, **DENIED},
        {"type": "tool", "tool": "git", "argv": ["git"], "decision": "deny", "reason": "arguments"},
        {"type": "request", "cause": "asked", "allow": "c.example.com", "decision": "deny"},
        {"type": "file", "path": "a", "change": "added", "size": 1, "sensitive": "why"},
        {"type": "action", "action": "exec", "kept": {"code": {"hash": "ab", "size": 1}}},
        {"type": "run.end", "status": 0, "resources": {"wall_s": 1}})],
    "route": [b"\0\3POST /v2/sandboxes/0123abcds0123456789a/pause HTTP/1.1\r\nHost: 80-a.b\r\n"
              b"E2b-Sandbox-Port: 49983\r\nConnection: Host\r\nContent-Length: 1\r\n\r\n"
              b"HTTP/1.1 503 No\r\nMotte-Refused: full\r\nTransfer-Encoding: chunked\r\n\r\n",
              b'\1\1?limit=1&order=asc\n7\n[{"sandboxID": "a", "serial": 2}]\n\n'
              b'[{"sandboxID": "b", "serial": 1}]',
              b'\2\0{"name": "a", "id_prefix": "0123abcd", "accepting": true, "draining": false, '
              b'"boxes": 1, "load": 0.5}',
              b"\3\2\0\0\0\0\2{}\2\0\0\0\0"],
    "settings": [b"\0export A_KEY='a\nb' # c\r\n# PASS=x\nU=pg://u:p@h/d?token=t\nB=made-up-9\n",
                 b"\1[a]\npassword =\n  x\n//h/:_authToken=t\n",
                 b'\2machine h login u password "p q"\n# account a\n',
                 b'\3[url "https://u:p@h/"]\n\textraheader = A: b\n\turl = http://u:p@h\n',
                 b"\4DIRC\0\0\0\4\0\0\0\1" + bytes(61) + b"\1\0a" + bytes(21)],
}
