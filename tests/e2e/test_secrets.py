"""A brokered secret is never in the box or the record, and is scrubbed from replies."""
import base64
import gzip
import http.client
import json
import os
import threading
import time
import urllib.parse
import zlib

import pytest

from remote import Remote, attempts, read_until, request, response
from test_requests import CHUNKED, SWITCHED, UPGRADE

API, OTHER = "api.example.com", "other.example.com"
VALUE = 'made-up/token+4f9c"2e7b?a1d8>>'
COVERED = b"*" * len(VALUE)


def brokering(user, internet, *flags, **secret):
    secret = {"from": "env:TOKEN", "env": "TOKEN", "hosts": [API], **secret}
    network = {"allow": [API, {"host": OTHER, "paths": ["/**"]}], "ca": [str(internet.ca)]}
    return [*user.policy(network=network, credentials={"secrets": {"api": secret}}), *flags]


def start(user, internet, *flags, **secret):
    box = Remote(user, *brokering(user, internet, *flags, **secret), env={"TOKEN": VALUE})
    box.placeholder = box.env.get("TOKEN")
    box.bearer = {"Authorization": f"Bearer {box.placeholder}"}
    return box


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


def stored(user):
    return b"".join(path.read_bytes() for path in user.state.rglob("*") if path.is_file())


def test_one_flag_is_enough(user, internet):
    site = internet.web(API, OTHER)
    flags = user.policy(network={"ca": [str(internet.ca)]})
    fetch = f'curl -sf https://{API} https://{OTHER} -H "X-Key: $TOKEN"'
    user.sh(fetch, *flags, "--secret", f"TOKEN@{API},{OTHER}=X-Key", env={"TOKEN": VALUE})
    assert [sent.headers["X-Key"] for sent in site.requests] == [VALUE] * 2
    assert [event["secret"] for event in attempts(user, "http")] == ["TOKEN"] * 2


def test_the_value_is_nowhere_in_the_box_or_the_record(user, internet):
    internet.web(API, routes={"/": lambda it: it.reply(str(it.headers))})
    look = (f'curl -s https://{API} -H "Authorization: $TOKEN" | tee seen; '
            "cat /proc/*/environ /proc/*/cmdline /.motte/*.pem /etc/gitconfig; env")
    done = user.sh(look, *brokering(user, internet, "--env", "TOKEN"), env={"TOKEN": VALUE})
    assert COVERED.decode() in done.stdout and "PRIVATE KEY" not in done.stdout
    assert VALUE not in done.stdout + done.stderr
    assert VALUE[:13].encode() not in stored(user) and b"BEGIN" not in stored(user)
    assert VALUE in user.sh("env", "--env", "TOKEN", env={"TOKEN": VALUE}).stdout


@pytest.mark.parametrize("flags, word", [
    ([], VALUE), (["--env", "COPY"], ""), (["--env", f"URL=https://{VALUE}@{API}"], "")])
def test_a_run_that_would_carry_the_value_in_is_refused(user, internet, flags, word):
    done = user.motte("run", *brokering(user, internet, *flags), "echo", word, status=125,
                      env={"TOKEN": VALUE, "COPY": VALUE})
    assert "its value is in" in done.stderr and VALUE not in done.stderr + done.stdout
    assert user.runs() == []


def test_a_value_given_for_its_name_is_not_repeated(user):
    said = user.sh("true", "--secret", f"made_up_value@{API}", env={"TOKEN": "made_up_value"},
                   status=125).stderr
    assert "leave out the $" in said and "made_up_value" not in said


@pytest.mark.parametrize("form", [
    "Bearer {}".format, "token {}".format, "Token token={}".format, "{}".format,
    lambda token: basic(f"x-access-token:{token}"), lambda token: basic(f"{token}:"),
])
def test_forms_of_the_declared_header(user, internet, form):
    site = internet.web(API, routes={"/": lambda it: it.reply(it.headers["Authorization"])})
    box = start(user, internet)
    answer = box.ask(API, headers={"authorization": form(box.placeholder)})
    assert site.requests[0].headers["Authorization"] == form(VALUE)
    assert answer.body.count(b"*") >= len(VALUE)


