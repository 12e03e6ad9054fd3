"""Servers with their own state folders, and a store that they share."""
import copy
import hashlib
import io
import json
import os
import shutil
import signal
import subprocess
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import microvm
from conftest import need, wait_for
from internet import listening
from serving import Server
from test_serve import OTHER_KEY, configured, refusal, templates
from test_serve_many import drain, prefix_of, refused
from test_serve_mcp import post
from test_serve_restart import listed
from test_serve_templates import HELPERS, built, root, run, small  # noqa: F401

PROGRAMS = Path(os.environ["MOTTE_TEST_RUNTIMES"], "s3/bin")
S3_PORT = 20000 + os.getpid() % 2000 * 4  # its sockets in /tmp are named after its four ports
HOUR_US = 3600 * 10**6

ODD_FILES = r"""python3 - <<'END'
import os
os.makedirs("tree/shut")
os.chdir("tree")
for name in ["plain", ".wh.kept", "ü 日本", "a\nb", b"\xff\xfe", "x" * 255, "shut/inside"]:
    open(name, "w").write(repr(name))
os.link("plain", "linked")
os.symlink(b"/no/\xffwhere", "dangling")
os.mkfifo("pipe")
os.setxattr("plain", "user.note", b"\0kept")
open("empty", "w").truncate(1 << 30)
with open("holes", "w") as file:
    for place in 1 << 20, 40 << 20:
        file.seek(place)
        file.write("data")
    file.truncate(50 << 20)
os.chmod("plain", 0o4751)
os.chmod("shut", 0o500)
os.utime("linked", ns=(0, 1234567890123456789))
for level in range(30):
    os.mkdir("d" * 200)
    os.chdir("d" * 200)
open("deep", "w").write("deep")
END"""
DESCRIBE = r"""cd tree; find . -mindepth 1 -printf '%p %y %m %T@ %l\n' -type f -printf '%n %s\n' |
    LC_ALL=C sort | md5sum; cat holes plain | md5sum; du -sm . | cut -f1
    python3 -c 'import os; print(os.getxattr("plain", "user.note"))'"""


class Cluster:
    """Starts servers that have one configuration. `pod-0` has the user's own state folder."""

    def __init__(self, user):
        self.user, self.pods = user, {}
        self.folder = user.top / "shared"
        self.folder.mkdir()
        self.shared, self.env = {"folder": str(self.folder)}, {}

    def configure(self, one=None, two=None, drain="1s", **top):
        self.flags = configured(self.user, one, two, shared=self.shared, drain=drain,
                                allow_tenants_without_kvm=True, **top)

    def start(self, number):
        pod = self.pods[number] = copy.copy(self.user)
        if number:
            pod.state = self.user.top / f"state-{number}"
        pod.env = {**pod.env, **self.env, "MOTTE_STATE_DIR": str(pod.state)}
        return Server(pod, *self.flags, "--name", f"pod-{number}")

    def objects(self, kind, tenant="one"):
        return sorted(self.folder.glob(f"tenants/{tenant}/{kind}/*"))


def start_s3(cluster, internet):
    if not (PROGRAMS / "weed").exists():
        pytest.skip("SeaweedFS is not installed; `make soak` does that")
    (internet.folder / "s3.json").write_text(json.dumps({"identities": [{
        "name": "me", "credentials": [{"accessKey": "made-up", "secretKey": "made-up-secret"}],
        "actions": ["Admin", "Read", "Write", "List"]}]}))
    internet.daemon(
        str(PROGRAMS / "weed"), "server", "-dir=.", "-ip=127.0.0.1", "-master.peers=none",
        "-master.telemetry=false", "-master.volumeSizeLimitMB=100", "-volume.max=50",
        "-volume.minFreeSpace=0", "-s3", "-s3.config=s3.json", f"-s3.port={S3_PORT}",
        "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock", f"-master.port={S3_PORT + 1}",
        f"-volume.port={S3_PORT + 2}", f"-filer.port={S3_PORT + 3}", stop=signal.SIGKILL)
    for number, part in enumerate(["s3", "master", "volume", "filer"], 10000 + S3_PORT):
        internet.callback(Path(f"/tmp/seaweedfs-{part}-grpc-{number}.sock").unlink, True)
    wait_for(lambda: listening(S3_PORT), 120)
    settings = cluster.user.write(cluster.user.top / "rclone.conf", (
        "[store]\ntype = s3\nprovider = SeaweedFS\naccess_key_id = made-up\n"
        f"secret_access_key = made-up-secret\nendpoint = http://127.0.0.1:{S3_PORT}\n"))
    cluster.shared = {"rclone": "store:data/motte", "rclone_config": str(settings)}
    cluster.env = {"PATH": f"/usr/bin:/bin:{PROGRAMS}"}
    # It listens before it has a volume.
    cluster.user.host("rclone", f"--config={settings}", "rcat", "store:data/first", input="first",
                      env=cluster.env)


