"""The record, `motte log` and `motte verify`. Promise 9: the box cannot alter the record."""
import hashlib
import json
import re
import shutil
import subprocess
from datetime import datetime

import pytest

from conftest import MOTTE, wait_for

SECRET = "made-up-secret-4711"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class Record:
    """The files of a user's latest run."""

    def __init__(self, user):
        # Not through motte, which would recover a run that was killed.
        self.folder = max((user.state / "runs").iterdir(),
                          key=lambda run: json.loads((run / "run.json").read_text())["started"])
        self.path = self.folder / "events.jsonl"
        self.end = self.folder / "end.json"
        self.lines = self.path.read_bytes().splitlines()
        self.head = sha256(self.lines[-1])

    def store(self, lines):
        self.path.write_bytes(b"".join(line + b"\n" for line in lines))

    def forge(self, events):
        """Rewrites the record and end.json so that they agree, as their owner could."""
        lines, head = [], "0" * 64
        for seq, event in enumerate(events):
            lines.append(json.dumps({**event, "seq": seq, "prev": head}).encode())
            head = sha256(lines[-1])
        self.store(lines)
        end = json.loads(self.end.read_text())
        self.end.write_text(json.dumps({**end, "head": head, "events": len(lines)}))


@pytest.fixture
def record(user):
    user.write("input.txt", "input")
    user.sh("/bin/echo marker > result.txt; exit 3", status=3)
    return Record(user)


def verify(user, *flags, status=0):
    return user.motte("verify", "last", *flags, status=status).stdout


def test_the_chain_can_be_checked_without_motte(user, record):
    events = [json.loads(line) for line in record.lines]
    assert [event["seq"] for event in events] == list(range(len(events)))
    assert [event["prev"] for event in events] == ["0" * 64, *map(sha256, record.lines[:-1])]
    assert all(datetime.strptime(event["time"], "%Y-%m-%dT%H:%M:%S.%f%z") for event in events)
    assert (events[0]["type"], events[-1]["type"]) == ("run.start", "run.end")
    assert verify(user).endswith(f"intact ({len(events)} events)\nhead {record.head}\n")
    assert user.motte("log", "last", "--json").stdout == record.path.read_text()


def test_the_log_reads_well(user, record):
    log = user.motte("log", "last").stdout
    digest = sha256(b"marker\n")[:12]
    for line in [rf"run +{record.folder.name}; started .*",
                 r"command +sh -c '/bin/echo marker > result.txt; exit 3'",
                 rf"folder +{user.work}",
                 r"policy +inputs copy_in; .*egress deny",
                 r"layers +container; namespaces .*; seccomp; .*",
                 r" +\+\d+\.\d{3}s +inputs +copy_in; 1 file; 5 B; sha256 \w{12}",
                 r".* exec +\[\d+\] /bin/echo marker",
                 rf".* file +added result.txt; 7 B; sha256 {digest}",
                 r".* end +exit status 3; .* s of CPU.*"]:
        assert re.search(f"^{line}$", log, re.M), (line, log)


def test_the_box_cannot_drive_the_terminal_through_the_log(user):
    nasty = "\x1b[2J\x7f\x9b\u202e\n+0.1s forged"
    user.motte("run", "--", "touch", nasty)
    for flags in [], ["--json"]:
        log = user.motte("log", "last", *flags).stdout
        assert "forged" in log and not re.search("[\x1b\x7f\x9b\u202e]|^[+]0.1s", log, re.M)
    assert [event["path"] for event in user.events("file")] == [nasty]


def test_long_arguments_are_cut_and_absent_programs_leave_no_event(user):
    user.sh("/absent; /bin/true $(seq 4000); /bin/true $(seq 5000); /bin/true $(printf %70000s | "
            "tr ' ' x)")
    events = user.events("exec")
    whole, many, long = [event for event in events if event["path"] == "/bin/true"]
    assert [event.get("truncated") for event in (whole, many, long)] == [None, True, True]
    assert (len(whole["argv"]), len(many["argv"])) == (4001, 4096)
    assert 60000 < len(long["argv"][1]) < 65536
    assert "/absent" not in [event["path"] for event in events]