def test_the_placeholder_is_replaced_nowhere_else(user, internet):
    site = internet.web(API, OTHER)
    box = start(user, internet)
    held = box.placeholder
    for host, headers in [(API, box.bearer), (OTHER, {})]:
        box.ask(host, f"/{held}?q={held}", "POST", {"Note": held, **headers}, held.encode())
    assert [(sent.path, sent.headers["Note"], sent.body) for sent in site.requests] == [
        (f"/{held}?q={held}", held, held.encode())] * 2
    box.ask(API)
    assert "Authorization" not in site.requests[2].headers


def test_a_brokered_host_takes_no_other_credential(user, internet):
    site = internet.web(API, OTHER)
    box = start(user, internet)
    foreign = [("/", {name: value, **more}) for more in ({}, {"AUTHORIZATION": box.placeholder})
               for name, value in [("Authorization", "Bearer theirs"), ("Cookie", "session=theirs"),
                                   ("authorization", basic("they:theirs")), ("X_Api_Key", "theirs"),
                                   ("Private-Token", "theirs")]]
    foreign += [("/?a=1&access%5Ftoken=theirs", {}), ("/?api_key=theirs", box.bearer)]
    assert {box.ask(API, path, headers=headers).denied for path, headers in foreign} == {
        "foreign_credential"}
    misplaced = [{"X-Api-Key": box.placeholder},
                 {"Authorization": f"Bearer theirs, {box.placeholder}"}]
    assert {box.ask(API, headers=headers).denied
            for headers in misplaced} == {"misplaced_placeholder"}
    assert site.connections == 0
    assert {box.ask(OTHER, path, headers=headers).status for path, headers in foreign[:5]} == {200}


def test_a_placeholder_for_another_host_is_denied_and_flagged(user, internet):
    site = internet.web(API, OTHER)
    box = start(user, internet)
    assert box.ask("first.example.net").denied == "unlisted"
    for headers in (box.bearer, {"Authorization": basic(f"me:{box.placeholder}")},
                    {"X-Api-Key": box.placeholder}):
        assert box.ask(OTHER, headers=headers).denied == "misplaced_placeholder"
    assert box.ask("unlisted.example.net", headers=box.bearer).denied == "unlisted"
    assert site.connections == 0 and box.ask(API, headers=box.bearer).status == 200
    assert ["FLAGGED" in line for line in box.end().splitlines()[1:]] == [True, True, False]
    assert {"FLAGGED" in event["text"] for event in user.events("notice")} == {True}
    assert [event.get("flagged", False) for event in attempts(user, "http")] == [
        False, True, True, True, True, False]


def test_a_secret_goes_only_over_verified_tls(user, internet):
    plain, impostor = internet.web(API, port=80, tls=False), internet.web(API, tls=[OTHER])
    box = start(user, internet)
    assert box.ask(API, headers=box.bearer, port=80).denied == "plain_text"
    assert box.ask(API, headers=box.bearer).status == 502
    assert plain.requests == impostor.requests == []
    assert box.ask(API, port=80).status == 200


def test_other_ports_of_a_brokered_host(user, internet):
    site = internet.web(API, port=8443)
    internet.tcp(lambda peer: peer.sendall(b"SSH-2.0"), 22)
    assert start(user, internet, "--allow", f"{API}:22").dial(API, 22).recv(7) == b"SSH-2.0"
    box = Remote(user, *user.policy(network={"ca": [str(internet.ca)]}), "--secret", f"TOKEN@{API}",
                 "--allow", f"{API}:8443", env={"TOKEN": VALUE})
    assert box.ask(API, headers={"Authorization": box.env["TOKEN"]}, port=8443).status == 200
    assert site.requests[0].headers["Authorization"] == VALUE and box.ask(API).denied == "port"


def test_max_requests(user, internet):
    site = internet.web(API)
    box = start(user, internet, max_requests=3)
    lines = [box.tls(API) for _ in range(6)]
    for line in lines:
        line.sendall(request(API, headers=box.bearer))
    assert sorted(response(line).denied or "" for line in lines) == [""] * 3 + ["max_requests"] * 3
    assert len(site.requests) == 3 and box.ask(API).status == 200