@pytest.fixture
def cluster(request, user):
    made = Cluster(user)
    if getattr(request, "param", None) == "s3":
        start_s3(made, request.getfixturevalue("internet"))
    made.configure()
    yield made
    for process in user.started:
        process.kill()
    for pod in made.pods.values():
        pod.motte("stop", "--all", status=None)


in_both_stores = pytest.mark.parametrize(
    "cluster", ["folder", pytest.param("s3", marks=pytest.mark.soak)], indirect=True)


def claim(server, box):
    status, answer = server.ask("POST", f"/claim/{box.id}", key="")
    return answer["id_prefix"] if status == 200 else status


def empty(server):
    """Drains it, with no wait for its boxes to finish."""
    drain(server)
    said = server.end(signal.SIGTERM)
    assert server.process.returncode == 0 and "moved sandboxes" in said, said
    assert not list(server.user.state.glob("boxes/*"))


def resume(server, box):
    assert claim(server, box) == server.ask("GET", "/load")[1]["id_prefix"]
    box.server = server
    status, answer = box.ask("connect")
    assert status == 201, answer


@in_both_stores
def test_a_template_that_one_server_builds_starts_on_another(user, cluster, small):  # noqa: F811
    cluster.configure({"builds": {"images": ["small"]}}, {})
    user.write("data.txt", "uploaded")
    first, second = cluster.start(0), cluster.start(1)
    first.js(HELPERS + """
      await build(steps().copy('data.txt', '/opt/').runCmd('rm /etc/skel/.bashrc', {user: 'root'})
        .setEnvs({WORD: 'set'}), 'tool');""")
    assert second.ask("GET", "/templates")[1] == first.ask("GET", "/templates")[1]
    second.js("""
      const box = await Sandbox.create('tool');
      assert.equal(await out(box, 'cat /opt/data.txt; ls -A /etc/skel; echo " $KIND"'),
                   'uploaded small\\n');
      await box.kill();
      await e2b.Template.assignTags('tool', ['stable']);""")
    assert second.ask("POST", "/sandboxes", {"templateID": "tool"}, OTHER_KEY)[0] == 404
    assert [row["templateID"] for row in second.ask("GET", "/templates", key=OTHER_KEY)[1]] \
        == ["base"]

    assert built(second, "tool", fromTemplate="tool", steps=run("echo 2 >~/more"))["status"] \
        == "ready"
    assert first.create(templateID="tool").run("cat ~/more /opt/data.txt") == "2\nuploaded"
    assert first.create(templateID="tool:stable").run("ls ~; cat /opt/data.txt") == "uploaded"
    assert first.ask("DELETE", "/templates/tool")[0] == 204
    assert second.ask("POST", "/sandboxes", {"templateID": "tool:stable"})[0] == 404


@in_both_stores
def test_a_snapshot_that_one_server_takes_starts_on_another(cluster):
    cluster.configure({"max_snapshots": 2}, {})
    first, second = cluster.start(0), cluster.start(1)
    box = first.create(envVars={"WORD": "kept"})
    box.run(ODD_FILES + "\necho old >gone")
    before = box.run(DESCRIBE)
    assert before.endswith("\n1\nb'\\x00kept'\n")
    assert box.ask("snapshots", name="work")[0] == 201

    copied = second.create(templateID="work")
    assert copied.run(DESCRIBE) == before and copied.run("echo $WORD; rm gone") == "kept\n"
    unnamed = copied.ask("snapshots")[1]["snapshotID"]
    assert first.ask("GET", "/snapshots")[1] == second.ask("GET", "/snapshots")[1]
    assert first.create(templateID=unnamed).run("ls") == "tree\n"
    assert box.ask("snapshots", name="third")[0] == 429
    assert second.ask("GET", "/snapshots", key=OTHER_KEY)[1] == []
    assert second.ask("POST", "/sandboxes", {"templateID": "work"}, OTHER_KEY)[0] == 404

    assert second.ask("DELETE", "/templates/work")[0] == 204
    assert [row["snapshotID"] for row in first.ask("GET", "/snapshots")[1]] == [unnamed]
    wait_for(lambda: len(list(first.user.state.glob("snapshots/[!.]*"))) == 1)


