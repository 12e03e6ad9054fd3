"""What the gateway costs. bench.py starts this in a network namespace, in the bench's home."""
import json
import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Callable

from harness import Bench, Command, heading, peak_mib, row
from origin import LOGGING_PROXY, ORIGIN, PROXY, TOKEN, serving

# No client verifies: reading the system's roots would take it longer than a request does.
CURL = 'curl -fsSk -o /dev/null -H "Authorization: Bearer $TOKEN"'

DISTINCT_PATHS = """
local count = 0
function request()
    count = count + 1
    return wrk.format(nil, "/item/" .. count)
end
"""

# Each connection makes a request before the transfer and after it, so all stay open throughout.
CROWD = f"""
import http.client, os, resource, ssl, subprocess, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
context = ssl._create_unverified_context()
crowd = [http.client.HTTPSConnection("{ORIGIN}", context=context) for _ in range(1000)]
def ask():
    for one in crowd:
        one.request("GET", "/item/1", headers=dict(Authorization="Bearer " + os.environ["TOKEN"]))
        reply = one.getresponse()
        assert reply.read() and reply.status == 200 and not reply.will_close
ask()
subprocess.run('{CURL} https://{ORIGIN}/huge', shell=True, check=True)
ask()
print(flush=True)
sys.stdin.read()
"""


class Routes:
    """For each way to the origin, what to put before a command."""

    def __init__(self, bench: Bench, ca: Path) -> None:
        def box(name: str, rule: object, *flags: str, others: int = 0) -> Command:
            allow = [*(f"h{i}.example.com" for i in range(others)), rule]
            policy = bench.top / f"{name}.json"
            policy.write_text(json.dumps({"sandbox": {"network": {"allow": allow,
                                                                  "ca": [str(ca)]}}}))
            return bench.box("--inputs", "none", "-p", str(policy), *flags, "--")

        self.tunnel = box("tunnel", ORIGIN, "--env", "TOKEN")
        self.methods = box("methods", {"host": ORIGIN, "methods": ["GET"]}, "--env", "TOKEN")
        self.many_rules = box("many", {"host": ORIGIN, "methods": ["GET"]}, "--env", "TOKEN",
                              others=999)
        self.secret = box("secret", ORIGIN, "--secret", f"TOKEN@{ORIGIN}")


def medians(measures: list[Callable[[], float]], rounds: int) -> list[float]:
    results = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(samples) for samples in zip(*results)]


def curl(bench: Bench, route: Command, url: str) -> list[float]:
    """The seconds until the request was sent, the seconds in all, and the bytes."""
    script = CURL + " -w '%{time_pretransfer} %{time_total} %{size_download}' " + url
    return [float(word) for word in bench.output([*route, "sh", "-c", script]).split()]


def throughput(bench: Bench, routes: Routes) -> None:
    def download(route: Command, host: str = ORIGIN) -> float:
        sent, total, size = curl(bench, route, f"https://{host}/large")
        return size / (total - sent) / 1e6

    direct, tunnel, proxy, secret, methods = medians(
        [partial(download, []), partial(download, routes.tunnel), partial(download, [], PROXY),
         partial(download, routes.secret), partial(download, routes.methods)], 7)
    heading("a download of 256 MiB", "MB/s")
    row("tunnelled", tunnel, "direct", direct, least=0.85)
    row("inspected, with a secret", secret, "nginx as a proxy", proxy, least=1.0)
    row("", secret, "inspected, no scrubbing", methods)


def request_rate(bench: Bench, routes: Routes) -> None:
    def wrk(route: Command, host: str, lua: str, connections: int = 16, seconds: int = 2) -> float:
        script = (f'printf %s "$1" > ~/wrk.lua; wrk -t 1 -c {connections} -d {seconds} '
                  f'-s ~/wrk.lua -H "Authorization: Bearer $TOKEN" https://{host}/item/0')
        report = bench.output([*route, "sh", "-c", script, "sh", lua])
        if "Non-2xx" in report or "Socket errors" in report:
            sys.exit(report)
        return float(report.split("Requests/sec:")[1].split()[0]) / 1000

    heading("requests on 16 connections", "1000/s")
    # The record counts a flood of like requests, but writes a line for each distinct one.
    for what, lua, host, peer in [
            ("with a secret, one path", "", PROXY, "nginx as a proxy"),
            ("with a secret, distinct paths", DISTINCT_PATHS, LOGGING_PROXY, "nginx, with a log")]:
        proxy, secret, methods = medians(
            [partial(wrk, [], host, lua), partial(wrk, routes.secret, ORIGIN, lua),
             partial(wrk, routes.methods, ORIGIN, lua)], 4)
        row(what, secret, peer, proxy, least=1.0)
        row("", secret, "inspected, no scrubbing", methods)
    # For longer, or the handshakes of so many would be all that is measured.
    usual, crowded, ruled = medians(
        [partial(wrk, route, ORIGIN, "", connections, 8) for route, connections in
         [(routes.methods, 16), (routes.methods, 160), (routes.many_rules, 16)]], 3)
    row("on 160 connections", crowded, "on 16", usual)
    row("behind 1,000 rules", ruled, "behind one", usual)


def start(bench: Bench, routes: Routes) -> None:
    def request(route: Command) -> float:
        return curl(bench, route, f"https://{ORIGIN}/item/0")[1] * 1000

    without, rules, secret, same, least = bench.race(
        [bench.box("--inputs", "none", "/bin/true"), [*routes.tunnel, "/bin/true"],
         [*routes.secret, "/bin/true"], bench.bubblewrap(True), bench.bubblewrap(False)], 150)
    inside, direct = medians([partial(request, routes.secret), partial(request, [])], 50)
    heading("starting", "ms")
    # The target is to be as fast; 5% is allowed for noise.
    row("start with a rule", rules, "without", without, 1.05)
    row("start with a rule and a secret", secret, "without", without, 1.05)
    row("first inspected request: added", inside - direct, "bubblewrap, same mounts", same, 3.0)
    row("", inside - direct, "plain bubblewrap", least)


def descendants(pid: int) -> list[int]:
    children = map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    return [found for child in children for found in [child, *descendants(child)]]


def memory(bench: Bench, routes: Routes) -> None:
    with subprocess.Popen([*routes.secret, "python3", "-c", CROWD], env=bench.env,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as box:
        assert box.stdout
        if not box.stdout.readline():
            sys.exit("the connections or the transfer failed")
        [peak] = [peak_mib(pid) for pid in descendants(box.pid)
                  if Path(f"/proc/{pid}/comm").read_text() == "motte-gateway\n"]
    heading("the gateway's peak memory", "MiB")
    row("1,000 connections and 5 GiB", peak, "the most allowed", 64, 1.0)


def main() -> None:
    bench = Bench(Path.cwd())
    bench.env["TOKEN"] = TOKEN
    servers = bench.top / "servers"
    for folder in (servers, bench.top / "empty"):
        folder.mkdir()
    os.chdir("empty")
    with serving(servers):
        routes = Routes(bench, servers / "ca.pem")
        for part in (throughput, request_rate, start, memory):
            part(bench, routes)


if __name__ == "__main__":
    main()