def forms_of(value):
    data = value.encode()
    return [data, data.hex().encode(), json.dumps(value)[1:-1].encode(),
            json.dumps(value)[1:-1].replace("/", "\\/").encode(),
            urllib.parse.quote(value).encode(), urllib.parse.quote(value, safe="").encode(),
            *(encode(b"x" * shift + data)[4:36] for shift in range(3)
              for encode in (base64.b64encode, base64.urlsafe_b64encode))]


ECHOES = b" ".join(forms_of(VALUE)[:6] + [
    encode(b"x" * shift + VALUE.encode() + b"yz")
    for shift in range(3) for encode in (base64.b64encode, base64.urlsafe_b64encode)])
PACKERS = {"identity": bytes, "gzip": gzip.compress, "deflate": zlib.compress,
           "x-gzip": lambda data: gzip.compress(data[:10]) + gzip.compress(data[10:])}
UNPACKERS = {"identity": bytes, "gzip": gzip.decompress, "deflate": zlib.decompress,
             "x-gzip": gzip.decompress}


def in_chunks(data, size, coding):
    def route(it):
        it.wfile.write(CHUNKED[:-2] + f"Content-Encoding: {coding}\r\n\r\n".encode())
        for at in range(0, len(data), size):
            it.wfile.write(b"%x\r\n%s\r\n" % (len(data[at:at + size]), data[at:at + size]))
            time.sleep(0.0005)
        it.wfile.write(b"0\r\n\r\n")
    return route


@pytest.mark.parametrize("coding", PACKERS)
def test_replies_are_scrubbed_however_they_are_cut_and_packed(user, internet, coding):
    packed, headers = PACKERS[coding](ECHOES), {"Content-Encoding": coding}
    routes = {"/whole": lambda it: it.reply(packed, headers=headers),
              "/1": in_chunks(packed, 1, coding), "/7": in_chunks(packed, 7, coding)}
    internet.web(API, OTHER, routes=routes)
    box = start(user, internet)
    for path in routes:
        answer = box.ask(API, path)
        body = UNPACKERS[answer.getheader("Content-Encoding")](answer.body)
        assert len(body) == len(ECHOES) and body.startswith(COVERED + b" ")
        assert [form for form in forms_of(VALUE) if form in body] == []
    assert all(form in ECHOES for form in forms_of(VALUE)) and box.ask(OTHER, "/7").body == packed
    assert "a secret in its response was replaced" in box.end()
    assert [event["path"] for event in attempts(user, "http") if "scrubbed" in event] == [*routes]


def test_curl_reads_a_long_packed_body_that_has_a_secret_in_its_middle(user, internet):
    data = base64.b64encode(os.urandom(2 << 20))
    internet.web(API, routes={"/": lambda it: it.reply(
        gzip.compress(data + VALUE.encode() + data), headers={"Content-Encoding": "gzip"})})
    user.sh(f"curl -sSf https://{API} -o packed; gzip -t < packed; "
            f"curl -sSf --compressed https://{API} -o plain", "--apply",
            *brokering(user, internet), env={"TOKEN": VALUE})
    assert (user.work / "plain").read_bytes() == data + COVERED + data


def test_heads_are_scrubbed_and_sessions_kept(user, internet):
    def tell(it):
        it.wfile.write(f"HTTP/1.1 100 {VALUE}\r\n\r\nHTTP/1.1 302 {VALUE}\r\n"
                       f"Location: /?t={VALUE}\r\n"
                       "Set-Cookie: session=minted\r\nTransfer-Encoding: chunked\r\n\r\n"
                       f"0\r\nLate: {VALUE}\r\n\r\n".encode())

    internet.web(API, OTHER, routes={"/": tell})
    box = start(user, internet)
    for host, count in [(API, 0), (OTHER, 3)]:
        with box.tls(host) as line:
            line.sendall(request(host))
            whole = read_until(line, b"\r\nLate: ") + read_until(line, b"\r\n\r\n")
        assert whole.count(VALUE.encode()) == count and (b"minted" in whole) == bool(count)