@in_both_stores
def test_a_box_moves_with_its_id_its_tokens_and_its_files(user, cluster):
    user.write("given.txt", "given\n")
    cluster.configure({"templates": {"base": {"workspace": str(user.work)}}}, {}, drain="1h")
    first, second, third = map(cluster.start, range(3))
    box, frozen = first.create(metadata={"job": "7"}, envVars={"WORD": "kept"}), first.create()
    box.run(f"echo changed >>{user.work}/given.txt; cd; {ODD_FILES}")
    before = box.run("cd; " + DESCRIBE)
    frozen.ask("pause")
    assert claim(first, box) == prefix_of("pod-0") and claim(second, box) == 404
    empty(first)

    for server in second, third:
        assert {name: row["state"] for name, row in listed(server).items()} \
            == {box.id: "paused", frozen.id: "paused"}
        assert listed(server, OTHER_KEY) == {}
    assert refused(second, "GET", box.path) == (404, "absent")
    assert claim(second, box) == claim(third, box) == prefix_of("pod-1")
    assert second.ask("GET", box.path, key=OTHER_KEY)[0] == 404
    assert list(listed(third)) == [frozen.id]
    assert "paused" in second.user.motte("ps").stdout
    second.js(f"""
      const box = await Sandbox.connect('{box.id}');
      assert.deepEqual((await box.getInfo()).metadata, {{job: '7'}});
      assert.equal(await out(box, 'echo $WORD $E2B_SANDBOX_ID'), 'kept {box.id}\\n');""")
    box.server = second
    assert box.run("cd; " + DESCRIBE) == before
    box.run(f"echo again >>{user.work}/given.txt")

    empty(second)
    first = cluster.start(0)
    resume(first, box)
    assert box.run(f"cat {user.work}/given.txt") == "given\nchanged\nagain\n"
    assert claim(third, box) == prefix_of("pod-0")
    box.kill()
    assert claim(first, box) == 404 and list(listed(third)) == [frozen.id]
    assert (user.work / "given.txt").read_text() == "given\n"


@pytest.mark.soak
def test_a_box_that_a_drain_has_paused_still_ends_at_its_timeout(cluster):
    cluster.configure(drain="1h")
    first, second = map(cluster.start, range(2))
    boxes = waiting, claimed, resumed, pausing = [
        first.create(autoPause=pauses) for pauses in (False, False, False, True)]
    for box in reversed(boxes):
        assert first.ask("POST", box.path + "/timeout", {"timeout": 30})[0] == 204
    empty(first)
    assert claim(second, claimed) == prefix_of("pod-1")
    resume(second, resumed)
    resumed.ask("pause")
    assert set(listed(second)) == {box.id for box in boxes}
    wait_for(lambda: set(listed(second)) == {resumed.id, pausing.id}, 60)
    assert claim(second, waiting) == claim(second, claimed) == 404
    resume(second, pausing)


@in_both_stores
def test_only_one_server_gets_a_box(cluster):
    cluster.configure(drain="1h")
    first, *others = map(cluster.start, range(4))
    boxes = [first.create() for _ in range(4)]
    empty(first)
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(
            lambda pair: wait_for(lambda: (got := claim(*pair)) != 503 and got, 120),
            [(server, box) for box in boxes for server in others]))
    for at, box in enumerate(boxes):
        holders = [prefix_of(f"pod-{number}") for number, server in enumerate(others, 1)
                   if server.ask("GET", box.path)[0] == 200]
        assert holders * 3 == answers[3 * at:3 * at + 3]


@pytest.mark.soak
def test_a_full_server_leaves_a_box_and_a_session_finds_its_own(cluster):
    cluster.configure(drain="1h", capacity={"memory_mb": 400, "box_memory_mb": 200})
    first, second = cluster.start(0), cluster.start(1)

    def command(server, text, **headers):
        return post(server, "/mcp/mine", "tools/call", name="run_command",
                    arguments={"command": text}, headers=headers)

    assert command(first, "echo kept >file")[0] == 200
    [name], other = listed(first), second.create()
    empty(first)
    assert refused(second, "POST", f"/claim/{name}") == (503, "full")
    assert command(second, "true")[0] == 404
    other.kill()
    assert second.ask("POST", f"/claim/{name}")[0] == 200
    assert second.ask("GET", "/load")[1]["accepting"] is False  # it holds the room
    empty(second)
    second = cluster.start(2)
    answer = command(second, "cat file", **{"Motte-Only-Existing": "1"})[1]
    assert answer["result"]["structuredContent"]["stdout"] == "kept\n"


