"""`filesystem.image`: a folder, a tar or an OCI layout as the root."""
import bz2
import gzip
import json
import lzma
import os
import re
import subprocess
import tarfile
from pathlib import Path

import pytest

import microvm
from conftest import MOTTE, need, wait_for
from images import (ARCHITECTURE, TYPES, Layout, configuration, digest, entry, folder, link,
                    program, system, tar, zstd)


def save(user, data, name="image.tar"):
    return ["--image", user.write(user.top / name, data)]


def extract(user, data, name):
    """As a folder that only the user can enter."""
    (user.top / name).mkdir(0o700)
    subprocess.run(["tar", "-xC", user.top / name], input=data, check=True, stderr=subprocess.PIPE)
    return ["--image", user.top / name]


def recorded(user):
    return user.events("run.start")[0]["layers"]["image"]


def unpacked(user):
    return sorted(user.state.glob("images/2/*/layers/*/root"))


def refusal(user, flags):
    done = user.sh("echo ran", *flags, status=125)
    assert done.stdout == ""
    return done.stderr


def test_a_tar_or_a_folder_is_the_root(user):
    data = tar(*system(), entry("etc/mark", "marked"), entry("caf\u00e9/\udcff", " odd"))
    look = "cat /etc/mark /caf*/*; stat -c ' %Y' /etc/mark; ls /usr; ls /etc/os-release /etc/ssl"
    outside = user.sh(look, status=None)
    assert "/etc/os-release" in outside.stdout and "marked" not in outside.stdout
    for compress in (bytes, gzip.compress, bz2.compress, zstd,
                     lambda it: lzma.compress(it, preset=0)):
        stored = compress(data)
        assert user.sh(look, *save(user, stored), status=1).stdout == "marked odd 1000000000\nbin\n"
        assert recorded(user) == {"kind": "tar", "digest": digest(stored),
                                  "source": str(user.top / "image.tar")}
    digests = set()
    for name in "one", "two":
        done = user.sh(look, *extract(user, data, name), status=1)
        assert done.stdout == "marked odd 1000000000\nbin\n"
        digests.add(recorded(user)["digest"])
    assert len(digests) == 1 and recorded(user)["kind"] == "folder"


def test_layers_and_whiteouts_in_each_form(user):
    empty = tar()
    layers = [
        tar(*system(), *(entry(f"t/{name}", "old") for name in (
            "kept", "gone", "tree/deep/f", "opaque/old", "opaque/sub/old", "becomes-folder",
            "becomes-file/f", "again", "twin")), link("t/first", "t/twin", tarfile.LNKTYPE)),
        empty,
        tar(entry("t/.wh.gone"), entry("t/.wh.tree"), entry("t/opaque/sub/early", "new"),
            entry("t/opaque/.wh..wh..opq"), entry("t/opaque/late", "new"), entry("t/.wh.never"),
            folder("t/becomes-folder"), entry("t/becomes-file", "new"), entry("t/again", "new"),
            entry("t/.wh.again"), entry("t/twin", "new"), entry("bin/through", "new")),
        empty]
    config = configuration(layers)
    oci, newer, older = Layout(), Layout(), Layout().older(layers, config)
    oci.index(manifest := oci.image(layers, config))
    newer.index(*[newer.image(layers, config, bytes)] * 2)["manifest.json"] = b"[]"
    for flags in (save(user, older.tar()), extract(user, older.tar(), "older"),
                  save(user, gzip.compress(newer.tar(), 1), "newer.tgz"),
                  save(user, oci.tar(), "oci.tar"), extract(user, oci.tar(), "oci")):
        done = user.sh("cd /t; grep -r . * /usr/bin/through; find . -type d; find . -name '.wh*'",
                       *flags)
        assert set(done.stdout.split()) == {
            "kept:old", "first:old", "twin:new", "again:new", "becomes-file:new", "opaque/late:new",
            "opaque/sub/early:new", "/usr/bin/through:new", ".", "./opaque", "./opaque/sub",
            "./becomes-folder"}
        assert (recorded(user)["kind"], recorded(user)["digest"]) == ("layout", digest(config))
    assert recorded(user)["manifest"] == manifest["digest"]


