"""The router: what it adds to a sandbox's start, and the costs from which a cluster is estimated.

The costs are processor time, so that other work on the machine changes them little.
"""
import asyncio
import contextlib
import functools
import http.client
import json
import multiprocessing
import socket
import statistics
import struct
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Iterator

from harness import Bench, row
from serve import AS_E2B, KEY, Client, kib, serving

WITH_KEY = f"X-API-Key: {KEY}\r\n"
SERVERS, PAGE, STREAMS, FILE_MIB = 100, 100, 400, 512


@contextlib.contextmanager
def routing(bench: Bench, ports: list[int]) -> Iterator[tuple[Client, int]]:
    command = [bench.motte, "route", "-q", "--listen", "0",
               *(f"--server=127.0.0.1:{port}" for port in ports)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=bench.env) as router:
        assert router.stdout
        try:
            yield Client(int(router.stdout.readline().rpartition(b":")[2])), router.pid
        finally:
            router.kill()


def processor_ms(pids: list[int], work: Callable[[], object], times: int = 1) -> list[float]:
    def used() -> list[int]:
        return [int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in pids]

    before = used()
    for _ in range(times):
        work()
    return [(late - early) / 1e6 / times for early, late in zip(before, used())]


def create_and_run(client: Client) -> float:
    start = time.perf_counter()
    box = client.create()
    client.run(box, AS_E2B)
    took = time.perf_counter() - start
    client.kill(box)
    time.sleep(0.01)
    return took * 1000


def ask_box(port: int, box: Any, method: str, path: str, message: object = None) -> Any:
    body = json.dumps(message).encode()
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request(method, path, struct.pack(">BI", 0, len(body)) + body if message else None, {
        "E2b-Sandbox-Id": box["sandboxID"], "X-Access-Token": box["envdAccessToken"],
        "Content-Type": "application/connect+json", "Connection": "close"})
    response = connection.getresponse()
    assert response.status == 200, response.read()
    return response


def first_event(response: Any) -> Any:
    return json.loads(response.read(struct.unpack(">BI", response.read(5))[1]))["event"]


def download(port: int, box: Any) -> None:
    response = ask_box(port, box, "GET", "/files?path=large")
    while response.read(1 << 20):
        pass


def stream_kib(port: int, box: Any, pids: list[int]) -> list[float]:
    """Memory for each client that follows a quiet command. The kernel's sockets come on top."""
    command = ask_box(port, box, "POST", "/process.Process/Start",
                      {"process": {"cmd": "sleep", "args": ["600"]}})
    which = {"process": {"pid": first_event(command)["start"]["pid"]}}
    before = [kib(f"/proc/{pid}/status", "RssAnon") for pid in pids]
    streams = [ask_box(port, box, "POST", "/process.Process/Connect", which)
               for _ in range(STREAMS)]
    assert all("start" in first_event(stream) for stream in streams)
    return [max(kib(f"/proc/{pid}/status", "RssAnon") - early, 1) / STREAMS
            for pid, early in zip(pids, before)]


def stand_in(listeners: list[socket.socket], item: dict[str, Any]) -> None:
    """Servers that only give their load, and a page of copies of a real server's item."""
    async def answer(number: int, reader: asyncio.StreamReader,
                     writer: asyncio.StreamWriter) -> None:
        load = {"name": f"server-{number}", "id_prefix": f"{number:08x}", "accepting": True,
                "draining": False, "boxes": PAGE, "load": 0.5}
        page = [{**item, "sandboxID": f"{number:08x}s{age:011x}",
                 "serial": item["serial"] - age * SERVERS - number} for age in range(PAGE)]
        texts = [json.dumps(each, separators=(",", ":")).encode() for each in (load, page, [])]
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                body = texts[0 if b"/load" in head else 2 if b"metadata" in head else 1]
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    async def serve() -> None:
        for number, listener in enumerate(listeners):
            await asyncio.start_server(functools.partial(answer, number), sock=listener)
        await asyncio.Event().wait()

    asyncio.run(serve())


def many_servers(bench: Bench, item: dict[str, Any], request_ms: float) -> None:
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(SERVERS)]
    servers = multiprocessing.get_context("fork").Process(target=stand_in, args=(listeners, item))
    servers.start()
    try:
        with routing(bench, [each.getsockname()[1] for each in listeners]) as (client, pid):
            client.ask("GET /ready", "")  # or its connection would be closed as unused
            [polling] = processor_ms([pid], lambda: time.sleep(1), 5)
            row(f"{SERVERS} servers: polls, each second", polling, "one request", request_ms)
            for what, query in ("full pages", ""), ("empty pages", "?metadata=a%3Db"):
                [listing] = processor_ms(
                    [pid], functools.partial(client.ask, f"GET /v2/sandboxes{query}", WITH_KEY), 20)
                row(f"{SERVERS} servers: list, {what}", listing, "one request", request_ms)
    finally:
        servers.kill()
        servers.join()


def route(bench: Bench) -> None:
    bench.enter("small", 20)
    with serving(bench, bench.top / "routed", name="bench") as (direct, server), \
            routing(bench, [direct.port]) as (routed, router):
        pids, peer = [router, server], "the server's frontend"
        through, without = zip(*((create_and_run(routed), create_and_run(direct))
                                 for _ in range(100)))
        row("route: create and first command", statistics.median(through), "without the router",
            statistics.median(without), 1.3)

        def cost(what: str, figures: list[float], scale: float = 1) -> None:
            row(what, figures[0] * scale, peer, figures[1] * scale)

        cost("processor: create, run, kill", processor_ms(pids, lambda: routed.cycle(AS_E2B), 50))
        box = routed.create()
        describe = functools.partial(routed.ask, f"GET /sandboxes/{box['sandboxID']}", WITH_KEY)
        request = processor_ms(pids, describe, 5000)
        cost("processor: 1,000 requests", request, 1000)
        cost("memory: a stream (KiB)", stream_kib(routed.port, box, pids))
        routed.run(box, {"cmd": "truncate", "args": ["-s", f"{FILE_MIB}M", "large"]})
        cost("processor: 1 GiB of a file", processor_ms(pids, lambda: download(routed.port, box)),
             1024 / FILE_MIB)
        [item] = json.loads(routed.ask("GET /v2/sandboxes", WITH_KEY))
        routed.kill(box)
    many_servers(bench, item, request[0])


PARTS = {"route": route}