def test_what_cannot_be_scrubbed_is_not_delivered(user, internet):
    cut = gzip.compress(b"x" * 50 + VALUE.encode(), 0)[:-20]
    site = internet.web(API, routes={
        "/br": lambda it: it.reply(VALUE, headers={"Content-Encoding": "br"}),
        "/twice": lambda it: it.reply(VALUE, headers={"Content-Encoding": "gzip, gzip"}),
        "/false": lambda it: it.reply(VALUE, headers={"Content-Encoding": "gzip"}),
        "/cut": lambda it: it.reply(cut, headers={"Content-Encoding": "gzip"})})
    box = start(user, internet)
    for path in ("/br", "/twice", "/false", "/cut"):
        got = b""
        with box.tls(API) as line, pytest.raises((OSError, EOFError)):
            line.sendall(request(API, path, headers={"Accept-Encoding": "br, zstd, gzip;q=0.5"}))
            while piece := line.recv(4096):
                got += piece
            raise EOFError
        assert VALUE[:4].encode() not in got and not got.endswith(b"0\r\n\r\n")
    assert {sent.headers["Accept-Encoding"] for sent in site.requests} == {"gzip"}


@pytest.mark.parametrize("coding", PACKERS)
def test_a_reply_with_no_secret_arrives_as_it_was_served(user, internet, coding):
    bodies = {f"/{size}": PACKERS[coding](os.urandom(size) + bytes(size) + VALUE[:-1].encode())
              for size in (0, 100_000, 4 << 20)}
    internet.web(API, routes={
        path: lambda it, body=body: it.reply(body, headers={"Content-Encoding": coding})
        for path, body in bodies.items()})
    box = start(user, internet)
    for path, body in bodies.items():
        answer = box.ask(API, path)
        assert answer.body == body and answer.getheader("Content-Encoding") == coding
        assert answer.getheader("Content-Length") == str(len(body)) or len(body) > 1 << 20
    assert "altered" not in box.end() and "scrubbed" not in str(attempts(user))


def test_packed_events_are_not_held_back(user, internet):
    head = CHUNKED[:-2] + b"Content-Encoding: deflate\r\n\r\n"
    site = internet.web(API, routes={"/": lambda it: it.wfile.write(head)})
    packer, unpacker = zlib.compressobj(), zlib.decompressobj()
    with start(user, internet).tls(API) as line:
        line.sendall(request(API))
        answer = http.client.HTTPResponse(line)
        answer.begin()
        [upstream] = site.open
        for event in (b"data: one\n\n", b"data: %s\n\n" % VALUE.encode(), b"data: three\n\n"):
            piece, got = packer.compress(event) + packer.flush(zlib.Z_SYNC_FLUSH), b""
            upstream.sendall(b"%x\r\n%s\r\n" % (len(piece), piece))
            while not got.endswith(b"\n\n"):
                got += unpacker.decompress(answer.read1())
            assert got == event.replace(VALUE.encode(), COVERED)


def test_ordinary_cookies_work_beside_a_header_secret(user, internet):
    def tell(it):
        it.wfile.write(b"HTTP/1.1 200 OK\r\nSet-Cookie: csrftoken=made-up-for-the-page\r\n"
                       b"Set-Cookie: lang=en\r\nSet-Cookie: odd=made-up-session-9c\r\n"
                       b"Content-Length: 0\r\n\r\n")

    site = internet.web(API, routes={"/": tell})
    fetch = f'curl -sSf -c jar -b jar https://{API} -H "Authorization: $TOKEN"'
    done = user.sh(f"{fetch}; {fetch}; cat jar; curl -si https://{API}",
                   *brokering(user, internet, max_requests=2), env={"TOKEN": VALUE})
    assert sorted(site.requests[1].headers["Cookie"].split("; ")) == [
        "csrftoken=made-up-for-the-page", "lang=en", "odd=made-up-session-9c"]
    assert "for-the-page" in done.stdout and "made-up-session" not in done.stdout
    assert "motte-denied: max_requests" in done.stdout and len(site.requests) == 2