def test_a_program_has_the_ids_that_the_box_sees_even_if_a_thread_starts_it(user):
    code = ("import os, threading; print(os.getpid(), os.getppid(), flush=True); "
            "threading.Thread(target=os.execv, args=('/bin/true', ['last'])).start()")
    pid, parent = map(int, user.sh(f'python3 -c "{code}"; exit').stdout.split())
    for event in user.events("exec")[-2:]:
        assert (event["pid"], event["parent"]) == (pid, parent)
    assert user.events("exec")[-1]["argv"] == ["last"]


def test_denied_shows_only_denials_and_limits(user, record):
    assert user.motte("log", "last", "--denied").stdout == ""
    user.sh("sleep 100", "--timeout", "0.1", status=124)
    assert re.fullmatch(r".* limit +wall_clock reached its limit of 0.1 s.*\n",
                        user.motte("log", "last", "--denied").stdout)

    *events, end = user.events()
    asked = [{**end, "type": "connect", "decision": word} for word in ["allow", "deny"]]
    Record(user).forge(events + asked + [end])
    shown = user.motte("log", "last", "--denied", "--json").stdout.splitlines()
    assert [json.loads(line).get("decision") for line in shown] == [None, "deny"]


def changed(lines, index, old, new):
    assert old in lines[index]
    return [line.replace(old, new) if line is lines[index] else line for line in lines]


@pytest.mark.parametrize("damage, fault", [
    (lambda lines: changed(lines, 0, b"marker", b"benign"), "line 1 does not have the hash"),
    (lambda lines: changed(lines, -1, b'"status":3', b'"status":0'), "the last, does not have"),
    (lambda lines: [lines[0], lines[2], lines[1], *lines[3:]], "line 2 holds event 2"),
    (lambda lines: [*lines[:2], *lines[1:]], "line 3 holds event 1"),
    (lambda lines: [*lines[:2], *lines[3:]], "line 3 holds event 3"),
    (lambda lines: [lines[0], b"\x1b[2J", *lines[1:]], "line 2 is not an event"),
    (lambda lines: [lines[0], b"x" * (65 << 20), *lines[1:]], "line 2 is not an event"),
    (lambda lines: lines[1:], "line 1 holds event 1"),
    (lambda lines: lines[:3], "from line 4 on, they were cut"),
], ids="edit edit-last reorder insert remove garbage endless cut-start cut-end".split())
def test_damage_is_detected_and_the_rest_is_still_shown(user, record, damage, fault):
    record.store(damage(record.lines))
    assert fault in verify(user, status=1)
    log = user.motte("log", "last", status=1)
    assert fault in log.stderr and " inputs  copy_in" in log.stdout and "\x1b" not in log.stdout
    record.store(record.lines)
    verify(user)


def test_a_record_that_is_missing_empty_or_another_runs(user, record):
    user.sh("true")
    other = Record(user)
    other.store([])
    assert "from line 1 on, they were cut" in verify(user, status=1)
    other.path.unlink()
    assert "is missing" in verify(user, status=1)
    shutil.copy(record.path, other.path)
    shutil.copy(record.end, other.end)
    assert "names another run" in verify(user, status=1)


def test_a_cut_record_without_end_json_reads_as_interrupted(user, record):
    record.store(record.lines[:-1])
    record.end.unlink()
    verdict = verify(user)
    assert "the run was interrupted" in verdict and "use --head" in verdict
    assert "NOT intact" in verify(user, "--head", record.head, status=1)


def test_removing_end_json_does_not_launder_an_edit(user, record):
    record.store(changed(record.lines, 0, b"marker", b"benign"))
    record.end.unlink()
    assert "line 1 does not have the hash" in verify(user, status=1)
    assert "benign" in user.motte("log", "last", status=1).stdout
    record.store(record.lines[:-1])
    assert "could not be closed" in verify(user, status=1)


def test_only_a_head_kept_elsewhere_detects_a_whole_rewrite(user):
    user.sh("/bin/echo marker", "--result", user.top / "result.json")
    head = json.loads((user.top / "result.json").read_text())["head"]
    assert "the head that you gave" in verify(user, "--head", head.upper())
    Record(user).forge([event for event in user.events() if event["type"] != "exec"])
    verify(user)
    assert "rewritten" in verify(user, "--head", head, status=1)


def test_a_head_must_be_whole_and_of_the_last_line(user, record):
    assert "that of line 2" in verify(user, "--head", sha256(record.lines[1]), status=1)
    verify(user, "--head", record.head[:12], status=125)
    verify(user, "--head", "", status=125)
    user.motte("verify", "nonesuch", status=125)


