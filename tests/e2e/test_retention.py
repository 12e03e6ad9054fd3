"""The server's retention never removes pending changes, and refuses new boxes instead."""
import os

import pytest

from conftest import wait_for
from serving import Server
from test_serve import OTHER_KEY, configured

EDIT = "head -c 600000 /dev/urandom > data; echo precious > note"


def serve(user, two=None, **retention):
    templates = {"base": {"workspace": str(user.work)}}
    return Server(user, *configured(user, {"templates": templates, **retention}, two,
                                    allow_tenants_without_kvm=True))


def end(box, user, script):
    """Returns the id of its run."""
    run = box.run(f"cd {user.work} && {script} && printf $MOTTE_RUN")
    box.kill()
    assert run
    return run


def kept(user):
    return {path.name for path in user.state.glob("runs/*")}


@pytest.mark.parametrize("retention, settle", [
    ({"keep_runs": 2}, "apply"), ({"keep_mb": 1}, "discard"), ({"keep_for": "1s"}, "discard")])
def test_a_run_stays_until_its_changes_are_settled(user, retention, settle):
    server = serve(user, **retention)

    def push_out(run):
        for _ in range(2):
            end(server.create(), user, "head -c 600000 /dev/zero >&2")
        wait_for(lambda: run not in kept(user))

    edited = end(server.create(), user, "echo precious > note")
    push_out(end(server.create(), user, "true"))
    assert "+precious" in user.motte("diff", edited).stdout
    assert server.metric("motte_runs_pending") == 1

    user.motte(settle, edited)
    wait_for(lambda: server.metric("motte_runs_pending") == 0)
    push_out(edited)


def test_an_old_run_outlasts_a_restart_and_its_age_counts_from_its_apply(user):
    first = serve(user)
    edited, plain, spare = (end(first.create(), user, script)
                            for script in ["echo precious > note", "true", "touch other"])
    first.process.terminate()
    first.process.wait(60)
    for run in edited, plain:
        os.utime(user.state / "runs" / run, (0, 0))
        os.utime(user.state / "runs" / run / "end.json", (0, 0))
    server = serve(user)
    wait_for(lambda: plain not in kept(user) and server.metric("motte_runs_pending") == 2)
    user.motte("apply", edited)
    wait_for(lambda: server.metric("motte_runs_pending") == 1)
    assert kept(user) == {edited, spare} and (user.work / "note").read_text() == "precious\n"


@pytest.mark.parametrize("key, value", [("keep_runs", 2), ("keep_mb", 1)])
def test_a_tenant_with_too_many_gets_no_new_box(user, key, value):
    server = serve(user, two={}, **{key: value})
    running, runs = server.create(), []
    for count in 1, 2:
        runs.append(end(server.create(), user, EDIT))
        wait_for(lambda: server.metric("motte_runs_pending") == count)
    status, error = server.ask("POST", "/v2/sandboxes", {})
    assert status == 429 and "apply or discard" in error["message"]
    said = next(line for line in server.process.stderr if "cannot create sandboxes" in line)
    assert "tenant one" in said and key in said
    assert running.run("echo on") == server.create(OTHER_KEY).run("echo on") == "on\n"
    assert set(runs) <= kept(user)

    user.motte("discard", runs[0])
    wait_for(lambda: server.ask("POST", "/v2/sandboxes", {})[0] == 201)
