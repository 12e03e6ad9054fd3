"""What the gateway costs. bench.py starts this in a network namespace, in the bench's home."""
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Callable

import mirror
from harness import PLAIN_BUBBLEWRAP, Bench, Command, heading, peak_mib, row
from origin import H2_MIRROR, H2_ORIGIN, LOGGING_PROXY, MIRROR, ORIGIN, PROXY, TOKEN, serving

# No client verifies: reading the system's roots would take it longer than a request does.
CURL = 'curl -fsSk --http1.1 -o /dev/null -H "Authorization: Bearer $TOKEN"'

DISTINCT_PATHS = """
local count = 0
function request()
    count = count + 1
    return wrk.format(nil, "/item/" .. count)
end
"""

# Each of h2load's connections goes through the list by itself, so a path is asked for four times.
# The record has a line for each of them: it begins to count at 16.
H2LOAD = """seq -f "https://$1/item/%.0f" 15000 > ~/paths
h2load -i ~/paths -n 60000 -c 4 -m 16 -H "Authorization: Bearer $TOKEN"
"""

NPM = """export npm_config_cache=$(mktemp -d -p ~ cache.XXXXXX) TIMEFORMAT=%R
{ time npm install --registry "https://$1/" --replace-registry-host always --no-audit --no-fund \\
    --globalconfig ~/none --no-update-notifier --fetch-retries 0 2>&1; } 2>&1 || true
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
        def policy(name: str, *allow: object) -> Command:
            path = bench.top / f"{name}.json"
            path.write_text(json.dumps({"sandbox": {"network": {"allow": allow, "ca": [str(ca)]}}}))
            return ["-p", str(path)]

        def box(*flags: str) -> Command:
            return bench.box("--inputs", "none", *flags, "--")

        reading = {"host": ORIGIN, "methods": ["GET"]}
        others = [f"h{i}.example.com" for i in range(999)]
        self.tunnel = box(*policy("tunnel", {"host": ORIGIN, "tunnel": True}), "--env", "TOKEN")
        self.methods = box(*policy("methods", reading), "--env", "TOKEN")
        self.many_rules = box(*policy("many", *others, reading), "--env", "TOKEN")
        self.secret = box(*policy("secret", ORIGIN), "--secret", f"TOKEN@{ORIGIN}")
        self.h2_secret = box(*policy("h2", H2_ORIGIN), "--secret", f"TOKEN@{H2_ORIGIN}")
        self.mirrors = bench.box(*policy("mirrors", MIRROR, H2_MIRROR), "--")
        self.outside = ["env", f"NODE_EXTRA_CA_CERTS={ca}"]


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

    direct, tunnel, proxy, secret, methods, h2 = medians(
        [partial(download, []), partial(download, routes.tunnel), partial(download, [], PROXY),
         partial(download, routes.secret), partial(download, routes.methods),
         partial(download, routes.h2_secret, H2_ORIGIN)], 7)
    heading("a download of 256 MiB", "MB/s")
    row("tunnelled", tunnel, "direct", direct, least=0.85)
    row("inspected, with a secret", secret, "nginx as a proxy", proxy, least=1.0)
    row("", secret, "inspected, no scrubbing", methods)
    row("the same, from an HTTP/2 origin", h2, "nginx as a proxy", proxy)


def wrk(bench: Bench, route: Command, host: str, lua: str = "", connections: int = 16,
        seconds: int = 2) -> tuple[int, float]:
    """How many requests were answered, and how many thousands a second."""
    script = (f'printf %s "$1" > ~/wrk.lua; wrk -t 1 -c {connections} -d {seconds} '
              f'-s ~/wrk.lua -H "Authorization: Bearer $TOKEN" https://{host}/item/0')
    report = bench.output([*route, "sh", "-c", script, "sh", lua])
    found = re.search(r"(\d+) requests in.*Requests/sec: *(\S+)", report, re.S)
    if not found or "Non-2xx" in report or "Socket errors" in report:
        sys.exit(report)
    return int(found[1]), float(found[2]) / 1000


def h2load(bench: Bench, route: Command, host: str) -> tuple[int, float]:
    report = bench.output([*route, "sh", "-c", H2LOAD, "sh", host])
    found = re.search(r"protocol: h2\n.*?(\S+) req/s.* 0 failed.*?(\d+) 2xx", report, re.S)
    if not found:
        sys.exit(report)
    return int(found[2]), float(found[1]) / 1000


def check_and_remove_record(bench: Bench, requests: int) -> None:
    """If it stayed, it would be written to the disk in the middle of the next measurement."""
    record = max(bench.top.glob(".local/state/motte/runs/*/events.jsonl"), key=os.path.getmtime)
    text = record.read_bytes()
    if min(text.count(b'"type":"http"'), text.count(b'"status":200')) < requests:
        sys.exit(f"the record lacks some of {requests} requests or their replies")
    bench.output([bench.motte, "gc", "-q", "--pending", "--older-than", "0s"])


def request_rate(bench: Bench, routes: Routes) -> None:
    def recorded(load: Callable[[Command, str], tuple[int, float]], route: Command,
                 host: str) -> float:
        requests, rate = load(route, host)
        if route:
            check_and_remove_record(bench, requests)
        return rate

    heading("requests with a secret", "1000/s")
    # The record counts a flood of equal requests, but has two lines for each distinct one.
    proxy, secret = medians([lambda: wrk(bench, [], PROXY)[1],
                             lambda: wrk(bench, routes.secret, ORIGIN)[1]], 5)
    row("HTTP/1.1, one path", secret, "nginx as a proxy", proxy, least=1.0)
    for protocol, load in [("HTTP/1.1", partial(wrk, bench, lua=DISTINCT_PATHS)),
                           ("HTTP/2", partial(h2load, bench))]:
        proxy, secret, h2 = medians(
            [partial(recorded, load, [], LOGGING_PROXY),
             partial(recorded, load, routes.secret, ORIGIN),
             partial(recorded, load, routes.h2_secret, H2_ORIGIN)], 5)
        row(f"{protocol}, distinct paths", secret, "nginx, with a log", proxy, least=1.0)
        row("the same, to an HTTP/2 origin", h2, "nginx, with a log", proxy)


def scaling(bench: Bench, routes: Routes) -> None:
    def rate(route: Command, connections: int, seconds: int) -> float:
        return wrk(bench, route, ORIGIN, "", connections, seconds)[1]

    heading("requests", "1000/s")
    one, many = medians([partial(rate, route, 16, 2)
                         for route in (routes.methods, routes.many_rules)], 7)
    row("behind 1,000 rules", many, "behind one", one, least=0.95)
    # For longer, or the handshakes of so many would be all that is measured.
    usual, crowded = medians([partial(rate, routes.methods, count, 8) for count in (16, 160)], 3)
    row("on 160 connections", crowded, "on 16", usual)


def npm(bench: Bench, routes: Routes) -> None:
    def install(route: Command, host: str) -> tuple[float, float]:
        """The seconds that npm took, and those of the whole command."""
        began = time.perf_counter()
        report = bench.output([*route, "bash", "-c", NPM, "bash", host])
        whole = time.perf_counter() - began
        if f"added {mirror.PACKAGES} packages" not in report:
            sys.exit(report)
        for folder in [*project.glob("node_modules"), *bench.top.glob("cache.*")]:
            shutil.rmtree(folder)
        (project / "package-lock.json").unlink(missing_ok=True)
        bench.output([bench.motte, "gc", "-q", "--pending", "--older-than", "0s"])
        os.sync()
        return float(report.split()[-1]), whole

    project = bench.top / "project"
    project.mkdir()
    (project / ".gitignore").write_text("node_modules\n")
    (project / "package.json").write_text(
        json.dumps({"dependencies": mirror.fill(bench.top / "servers/origin/mirror", MIRROR)}))
    bench.enter("project", 0)
    rounds = [[*install(routes.outside, MIRROR), *install(routes.mirrors, MIRROR),
               *install(routes.mirrors, H2_MIRROR)] for _ in range(5)]
    os.chdir(bench.top / "empty")
    outside, _, inside, whole, h2, _ = map(statistics.median, zip(*rounds))
    heading(f"npm install, {mirror.PACKAGES} packages", "s")
    row("npm in a box", inside, "outside", outside, 1.10)
    row("the same, from an HTTP/2 mirror", h2, "outside", outside)
    row("the whole run, with its changes", whole, "outside", outside)


def start(bench: Bench, routes: Routes) -> None:
    def request(route: Command) -> float:
        return curl(bench, route, f"https://{ORIGIN}/item/0")[1] * 1000

    without, rules, secret, peer = bench.race(
        [bench.box("--inputs", "none", "/bin/true"), [*routes.methods, "/bin/true"],
         [*routes.secret, "/bin/true"], PLAIN_BUBBLEWRAP], 150)
    inside, direct = medians([partial(request, routes.secret), partial(request, [])], 50)
    heading("starting", "ms")
    # The target is to be as fast; 5% is allowed for noise.
    row("start with a rule", rules, "without", without, 1.05)
    row("start with a rule and a secret", secret, "without", without, 1.05)
    row("first inspected request: added", inside - direct, "plain bubblewrap", peer, 3.0)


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
        for part in (throughput, request_rate, scaling, npm, start, memory):
            if part.__name__ in (os.environ.get("GATEWAY") or part.__name__).split():
                part(bench, routes)


if __name__ == "__main__":
    main()