def test_every_digest_is_checked(user):
    layers = [tar(*system()), tar(entry("mark", "right"))]
    config, wrong = configuration(layers), tar(entry("mark", "wrong"))
    oci, lying = Layout(), Layout()
    oci.index(oci.image(layers, config))
    lying.index(lying.image([layers[0], wrong], config))
    older = Layout().older(layers, config)
    for good in oci, older:
        assert user.sh("cat /mark", *save(user, good.tar())).stdout == "right"
    altered = [Layout({**good, name: data + b" "}) for good in (oci, older)
               for name, data in good.items() if re.search("[0-9a-f]{64}", name)]
    assert len(altered) == 7
    for bad in *altered, lying, Layout().older([layers[0], wrong], config):
        assert "damaged or altered" in refusal(user, save(user, bad.tar()))
    assert unpacked(user) == []


def test_the_image_for_this_machine_is_picked(user):
    layout = Layout()

    def image(architecture, mark, **platform):
        layers = [tar(*system()), tar(entry("mark", mark))]
        return {**layout.image(layers, configuration(layers, architecture=architecture)),
                "platform": {"os": "linux", "architecture": architecture, **platform}}

    ours, other = image(ARCHITECTURE, "ours"), image("s390x", "other")
    absent = {"digest": digest(b""), "platform": {"os": "unknown", "architecture": "unknown"}}
    several = [other, image(ARCHITECTURE, "newer", variant="v99"), ours, absent]
    layout.index(layout.blob("index.v1+json", {"manifests": several}))
    assert user.sh("cat /mark", *save(user, layout.tar())).stdout == "ours"
    for manifests, words in [([other], "only for linux/s390x"),
                             ([{"digest": other["digest"]}], "only for linux/s390x"),
                             ([ours, image(ARCHITECTURE, "second")], "more than one image"),
                             ([{"digest": "sha256:../../index.json"}], "not a SHA-256 digest")]:
        assert words in refusal(user, save(user, layout.index(*manifests).tar()))


def test_no_entry_leads_out_or_keeps_a_privilege(user):
    outside = user.write(user.top / "outside/file", "the host's").parent
    flags = save(user, tar(
        *system(), entry(f"{outside}/absolute", "in"), link("out", outside),
        entry("out/file", "in"), link("up", "../" * 20), entry(f"up{outside}/climbed", "in"),
        link("leaf", outside / "file"), entry("leaf", "in"), link("host", user.top / "image.tar"),
        link("twin", "out/file", tarfile.LNKTYPE), entry(".motte/planted"),
        entry("m/device", kind=tarfile.CHRTYPE, devmajor=1, devminor=5),
        entry("m/pipe", kind=tarfile.FIFOTYPE), entry("m/setid", mode=0o6755),
        folder("m/shut", 0o2000), entry("m/shut/f", "in", 0)))
    done = user.sh("cat /leaf /twin /m/shut/f; cd /m; stat -c ' %n %a' * */*; "
                   "cat /host /.motte/planted", *flags, status=1)
    assert done.stdout.split() == ["in" * 3, "setid", "755", "shut", "700", "shut/f", "400"]
    assert done.stderr.count("No such file") == 2
    assert sorted(os.listdir(f"{unpacked(user)[0]}{outside}")) == ["absolute", "climbed", "file"]

    whiteouts = [tar(link("out", outside)), tar(entry("out/.wh.file"), entry("a/.wh..."))]
    for data, words in [
            (tar(entry("a/../../escaped")), "could lead out"),
            (tar(link("out", outside), entry("out/new")), "leads to nothing in the image"),
            (tar(link("twin", outside / "file", tarfile.LNKTYPE)), "not a file in the image"),
            (tar(link("twin", "../" * 9 + "file", tarfile.LNKTYPE)), "could lead out"),
            (Layout().older(whiteouts, configuration(whiteouts)).tar(), "names no file")]:
        assert words in refusal(user, save(user, data))
    assert [(path.name, path.read_text(), path.stat().st_nlink) for path in outside.iterdir()] == [
        ("file", "the host's", 1)]