def test_a_secret_in_a_query(user, internet):
    site = internet.web(API, OTHER, routes={
        "/page": lambda it: it.reply("", headers={"Link": f"<{it.path}&page=2>; rel=next"})})
    box = start(user, internet, query="key")
    held = box.placeholder
    assert box.ask(API, f"/page?a=1&key={held}").getheader("Link").startswith(
        f"</page?a=1&key={held}&page=2>")
    assert urllib.parse.parse_qs(site.requests[0].path)["key"] == [VALUE]
    for host, target, reason in [
            (API, "/?key=theirs", "foreign_credential"),
            (API, f"/?key={held}&k%65y=theirs", "foreign_credential"),
            (API, f"/?key={held}&api_key=theirs", "foreign_credential"),
            (API, f"/?note={held}", "misplaced_placeholder"),
            (API, f"/?note=a;key={held}", "misplaced_placeholder"),
            (API, f"/{held}?key={held}", "misplaced_placeholder"),
            (OTHER, f"/?key={held}", "misplaced_placeholder")]:
        assert box.ask(host, target).denied == reason, target
    box.end()
    assert len(site.requests) == 1 and VALUE[:13].encode() not in stored(user)


def test_a_secret_in_a_path(user, internet):
    site = internet.web(API)
    box = Remote(user, *user.policy(network={"ca": [str(internet.ca)]}), "--secret",
                 f"TOKEN@{API}=path:/bot{{}}", env={"TOKEN": "123:made-up?"})
    held = box.env["TOKEN"]
    assert {box.ask(API, path).status for path in (f"/bot{held}/send?a=b", "/file")} == {200}
    for path in ("/bottheirs/send", "/%62ottheirs", "//BOTtheirs", f"/bot{held}/../bottheirs"):
        assert box.ask(API, path).denied in ("foreign_credential", "misplaced_placeholder"), path
    assert box.ask(API, f"/notes/{held}").denied == "misplaced_placeholder"
    assert [sent.path for sent in site.requests] == ["/bot123:made-up%3F/send?a=b", "/file"]
    box.end()
    assert b"made-up" not in stored(user)


def test_events_are_not_held_back(user, internet):
    events, turn = (b"data: made-up\n\n", b'{"piece": 2}'), threading.Semaphore(0)

    def stream(exchange):
        exchange.wfile.write(CHUNKED)
        for event in events:
            turn.acquire(timeout=60)
            exchange.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))

    internet.web(API, routes={"/": stream})
    with start(user, internet).tls(API) as line:
        line.sendall(request(API))
        read_until(line, b"\r\n\r\n")
        for event in events:
            turn.release()
            assert read_until(line, event + b"\r\n").split(b"\r\n")[1] == event


def frame(first, payload):
    size = bytes([len(payload)]) if len(payload) < 126 else b"\x7f" + len(payload).to_bytes(8,
                                                                                            "big")
    return bytes([first]) + size + payload


def read_message(stream):
    """The next message, and the control frames that came within it."""
    message, controls = b"", []
    while True:
        first, size = stream.read(2)
        size = size if size < 126 else int.from_bytes(stream.read(2 if size == 126 else 8), "big")
        if first & 8:
            controls.append(stream.read(size))
            continue
        message += stream.read(size)
        if first & 0x80:
            return message, controls


def test_websocket_messages_are_scrubbed_across_frames(user, internet):
    value, padding = VALUE.encode(), bytes(100_000)

    def talk(it):
        it.wfile.write(SWITCHED + frame(0x81, value) + frame(0x01, value[:9]) + frame(0x89, value)
                       + frame(0x80, value[9:]) + frame(0x82, (padding + value) * 9)
                       + frame(0x81, value[:5]))
        it.wfile.write(frame(0x81, it.rfile.read(4)))

    site = internet.web(API, routes={"/": talk})
    with start(user, internet).tls(API) as line, line.makefile("rb") as stream:
        line.sendall(request(API,
                             headers={**UPGRADE, "Sec-WebSocket-Extensions": "permessage-deflate"}))
        read_until(line, b"\r\n\r\n")
        assert [read_message(stream) for _ in range(4)] == [
            (COVERED, []), (COVERED, [COVERED]), ((padding + COVERED) * 9, []), (value[:5], [])]
        line.sendall(b"back")
        assert read_message(stream) == (b"back", [])
    assert "Sec-WebSocket-Extensions" not in site.requests[0].headers


