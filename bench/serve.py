"""Long-lived boxes: a call, a whole life through the server, many at once, and many in a row."""
import contextlib
import json
import os
import socket
import statistics
import struct
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Iterator

from harness import PLAIN_BUBBLEWRAP, Bench, row

KEY = "e2b_" + "0" * 40
SCALE = float(os.environ.get("LOAD", "1"))
LIVE_BOXES, CYCLES, KEPT_RUNS = max(1, int(200 * SCALE)), max(100, int(10_000 * SCALE)), 20
PLAIN = {"cmd": "/bin/true"}
AS_E2B = {"cmd": "/bin/bash", "args": ["-l", "-c", "true"]}


class Client:
    """As little as will do, so that the time is the server's."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.line = socket.create_connection(("127.0.0.1", port))
        self.answers = self.line.makefile("rb")

    def ask(self, start: str, fields: str, body: bytes = b"") -> bytes:
        self.line.sendall(f"{start} HTTP/1.1\r\n{fields}Content-Length: {len(body)}\r\n\r\n"
                          .encode() + body)
        head = list(iter(lambda: self.answers.readline().strip(), b""))
        assert head, "the connection was closed"
        answer = b""
        for field in head:
            if field.startswith(b"Content-Length"):
                answer = self.answers.read(int(field.split()[1]))
            while field.startswith(b"Transfer") and (size := int(self.answers.readline(), 16) + 2):
                answer += self.answers.read(size)
                if size == 2:
                    break
        assert head[0].startswith(b"HTTP/1.1 20"), answer
        return answer

    def create(self) -> Any:
        return json.loads(self.ask("POST /v2/sandboxes", f"X-API-Key: {KEY}\r\n", b"{}"))

    def run(self, box: Any, process: object) -> None:
        body = json.dumps({"process": process, "stdin": False}).encode()
        events = self.ask("POST /process.Process/Start",
                          f"E2b-Sandbox-Id: {box['sandboxID']}\r\n"
                          f"X-Access-Token: {box['envdAccessToken']}\r\n"
                          "Content-Type: application/connect+json\r\n",
                          struct.pack(">BI", 0, len(body)) + body)
        assert b'"exit status 0"' in events, events

    def kill(self, box: Any) -> None:
        self.ask(f"DELETE /sandboxes/{box['sandboxID']}", f"X-API-Key: {KEY}\r\n")

    def fork_and_create(self, parent: Any) -> tuple[float, float]:
        start = time.perf_counter()
        [fork] = json.loads(self.ask(f"POST /sandboxes/{parent['sandboxID']}/fork",
                                     f"X-API-Key: {KEY}\r\n", b"{}"))
        forked = time.perf_counter() - start
        self.kill(fork["sandbox"])
        start = time.perf_counter()
        box = self.create()
        created = time.perf_counter() - start
        self.kill(box)
        return forked * 1000, created * 1000

    def fork_after_writing(self) -> tuple[float, float]:
        parent = self.create()
        self.run(parent, {"cmd": "sh", "args": ["-c", "head -c 1G /dev/zero >large && sync large"]})
        times = self.fork_and_create(parent)
        self.kill(parent)
        return times

    def cycle(self, process: object) -> float:
        start = time.perf_counter()
        box = self.create()
        self.run(box, process)
        self.kill(box)
        return (time.perf_counter() - start) * 1000


@contextlib.contextmanager
def serving(bench: Bench, state: Path, **more: object) -> Iterator[tuple[Client, int]]:
    config = bench.top / "serve.yaml"
    config.write_text(json.dumps({"listen": "0", **more, "tenants": {"bench": {
        "key_env": "KEY", "keep_runs": KEPT_RUNS, "starts_per_minute": 1_000_000}}}))
    with subprocess.Popen([bench.motte, "serve", "-q", "--config", config], stdout=subprocess.PIPE,
                          env={**bench.env, "KEY": KEY, "MOTTE_STATE_DIR": str(state)}) as server:
        assert server.stdout
        try:
            yield Client(int(server.stdout.readline().rpartition(b":")[2])), server.pid
        finally:
            server.terminate()


def take_turns(*turns: Callable[[], float]) -> list[float]:
    times: list[list[float]] = [[] for _ in turns]
    for _ in range(200):
        for samples, turn in zip(times, turns):
            samples.append(turn())
            time.sleep(0.01)
    return [statistics.median(samples) for samples in times]


def headline(bench: Bench) -> None:
    bench.enter("small", 20)
    name = bench.output([bench.motte, "start", "-q"]).strip()
    try:
        call, peer = bench.race([[bench.motte, "exec", name, "/bin/true"], PLAIN_BUBBLEWRAP], 200)
    finally:
        bench.output([bench.motte, "stop", "-q", name])
    row("exec in a long-lived box", call, "plain bubblewrap", peer, 0.5)
    with serving(bench, bench.top / "served") as (client, _):
        cycle, peer = take_turns(lambda: client.cycle(PLAIN), lambda: bench.once(PLAIN_BUBBLEWRAP))
    row("the server's create, run and kill", cycle, "plain bubblewrap", peer, 1.5)


def serve(bench: Bench) -> None:
    headline(bench)
    login = [*PLAIN_BUBBLEWRAP[:-1], "/bin/bash", "-l", "-c", "true"]
    with serving(bench, bench.top / "served") as (client, _):
        cycle, peer = take_turns(lambda: client.cycle(AS_E2B), lambda: bench.once(login))
        forks, creates = zip(*(client.fork_after_writing() for _ in range(5)))
    row("the same with bash -l, as e2b", cycle, "bubblewrap with bash -l", peer)
    row("serve: fork after writing 1 GB", statistics.median(forks), "create",
        statistics.median(creates), 3.0)


def family(pid: int) -> list[int]:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(member for child in children for member in family(int(child)))]


def kib(path: str, *names: str) -> int:
    rows = dict(line.split(":") for line in Path(path).read_text().splitlines() if ":" in line)
    return sum(int(rows[name].split()[0]) for name in names)


def system_kib() -> int:
    """What is not mere cache, the kernel's own included: some of a box's processes hide theirs."""
    return kib("/proc/meminfo", "AnonPages", "Shmem", "Slab", "PageTables", "KernelStack", "Percpu")


def holdings(pid: int, state: Path) -> dict[str, float]:
    time.sleep(1)  # for the retention process
    servers = family(pid)
    return {
        "processes": len(servers),
        # A confined process does not let its descriptors be listed. Linux 6.2 gives their number.
        "descriptors": sum(os.stat(f"/proc/{member}/fd").st_size for member in servers),
        "mounts": len(Path("/proc/self/mounts").read_text().splitlines()),
        "memory (MiB)": sum(kib(f"/proc/{member}/status", "RssAnon") for member in servers) / 1024,
        "disk (MiB)": sum(path.lstat().st_blocks for path in state.rglob("*")) / 2048,
    }


def load(bench: Bench) -> None:
    bench.enter("small", 20)
    state = bench.top / "loaded"
    with serving(bench, state) as (client, pid):
        before = system_kib()
        boxes = [client.create() for _ in range(LIVE_BOXES)]
        for box in boxes:
            client.run(box, PLAIN)
        row(f"{LIVE_BOXES} live boxes: MiB each", (system_kib() - before) / 1024 / LIVE_BOXES,
            "the bound", 4, 1.0)
        for box in boxes:
            client.kill(box)
        for _ in range(2 * KEPT_RUNS):
            client.cycle(AS_E2B)
        early = holdings(pid, state)
        for _ in range(CYCLES):
            client.cycle(AS_E2B)
        for what, late in holdings(pid, state).items():
            if early[what]:
                row(f"{CYCLES:,} cycles: {what}", late, "before them", early[what],
                    1.05 if "MiB" in what else 1.0)


PARTS = {"serve": serve, "load": load}