def test_bombs_and_what_is_no_image_are_refused(user):
    huge, _ = entry("huge")
    huge.size = 33 << 30
    whole, many = tar(entry("f", os.urandom(99999))), [tar()] * 257
    for data, words in [(huge.tobuf(), "more than 32 GiB"), (tar(entry("d/" * 129)), "deep"),
                        (Layout().older(many, configuration(many)).tar(), "the maximum is 256"),
                        (b"FROM debian\n" * 99, "an incomplete tar"), (b"", "not a tar"),
                        (whole[:9999], "an incomplete tar"),
                        (gzip.compress(whole)[:9999], "truncated")]:
        assert words in refusal(user, save(user, data))
    os.mkfifo(user.top / "pipe")
    private = extract(user, tar(*system()), "private")
    (user.work / "planted").symlink_to(private[1])
    for flags, words in [(["--image", "debian.tar"], "docker save"),
                         (["--image", user.top / "pipe"], "neither a file nor a folder"),
                         (["--image", user.home], "state folder"),
                         (["--image", "planted"], "a box may have created it"),
                         (private + user.policy(filesystem={"execute": ["ls"]}), "`execute`")]:
        assert words in refusal(user, flags)
    assert unpacked(user) == [] and user.runs() == []
    user.sh("true", *private)


def test_it_is_unpacked_once_and_a_change_is_noticed(user):
    def marked(mark):
        return tar(*system(), entry("deep/mark", mark))

    as_tar, as_folder = save(user, marked("one")), extract(user, marked("one"), "folder")
    for flags, path, new in [(as_tar, as_tar[1], marked("two")),
                             (as_folder, as_folder[1] / "deep/mark", b"two")]:
        assert "unpacking" in user.sh("true", *flags).stderr
        trace = user.top / "trace"
        again = user.host(need("strace"), "-yo", trace, "-e", "trace=read,pread64,mmap", MOTTE,
                          "run", *flags, "--", "cat", "/deep/mark")
        assert again.stdout == "one" and "unpacking" not in again.stderr
        assert "/sources/" in trace.read_text() and f"<{flags[1]}" not in trace.read_text()
        before = path.stat()
        path.write_bytes(new)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert user.sh("cat /deep/mark", *flags).stdout == "two"
    assert len(unpacked(user)) == 2
    for facts in user.state.glob("images/2/*/images/*"):
        facts.write_text(json.dumps({**json.loads(facts.read_text()), "version": 2}))
    assert "newer" in refusal(user, as_tar)


def test_runs_that_race_or_are_killed(user):
    flags = save(user, tar(*system(), *(entry(f"many/{number}") for number in range(6000))))

    def start():
        user.started.append(subprocess.Popen(
            [MOTTE, "run", *flags, "--", "sh", "-c", "ls /many | wc -l"], **user.options()))
        return user.started[-1]

    first = start()
    while not list(user.state.glob("images/2/*/drafts/*/root/usr")):
        assert first.poll() is None
    first.kill()
    racers = [start() for _ in range(3)]
    results = [racer.communicate(timeout=100) for racer in racers]
    assert [out for out, _ in results] == ["6000\n"] * 3
    assert sum("unpacking" in err for _, err in results) == 1


def test_only_a_confined_process_reads_it(user):
    flags, trace = save(user, tar(*system())), user.top / "trace"
    user.host(need("strace"), "-ffyo", trace, "-e", "trace=read,seccomp,landlock_restrict_self",
              MOTTE, "run", *flags, "--", "true", status=None)
    [reader] = [text for text in map(Path.read_text, user.top.glob("trace.*"))
                if f"<{flags[1]}>" in text]
    before = reader[:reader.index(f"<{flags[1]}>")]
    assert re.search(r"landlock_restrict_self.*= 0\nseccomp.*= 0\n", before)
    assert "archive" not in user.host("ldd", MOTTE).stdout


def test_no_box_changes_it(user):
    flags = save(user, tar(*system(), entry("etc/mark", "kept"), entry("opt/gone")))
    change = "echo new > /etc/mark && rm /opt/gone && mkdir /usr/new /new && cat /etc/mark"
    assert "Read-only" in user.sh(change, *flags, status=1).stderr
    assert user.sh(change, *flags, *user.policy(filesystem={"rootfs": "scratch"})).stdout == "new\n"
    [root] = unpacked(user)
    user.sh(f"echo new > {root}/etc/mark", *flags, "--write", user.home, status=1)
    assert user.sh("cat /etc/mark /opt/gone; ls /usr", *flags).stdout == "keptbin\n"