@pytest.mark.parametrize("saved", ["{}", "{}\n", "\ufeff{}\r\n", "  {} \n\n"])
def test_a_file_as_people_save_it(user, internet, saved):
    site = internet.web(API)
    user.write(user.top / "token", saved.format(VALUE))
    box = start(user, internet, **{"from": "file:token"})
    box.ask(API, headers=box.bearer)
    assert site.requests[0].headers["Authorization"] == f"Bearer {VALUE}"


@pytest.mark.parametrize("inputs", ["copy_in", "read_only", "live", "direct"])
@pytest.mark.parametrize("place", ["work/to[k]en", "granted/token"])
def test_a_secrets_file_is_hidden_from_the_box(user, internet, inputs, place):
    path = user.write(user.home / place, VALUE)
    flags = ["--inputs", inputs, "--read", user.write(user.home / "granted/other").parent]
    brokered = brokering(user, internet, *flags, **{"from": f"file:{path}"})
    is_refused = inputs == "direct" and place.startswith("work")
    assert user.sh(f"cat '{path}'", *brokered, status=125 if is_refused else 1).stdout == ""
    assert VALUE[:13].encode() not in stored(user)
    assert user.sh(f"cat '{path}'", *flags).stdout == VALUE


def test_a_command_runs_outside_and_its_arguments_are_not_recorded(user, internet):
    site = internet.web(API)
    box = start(user, internet,
                **{"from": ["sh", "-c", 'echo "$0-$PWD-$HOME"', "made-up-argument"]})
    box.ask(API, headers=box.bearer)
    box.end()
    assert site.requests[0].headers["Authorization"] == f"Bearer made-up-argument-/-{user.home}"
    assert b"made-up-argument" not in stored(user)


@pytest.mark.parametrize("source, error, absent", [
    ("env:UNSET", "$UNSET is not set", True), ("file:missing", "there is no file", True),
    (["false"], "failed with status 1", True), (["no-such-program"], "not on your PATH", True),
    (["true"], "is empty", True), (["echo", "short"], "must be 6 to", False),
    (["printf", "made-up\\nHost: other"], "not one line", False), (["yes"], "cannot read", False),
])
def test_a_source_that_fails_stops_the_run_unless_it_is_optional(user, internet, source, error,
                                                                 absent):
    done = user.sh("true", *brokering(user, internet, **{"from": source}), status=125)
    assert "secret 'api'" in done.stderr and error in done.stderr and "made-up" not in done.stderr
    user.sh('[ -z "$TOKEN" ]', *brokering(user, internet, optional=True, **{"from": source}),
            status=0 if absent else 125)


def test_an_optional_secret_that_is_unset_leaves_its_host_unbrokered(user, internet):
    internet.web(API)
    box = start(user, internet, optional=True, **{"from": "env:UNSET"})
    assert box.ask(API, headers={"Authorization": "Bearer own"}).status == 200


def test_refreshing(user, internet):
    site = internet.web(API, routes={"/": lambda it: it.reply("made-up-first made-up-second")})
    token = user.write(user.top / "token", "made-up-first")
    box = start(user, internet, refresh_s=1, **{"from": ["cat", str(token)]})

    def ask():
        time.sleep(1.05)
        return box.ask(API, headers=box.bearer)

    assert ask().body == b"************* made-up-second"
    token.unlink()
    assert ask().status == 502
    token.write_text("made-up-second")
    assert ask().body == b"************* **************"
    assert [sent.headers["Authorization"] for sent in site.requests] == [
        "Bearer made-up-first", "Bearer made-up-second"]


def test_the_box_cannot_rewrite_what_is_run_for_a_secret(user, internet):
    def run(script, *flags, status):
        secret = {"from": [str(user.write(script, "#!/bin/sh\necho made-up-$0\n", 0o755))]}
        return user.sh(f"echo >> '{user.work / script}'",
                       *brokering(user, internet, *flags, refresh_s=60, **secret), status=status)

    assert "could change" in run(user.top / "bin/mint", "--write", user.top / "bin",
                                 status=125).stderr
    assert "could change" in run("mint", "--inputs", "direct", status=125).stderr
    assert "sensitive" in run("mint", status=0).stderr.lower()