def test_a_newer_format_is_not_guessed_at(user, record):
    start, *rest = user.events()
    record.forge([{**start, "format": 2}, *rest])
    for command in "log", "verify":
        assert "newer motte" in user.motte(command, "last", status=125).stderr


def test_the_box_can_neither_see_nor_alter_a_record(user, record):
    granted = user.home / ".local"
    decoy = user.write(granted / "state/other/runs/1/events.jsonl", "decoy\n")
    done = user.sh(f"""
        for file in {record.path} $(find {granted} -name events.jsonl); do
            cat $file; echo forged >> $file
        done
        rm -rf {user.state}/runs; mv {user.state} {granted}/moved; true""", "--write", granted)
    assert decoy.read_text() == "decoy\nforged\n"
    assert done.stdout == "decoy\n"
    user.motte("verify", record.folder.name, "--head", record.head)
    verify(user)


def test_the_box_cannot_put_another_state_folder_in_place(user, record):
    granted = user.home / ".local"
    user.write(granted / "other/file")
    user.sh(f"cd {granted}; mv other other.moved; mv state state.moved; true", "--write", granted)
    assert (granted / "other.moved").exists() and not (granted / "state.moved").exists()
    user.motte("verify", record.folder.name, "--head", record.head)


def test_the_box_inherits_no_descriptor_of_the_record(user):
    listing = user.sh("exec 7> /tmp/control; ls -l /proc/[0-9]*/fd/; true").stdout
    assert "/tmp/control" in listing
    assert "events.jsonl" not in listing and str(user.state) not in listing


def test_a_killed_motte_leaves_a_record_and_its_changes(user):
    motte = user.start("echo kept > result.txt; /bin/echo ready; read line")
    assert "intact so far" in verify(user)
    motte.kill()
    motte.wait()
    with Record(user).path.open("a") as file:
        file.write('{"seq":')
    assert "the run was interrupted" in verify(user)
    assert ["/bin/echo", "ready"] in [event["argv"] for event in user.events("exec")]
    assert [event["path"] for event in user.events("file")] == ["result.txt"]
    assert [(end["status"], end["interrupted"]) for end in user.events("run.end")] == [(None, True)]


@pytest.mark.parametrize("killed", [False, True])
def test_follow_lasts_until_the_run_is_over(user, killed):
    motte = user.start("echo ready; read line; /bin/true later; read line; true")
    shown = user.top / "shown"
    with shown.open("w") as out:
        log = subprocess.Popen([MOTTE, "log", "last", "-f", "--json"], **user.options(stdout=out))
    user.started.append(log)
    wait_for(lambda: "run.start" in shown.read_text())
    print(file=motte.stdin, flush=True)
    wait_for(lambda: '"later"' in shown.read_text())
    if killed:
        motte.kill()
    else:
        print(file=motte.stdin, flush=True)
    assert log.wait(60) == 0
    assert shown.read_text() == Record(user).path.read_text()
    assert user.events("run.end")[0].get("interrupted", False) == killed


def test_passwords_in_a_command_are_not_recorded(user):
    script = "/bin/echo -u ada:made-up-one -d 'name=ada&password=made-up-two' http://h.example/"
    assert user.sh(script).stdout.count("made-up") == 2
    assert user.events("exec")[-1]["argv"][1:] == [
        "-u", "ada:[redacted]", "-d", "name=ada&password=[redacted]", "http://h.example/"]
    assert not any(b"made-up-" in path.read_bytes() for path in user.state.rglob("*.json*"))


def test_secrets_reach_the_box_and_not_the_state_folder(user):
    policy = user.policy(env={"set": {"FILED": f"filed-{SECRET}"}})
    done = user.sh(f'/bin/echo $PASSED $GIVEN $FILED passed-{SECRET} PIN=$PIN '
                   f'"https://host.example/path?key=query-{SECRET}"',
                   *policy, "--env", "PASSED", "--env", f"GIVEN=given-{SECRET}", "--env", "PIN=77",
                   env={"PASSED": f"passed-{SECRET}"})
    assert done.stdout.count(SECRET) == 5
    assert user.events("exec")[-1]["argv"][1:] == [
        "${PASSED}", "${GIVEN}", "${FILED}", "${PASSED}", "PIN=${PIN}",
        "https://host.example/path?[redacted]"]
    assert user.host("grep", "-rl", "host.example", user.state).stdout
    user.host("grep", "-r", SECRET, user.state, status=1)