@pytest.mark.parametrize("in_the_way", ["nothing", "folders", "links"])
def test_the_box_still_has_its_own_places(user, in_the_way):
    data, out = user.write(user.top / "data/f", "read\n"), user.write(user.top / "out/f")
    places = ["etc/passwd", "etc/resolv.conf", "etc/gitconfig", "proc", "dev", "tmp", "run", "sys"]
    flags = save(user, tar(*system(), *{
        "nothing": [],
        "folders": [entry(f"{place}/theirs") for place in [*places, user.work, data]],
        "links": [link(place, "/usr") for place in [*places, user.top.parts[1]]]}[in_the_way]))
    user.write("../.gitconfig", "[user]\nname = Made Up\n")
    user.write("given", "given\n")
    done = user.sh(f"""set -e; cat given {data}; ls; echo new > new; echo out > {out}
        touch /tmp/f ~/f $XDG_RUNTIME_DIR/f >/dev/null; cat /proc/1/comm
        [ $(id -un) = $USER ]; grep -c nameserver /etc/resolv.conf; grep -c 'Made Up' /etc/gitconfig
        ls /usr""", *flags, "--read", data, "--write", out.parent, "--apply")
    assert done.stdout.split() == ["given", "read", "given", "guest", "1", "1", "bin"]
    assert (out.read_text(), (user.work / "new").read_text()) == ("out\n", "new\n")


@pytest.mark.parametrize("boundary", ["gvisor", "microvm"])
def test_it_is_the_root_behind_other_walls(user, boundary):
    wall = microvm.make_ready(user) if boundary == "microvm" else need("runsc") and [
        "--boundary", boundary]
    layers = [tar(*system(), entry("etc/mark", "marked\n"))]
    flags = save(user, Layout().older(layers, configuration(layers, ["OWN=image"])).tar())
    user.write("given", "given\n")
    look = "cat /etc/mark given; ls /usr; echo $OWN; echo new > /etc/mark && cat /etc/mark"
    seen = ["marked", "given", "bin", "image"]
    scratch = user.policy(filesystem={"rootfs": "scratch"})
    assert user.sh(look, *wall, *flags, *scratch).stdout.split() == [*seen, "new"]
    assert user.sh(look, *wall, *flags, status=1).stdout.split() == seen


def test_a_path_is_granted_while_it_runs(user):
    late = Path(json.__file__).resolve()
    box = user.start(f"ls {late} 2>&1; read line; cat {late} && ! touch /usr/new",
                     *save(user, tar(*system())))
    user.motte("grant", "last", "--read", late.parent)
    assert box.communicate("\n")[0] == late.read_text() and box.returncode == 0


def test_its_variables_yield_to_the_policys(user):
    layers = [tar(*system(), entry("opt/bin/hello", "#!/bin/sh\nenv", 0o755))]
    env = ["PATH=/opt/bin:/bin", "OWN=image", "BOTH=image", "HOME=/root", "malformed"]
    flags = save(user, Layout().older(layers, configuration(layers, env)).tar())
    lines = user.motte("run", *flags, "--env", "BOTH=policy", "--", "hello").stdout.splitlines()
    assert {"OWN=image", "BOTH=policy", f"HOME={user.home}"} <= set(lines)
    assert any(line.startswith("PATH=/opt/bin:/bin:") for line in lines)
    missing = user.motte("run", *flags, "--", "python3", status=127).stderr
    assert "not found in the box" in missing and "--read" not in missing


def test_it_trusts_its_own_roots_and_the_runs(user, internet):
    site = internet.web("tunnel.example.com", "read.example.com")
    rules = ["tunnel.example.com", {"host": "read.example.com", "methods": ["GET"]}]
    inspecting = user.policy(network={"allow": rules, "ca": [str(internet.ca)]})
    base, bundle = [*system(), *program("curl")], "etc/ssl/certs/ca-certificates.crt"
    secret = user.write(user.top / "secret", "made-up secret")
    own = save(user, tar(*base, entry("usr/share/roots.pem", Path(internet.ca).read_text()),
                         link(bundle, "/usr/share/roots.pem"), link("usr/lib/jvm/a", "/opt/java"),
                         entry("opt/java/lib/security/cacerts", "old")))
    none = save(user, tar(*base, link(bundle, secret)), "none.tar")
    fetch = "curl -sf https://{}.example.com >/dev/null; echo $?; grep -c BEGIN $SSL_CERT_FILE"
    plain = ["--tunnel", "tunnel.example.com"]
    assert user.sh(fetch.format("tunnel"), *own, *plain).stdout.split() == ["0", "2"]
    done = user.sh(fetch.format("tunnel") + "; cat $SSL_CERT_FILE", *none, *plain)
    assert done.stdout.split()[:2] == ["60", "1"] and "made-up" not in done.stdout
    others = "; cat /opt/java/lib/security/cacerts | wc -c; cat $NODE_EXTRA_CA_CERTS | wc -c"
    status, _, *sizes = user.sh(fetch.format("read") + others, *own, *inspecting).stdout.split()
    assert status == "0" and [int(size) > 500 for size in sizes] == [True, True]
    assert len(site.requests) == 2