@pytest.mark.soak
def test_a_drain_waits_for_a_store_that_has_failed(cluster):
    cluster.configure(drain="1h")
    first, second = cluster.start(0), cluster.start(1)
    box = first.create()
    box.run("echo kept >file")
    box.ask("pause", memory=False)
    obstacle = cluster.user.write(cluster.folder / "claims")
    drain(first)
    next(line for line in first.process.stderr if f"for sandbox {box.id}" in line)
    first.end()  # between its manifest and its offer
    obstacle.unlink()
    first = cluster.start(0)
    wait_for(lambda: claim(second, box) == prefix_of("pod-1"))
    assert claim(first, box) == prefix_of("pod-1") and listed(first) == {}
    resume(second, box)

    away = cluster.folder.rename(cluster.user.top / "away")
    assert second.ask("GET", "/snapshots")[0] == 500 and second.create().kill() is None
    box.ask("pause", memory=False)
    drain(second)
    next(line for line in second.process.stderr if f"for sandbox {box.id}" in line)
    away.rename(cluster.folder)
    assert second.process.wait(30) == 0
    resume(first, box)
    assert box.run("cat file") == "kept\n"


def through_faulty_rclone(cluster):
    """The folder, by an rclone that fails or waits at the uploads whose names match a pattern."""
    if not (PROGRAMS / "rclone").exists():
        pytest.skip("rclone is not installed; `make soak` does that")
    top = cluster.user.top
    cluster.user.write(top / "bin/rclone", f"""#!/bin/bash
        has() {{ [ -e {top}/$1 ] && ls "$from" 2>/dev/null | grep -qf {top}/$1; }}
        from=${{@: -2:1}}
        while has waits; do touch {top}/waiting; sleep 0.05; done
        ! has fails || exit 1
        {PROGRAMS}/rclone "$@" || exit
        ! has seems-to-fail""", 0o755)
    cluster.shared, cluster.env = {"rclone": f":local:{cluster.folder}"}, \
        {"PATH": f"{top}/bin:/usr/bin:/bin"}
    cluster.configure(drain="1h")
    first, second = cluster.start(0), cluster.start(1)
    box = first.create()
    box.run("echo kept >file")
    return first, second, box, lambda fault, pattern: cluster.user.write(top / fault, pattern)


@pytest.mark.soak
def test_a_box_that_is_claimed_as_a_drain_begins_moves_on(user, cluster):
    first, second, box, cause = through_faulty_rclone(cluster)
    empty(first)
    fault = cause("waits", "^won")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(claim, second, box)
        wait_for((user.top / "waiting").exists)
        drain(second)
        with pytest.raises(subprocess.TimeoutExpired):
            second.process.wait(3)
        fault.unlink()
    assert second.process.wait(60) == 0
    resume(cluster.start(2), box)
    assert box.run("cat file") == "kept\n"


@pytest.mark.soak
@pytest.mark.parametrize("fault,pattern", [("fails", "gone$"), ("seems-to-fail", "^won")])
def test_a_claim_that_fails_late_is_finished_once(cluster, fault, pattern):
    first, second, box, cause = through_faulty_rclone(cluster)
    empty(first)
    fault = cause(fault, pattern)
    assert claim(second, box) == 500
    fault.unlink()
    wait_for(lambda: second.ask("GET", box.path)[0] == 200, 60)
    resume(second, box)
    assert box.run("cat file") == "kept\n"
    box.kill()
    assert claim(second, box) == 404 and listed(second) == {}


@pytest.mark.soak
@pytest.mark.parametrize("fault,pattern", [("fails", "json$"), ("seems-to-fail", "json$"),
                                           ("fails", "^offer")])
def test_a_move_that_is_cut_short_leaves_one_box(cluster, fault, pattern):
    first, second, box, cause = through_faulty_rclone(cluster)
    box.ask("pause", memory=False)
    fault = cause(fault, pattern)
    drain(first)
    next(line for line in first.process.stderr if f"for sandbox {box.id}" in line)
    first.end()
    first = cluster.start(0)
    fault.unlink()
    holder = wait_for(lambda: first if first.ask("GET", box.path)[0] == 200
                      else claim(second, box) == prefix_of("pod-1") and second, 60)
    resume(holder, box)
    assert box.run("cat file") == "kept\n"
    box.kill()
    assert listed(first) == listed(second) == {}


