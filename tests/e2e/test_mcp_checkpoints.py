"""The checkpoints of `motte mcp`, and what its model sees of a workspace that the user works on."""
import json

from conftest import wait_for
from folders import repository
from mcp_clients import ByHand, Official


def test_the_model_takes_lists_and_rewinds(user):
    repository(user)
    box = Official(user)
    assert {tool["name"] for tool in box.use("listTools")["result"]["tools"]} == {
        "run_command", "run_code", "read_file", "write_file", "list_files", "show_changes",
        "request_access", "take_checkpoint", "list_checkpoints", "rewind"}
    assert box.fields("list_checkpoints")["checkpoints"] == ""
    box.sh("echo good > a.txt; git commit -qam good")
    number = box.fields("take_checkpoint", name="good")["number"]
    box.sh("git reset -q --hard HEAD~; echo bad > b")
    before = box.fields("rewind", checkpoint="good")["before"]
    assert box.sh("git log --format=%s; cat *")["stdout"] == "good\nfirst\ngood\n"
    table = box.fields("list_checkpoints")["checkpoints"]
    assert f"{number}  good " in table and "a.txt" in table and "by motte rewind" in table
    assert "git" in user.motte("checkpoints", "last").stdout and "git" not in table
    box.fields("rewind", checkpoint=str(before))
    assert box.sh("cat *")["stdout"] == "one\nbad\n"

    for name, why in ("good", "already has"), ("a/b", "cannot name"), ("x" * 9999, "too long"):
        assert why in box.error("take_checkpoint", name=name)
    assert "no checkpoint" in box.error("rewind", checkpoint="../1")
    user.motte("stop", "--all")
    assert "has ended" in box.error("take_checkpoint")
    assert "has ended" in box.error("rewind", checkpoint="good")
    assert " good " in box.fields("list_checkpoints")["checkpoints"]
    box.close()
    assert (user.work / "a.txt").read_text() == "one\n"
    log = user.motte("log", "last").stdout
    assert "checkpoint via mcp; the checkpoint good" in log and "rewind via mcp" in log


def test_the_model_cannot_move_the_moment_that_the_user_reviewed(user):
    box = ByHand(user)
    box.sh("echo reviewed > a")
    run = box.fields("show_changes")["run"]
    assert "+reviewed" in user.motte("diff", run).stdout
    box.sh("echo unseen > a")
    assert "+unseen" in box.fields("show_changes")["changes"]
    box.fields("take_checkpoint")
    user.motte("apply", run)
    assert (user.work / "a").read_text() == "reviewed\n"
    assert "-reviewed\n+unseen" in box.fields("show_changes")["changes"]


def test_the_model_sees_the_users_edits_only_after_their_sync(user):
    user.write("a", "old\n")
    box = ByHand(user)
    box.sh("echo box > b")
    user.write("a", "mine\n")
    user.write("mine", "mine\n")

    def seen():
        box.fields("rewind", checkpoint=str(box.fields("take_checkpoint")["number"]))
        return json.dumps([box.call("show_changes"), box.call("list_checkpoints"), box.sh("cat *")])

    assert "mine" not in seen()
    user.motte("sync", "last")
    assert "mine" in seen() and "mine" not in box.fields("show_changes")["changes"]


def test_a_live_workspace_shows_nothing_that_is_kept_from_the_box(user):
    repository(user, {"a": "1\n", ".gitignore": ".env\n"})
    env = user.write(".env", "API_KEY=madeup-0123456789abcdef\nDEBUG=0\n")
    box = ByHand(user, "--inputs", "live", "--hide", "*.sql")
    user.write("madeup.sql", "madeup\n")
    user.host("git", "add", "madeup.sql")
    box.sh("sed -i s/DEBUG=0/DEBUG=1/ .env; echo 2 > a; echo x > CLAUDE.md")
    wait_for(lambda: "DEBUG=1" in env.read_text() and (user.work / "a").read_text() == "2\n")
    wait_for(lambda: "madeup.sql" in user.motte("log", "last", "--notices").stdout)
    results = [box.call("show_changes"), box.call("take_checkpoint"), box.call("list_checkpoints"),
               box.call("rewind", checkpoint="start"), box.call("run_command", command="cat .env")]
    done, waiting = results[0]["structuredContent"]["changes"].split("waiting for")
    assert "+2" in done and "CLAUDE.md" in waiting
    assert "madeup" not in json.dumps(results) and not any(each["isError"] for each in results)
    wait_for(lambda: (user.work / "a").read_text() == "1\n")


def test_without_a_copy_there_are_none(user):
    box = ByHand(user, "--inputs", "read_only")
    assert "inputs: read_only" in box.error("take_checkpoint")
    assert box.fields("list_checkpoints")["checkpoints"] == ""


def test_published_ports_are_named(user):
    box = ByHand(user, "--publish", "3456", "--publish", "0:3457")
    assert "3456, 0:3457." in box.hello["instructions"]