def test_a_tool_has_an_image_of_its_own(user):
    _, path = save(user, data := tar(*system(), entry("mark", "the tool's")))
    flags = user.policy(tools={"head": {"sandbox": {"filesystem": {"image": str(path)}}}})
    done = user.sh("head /mark; head /mark; cat /mark", *flags, status=1)
    assert done.stdout == "the tool's" * 2
    assert user.events("run.start")[0]["layers"]["tool_images"]["head"]["digest"] == digest(data)


def test_a_tool_need_not_be_on_the_host(user):
    _, path = save(user,
                   tar(*system(), entry("bin/only-here", "#!/bin/sh\necho its own", mode=0o755)))
    flags = user.policy(tools={"only-here": {"sandbox": {"filesystem": {"image": str(path)}}}})
    assert user.sh("only-here", *flags).stdout == "its own\n"


def test_gc_removes_those_that_are_old_and_idle(user):
    data = tar(*system())
    user.sh("true", *save(user, data, "old.tar"))
    [old] = unpacked(user)
    os.utime(next(user.state.glob("images/2/*/sources/*")), (0, 0))
    user.sh("true", *save(user, data, "recent.tar"))
    box = user.start("echo; read line; ls /usr", *save(user, data, "busy.tar"))
    assert "1 unpacked image\n" in user.motte("gc").stderr
    assert len(unpacked(user)) == 2 and not old.exists()
    assert "kept 1 unpacked image in use" in user.motte("gc", "--older-than", "0").stderr
    assert box.communicate("\n")[0] == "bin\n"
    wait_for(lambda: user.motte("gc", "--older-than", "0") and not unpacked(user))


def test_a_damaged_or_misshapen_root_is_refused_with_the_cause(user):
    whole = gzip.compress(tar(*system()))
    for data, cause in [(whole[:-6] + bytes([whole[-6] ^ 1]) + whole[-5:], "it is damaged"),
                        (tar(entry("root/bin/sh")), "are in the folder root"),
                        (tar(entry("index.json"), entry("blobs/a")), "no file oci-layout")]:
        path = user.write(user.top / "image", data)
        assert cause in user.sh("true", "--image", path, status=125).stderr
    user.sh("true", "--image", user.write(user.top / "image", whole))
    assert f"image {user.top}/image; sha256:" in user.motte("log", "last").stdout


def configured(user, *entries, env=(), name="image.tar", **config):
    layers = [tar(*system(), *entries)]
    return save(user, Layout().older(layers, configuration(layers, env, **config)).tar(), name)


def test_a_layout_may_have_tags_and_what_is_no_image(user):
    layout, base = Layout(), tar(*system())
    unpadded = tar(entry("mark", "two"))[:512 + len("two")]
    one, two = layout.image([base, tar(entry("mark", "one"))]), layout.image([base, b"", unpadded])
    unknown = {**layout.blob("x", b"not JSON"), "mediaType": "application/xml"}
    signature = layout.blob("manifest.v1+json", {
        "config": {**layout.blob("x", b"not JSON"), "mediaType": TYPES + "empty"}, "layers": []})
    layout.index(unknown, signature, *(
        {**image, "annotations": {"org.opencontainers.image.ref.name": tag}}
        for image, tag in [(one, "v1"), (two, "example.com/app:v2")]))
    (user.work / "layout").symlink_to(extract(user, layout.tar(), "home/work/real")[1])
    path = save(user, layout.tar())[1]
    for name, mark in [("layout:v1", "one"), (f"{path}:v2", "two"), (f"{path}:app:v2", "two")]:
        assert user.sh("cat /mark", "--image", name).stdout == mark
    assert recorded(user)["source"] == f"{path}:app:v2"
    assert "write PATH:TAG with one of v1, example.com/app:v2" in refusal(user, ["--image", path])
    assert "no tag 'v3', only v1" in refusal(user, ["--image", f"{path}:v3"])
    assert "has no tag" in refusal(user, ["--image", f"{save(user, base, 'plain.tar')[1]}:v1"])