@pytest.mark.soak
def test_a_kill_waits_for_a_move_that_has_failed(cluster):
    first, second, box, cause = through_faulty_rclone(cluster)
    box.ask("pause", memory=False)
    fault = cause("seems-to-fail", "^offer")
    drain(first)
    next(line for line in first.process.stderr if f"for sandbox {box.id}" in line)
    assert refused(first, "DELETE", box.path)[1] in ("absent", "draining")
    fault.unlink()
    resume(second, box)


@pytest.mark.soak
def test_many_boxes_move_and_share_their_layer(cluster):
    cluster.configure(drain="1h", capacity={"box_memory_mb": 32, "box_processes": 32})
    first, second = cluster.start(0), cluster.start(1)
    parent = first.create()
    digest = parent.run("head -c 8M /dev/urandom | tee large | md5sum")
    parent.ask("snapshots", name="work")
    parent.kill()
    with ThreadPoolExecutor(8) as pool:
        boxes = list(pool.map(lambda _: first.create(templateID="work"), range(80)))
        list(pool.map(lambda box: box.run(f"echo {box.id} >own"), boxes))
        empty(first)
        assert sum(blob.stat().st_size > 1 << 20 for blob in cluster.objects("blobs")) == 1
        list(pool.map(lambda box: resume(second, box), boxes))
        assert list(pool.map(lambda box: box.run("cat own; md5sum <large"), boxes)) \
            == [f"{box.id}\n{digest}" for box in boxes]
    assert len(list(second.user.state.glob("layers/*"))) <= 4  # as many as fetched it at once


def member(name, kind=tarfile.REGTYPE, **fields):
    entry = tarfile.TarInfo(name)
    entry.type, entry.mode = kind, 0o755
    for field, value in fields.items():
        setattr(entry, field, value)
    return entry


def store_blob(cluster, *members):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for entry in members:
            archive.addfile(entry)
    name = f"{hashlib.sha256(data.getvalue()).hexdigest()}.{time.time_ns() // 1000}.tar.zst"
    (cluster.folder / "tenants/one/blobs" / name).write_bytes(data.getvalue())
    return name


def test_what_is_read_from_the_store_is_checked(user, cluster):
    cluster.configure(None, {})
    first, second = cluster.start(0), cluster.start(1)
    first.create().ask("snapshots", name="work")
    first.create(OTHER_KEY).ask("snapshots", name="theirs")
    [path], [blob], [theirs] = cluster.objects("index"), cluster.objects("blobs"), \
        cluster.objects("index", "two")
    manifest, (key, stamp, *_) = json.loads(path.read_text()), path.name.split(".")
    outside = user.top / "outside"
    outside.mkdir()
    versions = iter(range(int(stamp) + 1, int(stamp) + 100))

    def start_from(**changes):
        path.with_name(f"{key}.{next(versions)}.test.json").write_text(
            json.dumps({**manifest, **changes}))
        return second.ask("POST", "/sandboxes", {"templateID": "work"})[0]

    top = member("files", tarfile.DIRTYPE)
    away = member("files/away", tarfile.SYMTYPE, linkname=str(outside))
    for members in [(top, away, member("files/away/file")), (top, member("files/../file")),
                    (top, away, member("files/away", tarfile.DIRTYPE), member("files/away/file")),
                    (member(f"{outside}/file"),), (top, member("saved.json")),
                    (member("files", tarfile.SYMTYPE, linkname=str(outside)),),
                    (top, member("files/key", tarfile.LNKTYPE, linkname="../../note.json")),
                    (top, member("files/disk", tarfile.CHRTYPE, devmajor=1, devminor=3))]:
        assert start_from(layers=[store_blob(cluster, *members)]) == 500
    assert not list(outside.iterdir())
    assert start_from(layers=["../../two/blobs/" + blob.name]) == 404
    assert start_from(note={**manifest["note"], "name": "other"}) == 404
    assert start_from(version=2) == 404
    whole = blob.read_bytes()
    blob.write_bytes(whole[:-1])
    assert start_from() == 500
    blob.write_bytes(whole)
    shutil.copy(theirs, path.parent / theirs.name.replace(".json", ".copy.json"))
    second.ask("GET", "/snapshots", key=OTHER_KEY)
    assert second.ask("POST", "/sandboxes", {"templateID": "theirs"})[0] == 404

    assert start_from(saved={**manifest["saved"], "image": str(outside),
                             "grants": [{"read": str(outside)}]}) == 201
    [saved] = second.user.state.glob("snapshots/[!.]*/saved.json")
    assert not {"image", "grants"} & set(json.loads(saved.read_text()))


