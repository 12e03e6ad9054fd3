"""A running `motte route`, which has the clients of a server, and the servers behind it."""
import json
import signal
import subprocess
from urllib.parse import urlsplit

import pytest

from conftest import wait_for
from serving import KEY, Server

PORT = 7400


class Router(Server):
    def __init__(self, user, servers, *flags, port=0):
        self.user, self.servers = user, servers
        argv = [user.program, "route", "--listen", port, *flags,
                *(f"--server=127.0.0.1:{server.port}" for server in servers)]
        self.process = subprocess.Popen(list(map(str, argv)), **user.options())
        user.started.append(self.process)
        self.env = {"E2B_API_KEY": KEY}
        for _ in range(2):
            line = self.process.stdout.readline()
            assert line, self.process.stderr.read()
            self.env.update([line.split()[1].split("=")])
        self.port = urlsplit(self.env["E2B_API_URL"]).port

    def counts(self):
        return [server.metric("motte_boxes") for server in self.servers]

    def await_metric(self, name, value):
        wait_for(lambda: self.metric(f"motte_cluster_{name}") == value)


class Cluster:
    """Servers that share nothing but what their configuration names."""

    def __init__(self, user):
        self.user, self.states = user, set()

    def server(self, name, *flags, tenant=None, **top):
        config = self.user.write(self.user.top / f"{name}.yaml", json.dumps({
            "version": 1, "name": name, "domain": f"motte.localhost:{PORT}", **top,
            "tenants": {"one": {"key_env": "E2B_API_KEY", **(tenant or {})}}}))
        self.states.add(state := str(self.user.top / name))
        server = Server(self.user, "--config", config, *flags, env={"MOTTE_STATE_DIR": state})
        server.name, server.state = name, state
        return server

    def __call__(self, *flags, count=2, **config):
        servers = [self.server(f"pod-{number}", **config) for number in range(count)]
        return Router(self.user, servers, *flags, port=PORT)


@pytest.fixture
def cluster(user):
    made = Cluster(user)
    yield made
    for process in user.started:
        process.send_signal(signal.SIGKILL)
    for state in made.states:
        user.motte("stop", "--all", env={"MOTTE_STATE_DIR": state}, status=None)