def test_its_path_holds_in_a_login_shell_and_its_directory_without_a_workspace(user):
    profile = 'export PATH=/usr/bin; for f in /etc/profile.d/*.sh; do . "$f"; done'
    flags = configured(user, entry("etc/profile", profile), link("srv", "opt"),
                       entry("etc/profile.d/more.sh", "PATH=/more:$PATH"),
                       entry("opt/bin/hello", "#!/bin/sh\necho $PATH; pwd", 0o755),
                       env=["PATH=/opt/bin:/bin"], WorkingDir="/srv/bin")
    path, directory = user.sh("sh -lc hello", *flags).stdout.split()
    assert path.startswith("/more:/opt/bin:/bin:") and directory == str(user.work)
    assert user.sh("pwd; echo $PWD", *flags, "--inputs", "none").stdout == "/opt/bin\n" * 2
    own = f"{user.home}/app"
    flags = configured(user, folder(own), env=[f"HOME={user.home}"], WorkingDir=own)
    assert user.sh("pwd", *flags, "--inputs", "none").stdout == own + "\n"
    for wrong in "/missing", "/tmp/covered", ["no text"]:
        flags = configured(user, folder("tmp/covered"), WorkingDir=wrong)
        assert user.sh("pwd", *flags, "--inputs", "none").stdout == f"{user.home}\n"


@pytest.mark.parametrize("boundary", ["container", "gvisor", "microvm"])
def test_the_files_in_its_home_are_in_the_boxs(user, boundary):
    wall = microvm.make_ready(user) if boundary == "microvm" else ["--boundary", boundary]
    flags = configured(user, entry("root/.cargo/bin/tool", "tool "), entry("root/gone"),
                       entry("root/.bashrc", "bashrc "), entry("root/work/theirs"),
                       entry("root/.granted", "image's "), link("root/.data", "/usr"))
    grants = ["--read", user.write("../.granted", "granted "), "--read",
              user.write("../.data/f", "data ").parent]
    script = """set -e; ls; cd; cat .cargo/bin/tool .bashrc .granted .data/f; stat -c %a .
        echo more >> .bashrc; touch .cargo/new; rm gone; cat /root/.bashrc"""
    for _ in range(2 if boundary == "container" else 1):
        done = user.sh(script, *wall, *flags, *grants)
        assert done.stdout.split() == ["tool", "bashrc", "granted", "data", "700", "bashrc"]
        assert "gone" not in done.stderr


def test_its_home_is_its_users(user):
    files = [entry(f"{home}/.mark", home) for home in ("root", "home/dev", "srv")]
    accounts = entry("etc/passwd", "root:x:0:0::/root:/bin/sh\ndev:x:1234:1234::/home/dev:/bin/sh")
    for config, home in [({"User": "dev"}, "home/dev"), ({"User": "1234:5"}, "home/dev"),
                         ({"User": "dev", "env": ["HOME=/srv"]}, "srv"), ({"User": "other"}, "")]:
        flags = configured(user, accounts, *files, **config)
        assert user.sh("cat ~/.mark", *flags, status=None).stdout == home


def test_a_kept_home_gets_what_it_lacks_for_the_time_of_a_run(user):
    kept = user.policy(filesystem={"home": "kept"})
    flags = configured(user, *(entry(f"root/{name}", "image ") for name in (
        ".bashrc", ".cargo/bin/tool", ".config/tool/settings", ".own/theirs")))
    user.sh("cd; mkdir .own; echo kept > .bashrc", *kept)
    script = """set -e; cd; cat .bashrc .cargo/bin/tool .config/tool/settings .own/theirs
        touch .cargo/dropped .config/new .own/new"""
    assert user.sh(script, *kept, *flags).stdout.split() == ["kept", "image", "image", "image"]
    assert set(user.sh("cd; find . ! -type d", *kept, "--inputs", "none").stdout.split()) == {
        "./.bashrc", "./.config/new", "./.own/new"}


def test_a_file_is_granted_where_the_image_has_its_own(user):
    flags = configured(user, entry("etc/protocols", "the image's"))
    assert user.sh("cat /etc/protocols", *flags).stdout == "the image's"
    assert user.sh("cat /etc/protocols", *flags, "--read", "/etc/protocols").stdout == \
        Path("/etc/protocols").read_text()


def test_gc_removes_the_cache_of_the_first_release(user):
    old = user.write(user.state / "images/1/0123-4567/work/root/file").parents[2]
    user.motte("gc")
    assert not old.exists()