def test_no_box_sees_the_store(user, cluster):
    user.write(cluster.folder / "note", "secret")
    user.write(user.top / "granted/note", "shown")
    cluster.folder = cluster.folder.rename(user.top / "granted/shared")
    cluster.shared = {"folder": str(cluster.folder)}
    cluster.configure(templates(user, filesystem={"read": [str(user.top / "granted")]}))
    assert "needs a name" in refusal(user, *cluster.flags)
    assert cluster.start(0).create().run(
        f"cd {user.top}/granted; cat note shared/note 2>/dev/null") == "shown"
    shutil.rmtree(cluster.folder)
    assert "cannot use the shared folder" in refusal(user, *cluster.flags, "--name", "pod-1")


def age(cluster, hours):
    """Makes all that is in the store look older."""
    for path in [path for path in cluster.folder.rglob("*.*") if path.is_file()]:
        key, stamp, rest = path.name.split(".", 2)
        text = path.read_bytes()
        for blob in json.loads(text).get("layers", []) if rest.endswith("json") else []:
            older = blob.replace(blob.split(".")[1], str(int(blob.split(".")[1]) - hours * HOUR_US))
            text = text.replace(blob.encode(), older.encode())
        path.unlink()
        path.with_name(f"{key}.{int(stamp) - hours * HOUR_US}.{rest}").write_bytes(text)


@pytest.mark.soak
def test_records_are_copied_and_the_store_is_swept(user, cluster):
    need("zstd")
    cluster.configure({"keep_runs": 2, "keep_paused": "1h"}, drain="1h")
    first = cluster.start(0)
    boxes = [first.create() for _ in range(3)]
    for box, name in zip(boxes, ["kept", "deleted"]):
        box.run(f"echo {name} >file")
        box.ask("snapshots", name=name)
        box.kill()
    first.ask("DELETE", "/templates/deleted")
    empty(first)
    assert [len(cluster.objects(kind)) for kind in ["index", "blobs", "boxes", "records"]] \
        == [3, 4, 1, 3]

    second = cluster.start(1)
    wait_for(lambda: len(cluster.objects("records")) == 2)
    assert len(cluster.objects("blobs")) == 4
    record = cluster.objects("records")[0]
    run_folder = user.state / "runs" / record.name.split(".")[0]
    shutil.rmtree(run_folder, ignore_errors=True)
    run_folder.mkdir()
    subprocess.run(["tar", "-xf", record, "-C", run_folder], check=True, capture_output=True)
    user.motte("verify", run_folder.name)

    second.end(signal.SIGTERM)
    for _ in range(3):
        age(cluster, 5)
        second = cluster.start(1)
        assert listed(second) == {} and claim(second, boxes[2]) == 404
        wait_for(lambda: second.metric("motte_shared_sweeps_total"))
        second.end(signal.SIGTERM)
    assert [len(cluster.objects(kind)) for kind in ["index", "blobs", "boxes"]] == [1, 1, 0]
    assert not list(cluster.folder.glob("claims/*"))
    assert cluster.start(2).create(templateID="kept").run("cat file") == "kept\n"


@pytest.mark.soak
@pytest.mark.parametrize("boundary", ["container", "gvisor", "process", "microvm"])
def test_a_box_moves_behind_each_boundary(user, cluster, root, boundary):  # noqa: F811
    image = {} if boundary == "process" else {
        "root": True, "filesystem": {"image": str(user.write(user.top / "root.tar.gz", root))}}
    base = {"policy": user.policy(boundary=boundary, **image)[1], "emulate": boundary == "microvm"}
    cluster.configure({"templates": {"base": base}}, drain="1h")
    if boundary == "microvm":
        microvm.make_ready(user)
        (user.top / "state-1").mkdir(0o700)
        (user.top / "state-1/microvm").symlink_to(microvm.PREPARED)
    first, second = cluster.start(0), cluster.start(1)
    box = first.create()
    assert box.run("echo one >~/file" + "; sudo rm /usr/bin/wget" * bool(image)) == ""
    box.ask("snapshots", name="work")
    assert second.create(templateID="work").run("cat ~/file") == "one\n"
    box.run("echo two >>~/file")
    empty(first)
    resume(second, box)
    assert box.run("cat ~/file") == "one\ntwo\n"
    if image:
        assert box.run("cd /usr/bin; echo wge* tai*") == "wge* tail\n"
