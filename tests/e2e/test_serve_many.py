"""`motte serve` as one of several servers: its name, its refusals and its drain."""
import hashlib
import json
import signal

from conftest import wait_for
from serving import KEY, Server
from test_serve import configured, refusal, templates


def prefix_of(name):
    return hashlib.sha256(name.encode()).hexdigest()[:8]


def load(server):
    return server.ask("GET", "/load", key="")[1]


def refused(server, method, path, body=None, **headers):
    """The status of an answer, and why it says that nothing was done."""
    response = server.open(method, path, None if body is None else json.dumps(body),
                           {"X-API-Key": KEY, **headers})
    assert (response.status == 503) == bool(response.getheader("Retry-After"))
    return response.status, response.getheader("Motte-Refused")


def drain(server):
    server.process.send_signal(signal.SIGTERM)
    wait_for(lambda: load(server)["draining"])


def test_ids_begin_with_a_hash_of_the_name(user):
    assert "name cannot be" in refusal(user, "--name", "a b")
    server, prefix = Server(user, "--name", "pod-0"), prefix_of("pod-0")
    assert load(server) == {"name": "pod-0", "id_prefix": prefix, "accepting": True,
                            "draining": False, "boxes": 0, "load": 0}
    box = server.create()
    build = server.ask("POST", "/v3/templates", {"name": "tool"})[1]["buildID"]
    upload = server.ask("GET", "/templates/tool/files/abc")[1]["url"].split("/")[-2]
    assert all(each.startswith(prefix) for each in [box.id, build, upload])
    other = prefix_of("pod-1") + box.id[8:]
    assert refused(server, "GET", box.path) == (200, None)
    assert refused(server, "GET", f"/sandboxes/{other}") == (404, "absent")
    assert refused(server, "POST", f"/mcp/{other}", {"id": 1, "method": "ping"}) == (404, "absent")
    assert refused(server, "GET", "/", Host=f"80-{other}.{box.domain}") == (502, "absent")
    assert refused(server, "GET", "/files", **{**box.headers, "E2b-Sandbox-Id": other}) \
        == (502, "absent")

    box.run("echo kept >file")
    server.end(signal.SIGTERM)
    box.server = Server(user, "--name", "pod-0")  # at another address
    assert box.run("cat file") == "kept\n"
    box.kill()


def test_a_server_admits_only_what_fits(user):
    capacity = {"memory_mb": 400, "box_memory_mb": 134}  # 300 MiB for boxes, which need 150 each
    assert "needs 1016 MiB of memory, and this server has room for 300" in refusal(
        user, *configured(user, templates(user, limits={"memory_mb": 1000}), capacity=capacity))
    server = Server(user, *configured(user, capacity=capacity))
    first = server.create()
    assert (load(server)["load"], load(server)["accepting"]) == (0.5, True)
    assert refused(server, "POST", first.path + "/fork", {"count": 2}) == (503, "full")
    second = server.create()
    assert (load(server)["load"], load(server)["accepting"]) == (1, False)
    assert refused(server, "POST", "/sandboxes", {}) == (503, "full")
    assert refused(server, "GET", "/ready") == (200, None)
    assert server.metric("motte_memory_reserved_bytes") == 300 << 20
    assert server.metric('motte_refusals_total{reason="full"}') == 2

    hog = "python3 -c 'import time; held = b\"x\" * (%d << 20); time.sleep(%d)'; echo $?"
    assert first.run(hog % (50, 0)) == "0\n"
    assert "137\n" in first.run(hog % (200, 20))
    assert second.run("echo spared") == "spared\n"

    second.ask("pause", memory=False)
    third = server.create()
    assert refused(server, "POST", second.path + "/connect", {}) == (503, "full")
    third.kill()
    assert second.ask("connect")[0] == 201
    first.kill()
    second.kill()


def test_disk_space_and_processes_are_reserved_too(user):
    for capacity, lacking in [({"disk_mb": 80, "box_disk_mb": 30}, "disk space"),
                              ({"processes": 160, "box_processes": 50}, "processes")]:
        server = Server(user, *configured(user, capacity=capacity))
        first, second = server.create(), server.create()
        assert f"for lack of {lacking}" in server.ask("POST", "/sandboxes", {})[1]["message"]
        first.ask("pause", memory=False)
        assert server.ask("POST", "/sandboxes", {})[0] == (201 if lacking == "processes" else 503)
        limits = user.events("run.start", second.id)[0]["layers"]["limits"]
        assert str(capacity.get("box_disk_mb") or capacity["box_processes"]) in json.dumps(limits)
        server.end(signal.SIGINT)


def test_a_server_that_drains_serves_its_boxes_until_they_end(user):
    server = Server(user, *configured(user, name="pod-0", drain="1h"))
    box, frozen = server.create(), server.create()
    frozen.run("echo kept >file")
    frozen.ask("pause")
    drain(server)
    assert server.ask("GET", "/ready")[0] == 503
    for path in "/sandboxes", box.path + "/fork":
        assert refused(server, "POST", path, {}) == (503, "draining")
    assert not load(server)["accepting"] and server.metric("motte_draining") == 1
    assert box.run("echo served") == "served\n"
    box.kill()
    assert server.process.wait(30) == 0
    server.start_again()
    assert frozen.ask("connect")[0] == 201 and frozen.run("cat file") == "kept\n"
    frozen.kill()


def test_a_box_that_no_longer_fits_its_disk_limit_stays_paused(user):
    def settings(limit):
        return configured(user, name="pod-0", drain="1s",
                          capacity={"disk_mb": 1000, "box_disk_mb": limit})

    server = Server(user, *settings(8))
    box = server.create()
    box.run("for name in a b c; do head -c 2M /dev/urandom >$name; done")
    server.end(signal.SIGTERM)
    settings(4)
    server.start_again()
    status, answer = box.ask("connect")
    assert status == 500 and "its disk_mb is now 4" in answer["message"], answer
    assert box.state() == "paused"
    server.end(signal.SIGTERM)
    settings(8)
    server.start_again()
    assert box.ask("connect")[0] == 201 and box.run("ls") == "a\nb\nc\n"
    box.kill()


def test_a_drain_pauses_the_boxes_that_outlast_it(user):
    server = Server(user, *configured(user, name="pod-0", drain="1s"))
    box = server.create()
    box.run("echo kept >file")
    assert "running sandboxes (0), paused ones (1)" in server.end(signal.SIGTERM)
    server.start_again()
    assert box.state() == "paused"
    assert box.ask("connect")[0] == 201 and box.run("cat file") == "kept\n"
    box.kill()
