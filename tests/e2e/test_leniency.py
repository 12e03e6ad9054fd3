"""What real clients and servers send passes, wherever it has only one meaning."""
import gzip
import random
import subprocess
import zlib
from http.client import IncompleteRead

import pytest

from conftest import need
from remote import read_until, response
from test_requests import API, HOST, answering, inspecting, raw, script
from test_secrets import COVERED, VALUE, brokering, start


def test_any_method_token_is_judged_by_its_name(user, internet):
    site = internet.web(API)
    allowed = ["QUERY", "PROPFIND", "VERSION-CONTROL", "MADE_UP2"]
    box = inspecting(user, internet, methods=allowed)
    assert [box.ask(API, "/", method, body=b"a").denied for method in [*allowed, "MKCOL"]] == [
        None, None, None, None, "method"]
    assert [sent.method for sent in site.requests] == allowed


def test_raw_utf8_and_a_repeated_length_are_sent_once(user, internet):
    got = []
    script(internet, lambda peer: got.append(read_until(peer, b"ab")) or peer.sendall(
        b"HTTP/1.1 204 None\r\n\r\n"))
    line = "PUT /é?q=naïve→ HTTP/1.1".encode().decode("latin-1")
    with inspecting(user, internet).tls(API) as near:
        near.sendall(raw("Content-Length: 2, 2", HOST, "content-length:02", start=line, body="ab"))
        assert response(near).status == 204
    assert got == [raw(HOST, "Content-Length: 2", start=line, body="ab")]


@pytest.mark.parametrize("head, kept", [
    (b"HTTP/1.1 200 OK\nA: b\nContent-Length: 2\n\n", b"A: b"),
    (b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nA: b,\r\n c\n\td\r\n\r\n", b"A: b, c\td"),
    (b"\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 2\r\nA: b\r\n\r\n", b"A: b"),
], ids=["bare LF", "folded", "two equal lengths"])
def test_an_old_servers_head_reaches_the_box_in_its_usual_form(user, internet, head, kept):
    answering(internet, head + b"ok")
    with inspecting(user, internet).tls(API) as line:
        line.sendall(raw(HOST, start="GET / HTTP/1.1"))
        assert read_until(line, b"ok") == (b"HTTP/1.1 200 OK\r\n%s\r\nContent-Length: 2\r\n\r\nok"
                                           % kept)


@pytest.mark.parametrize("fields", [
    b"Content-Length: 2\nContent-Length: 3", b"Content-Length: 2\r\n 0", b" Content-Length: 2",
    b"Content-Length: 2\r\nA: b\r\nContent-Length: 2\r\n 0", b"A: b\rContent-Length: 2"])
def test_a_head_with_two_meanings_is_still_refused(user, internet, fields):
    answering(internet, b"HTTP/1.1 200 OK\r\n%s\r\n\r\nok" % fields)
    assert inspecting(user, internet).ask(API).status == 502


def pack(coding, data):
    if coding == "deflate":
        return zlib.compress(data, wbits=-15)
    command = {"br": ["brotli", "-cq", "4"], "zstd": ["zstd", "-c"]}[coding]
    need(command[0])
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


@pytest.mark.parametrize("coding", ["deflate", "br", "zstd"])
def test_every_coding_is_scrubbed_and_a_clean_body_is_untouched(user, internet, coding):
    def sized(data):
        return lambda it: it.reply(data, headers={"Content-Encoding": coding})

    def chunked(data):
        return lambda it: it.wfile.write(
            b"HTTP/1.1 200 OK\r\nContent-Encoding: %s\r\nTransfer-Encoding: chunked\r\n\r\n"
            b"%x\r\n%s\r\n0\r\n\r\n" % (coding.encode(), len(data), data))

    filler = random.Random(1).randbytes(700_000).hex("\n", 40).encode()
    texts = {"short": b"a " + VALUE.encode(), "long": filler + VALUE.encode() + filler, "no": b""}
    routes = {f"/{name}-{how.__name__}": how(pack(coding, text))
              for name, text in texts.items() for how in (sized, chunked)}
    clean = pack(coding, filler * 2)
    internet.web(API, routes={**routes, "/clean": sized(clean), "/cut": sized(clean[:-9])})
    user.sh(f"""set -e; curl -sSf -O https://{API}/clean
        curl -sSf --compressed --remote-name-all {" ".join(f"https://{API}{p}" for p in routes)}
        ! curl -sf -o /dev/null https://{API}/cut""", "--apply", *brokering(user, internet),
            env={"TOKEN": VALUE})
    assert (user.work / "clean").read_bytes() == clean
    for path in routes:
        expected = texts[path[1:].partition("-")[0]].replace(VALUE.encode(), COVERED)
        assert (user.work / path[1:]).read_bytes() == expected, path


def test_a_coding_that_is_none_is_scrubbed_as_plain_text(user, internet):
    internet.web(API, routes={"/": lambda it: it.reply(VALUE, 200, {"Content-Encoding": "UTF-8"})})
    assert start(user, internet).ask(API).body == COVERED


def test_ranges_of_a_file_that_is_stored_compressed(user, internet):
    def serve(it):
        data = files[it.path]
        first, last = map(int, it.headers.get("Range", "bytes=1-9")[6:].split("-"))
        part = data[first:last + 1]
        it.wfile.write(b"HTTP/1.1 206 Part\r\nContent-Encoding: gzip\r\n"
                       b"Content-Range: bytes %d-%d/%d\r\n"
                       b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n"
                       % (first, last, len(data), len(part), part))

    def get(path, first, last):
        return box.ask(API, path, headers={"Range": f"bytes={first}-{last}"}).body

    files = {"/data": gzip.compress(b"made-up data"), "/leak": gzip.compress(VALUE.encode())}
    site = internet.web(API, routes=dict.fromkeys(files, serve))
    box = start(user, internet)
    assert get("/data", 0, 9) + get("/data", 10, len(files["/data"]) - 1) == files["/data"]
    assert {sent.headers["Accept-Encoding"] for sent in site.requests} == {"identity"}
    assert gzip.decompress(get("/leak", 0, len(files["/leak"]) - 1)) == COVERED
    with pytest.raises((OSError, IncompleteRead)):  # a range that nobody has asked for
        box.ask(API, "/leak")
