"""Images by name: pulls from a real registry, and the store of layers."""
import json
import os
import pty
import re
import shutil
import subprocess
import threading

import pytest

from conftest import MOTTE, SOAK, need, wait_for
from images import (ARCHITECTURE, TYPES, Layout, configuration, digest, entry, folder, link, system,
                    tar, zstd)
from registries import AUTH, LOGIN, Registry

DOCKER = ["application/vnd.docker." + kind for kind in (
    "distribution.manifest.v2+json", "container.image.v1+json", "image.rootfs.diff.tar.gzip")]


@pytest.fixture(scope="module")
def base():
    need("skopeo")
    return tar(*system())


def trust(user, internet, host):
    user.write(user.home / f".config/containers/certs.d/{host}/ca.crt", open(internet.ca).read())


@pytest.fixture
def registry(user, internet, base):
    trust(user, internet, "registry.example.com")
    return Registry(internet)


def marked(mark):
    return tar(entry("mark", mark))


def in_store(user, part):
    return sorted(user.state.glob(f"images/2/*/{part}/*"))


def names(user):
    return [row["name"] for row in json.loads(user.motte("image", "list", "--json").stdout)]


def refusal(user, *argv, **options):
    return user.motte("image", "pull", *argv, status=125, **options).stderr


def test_a_name_is_pulled_once_and_layers_are_shared(user, registry, base):
    one = registry.push("team/app:v1", [base, marked("one")])
    two = registry.push("team/app:latest", [base, marked("two")], types=DOCKER)
    name = f"{registry.host}/team/app"
    first = user.sh("cat /mark", "--image", f"{name}:v1")
    assert first.stdout == "one" and f"pulling {name}:v1" in first.stderr
    assert user.events("run.start")[0]["layers"]["image"] == {
        "kind": "registry", "source": f"{name}:v1", "digest": one["digest"],
        "manifest": one["digest"]}
    assert user.sh("cat /mark", *user.policy(filesystem={"image": name})).stdout == "two"
    assert registry.downloads(one["layers"][0]) == 1 and len(in_store(user, "layers")) == 3
    assert not in_store(user, "drafts") and len(user.runs()) == 2

    # A tag that has moved is followed only by a pull, and a digest stays as it is.
    three = registry.push("team/app:v1", [base, marked("three")])
    asked = registry.log.read_text().count('"GET ')
    for same in f"{name}:v1", f"{name}:v1@{one['digest']}", one["digest"]:
        assert user.sh("cat /mark", "--image", same).stdout == "one"
    assert registry.log.read_text().count('"GET ') == asked
    assert user.motte("image", "pull", f"{name}:v1").stdout == three["digest"] + "\n"
    assert "not in the image store" in user.sh("true", "--image", one["digest"], status=125).stderr
    user.write(f"{name}@{one['digest']}", tar(*system(), entry("mark", "planted")))
    assert user.sh("cat /mark", "--image", f"{name}@{one['digest']}").stdout == "one"
    shutil.rmtree(user.work / registry.host)
    assert names(user) == [f"{name}:latest", f"{name}:v1", f"{name}@{one['digest']}"]
    assert re.search(f"{two['digest'][:19]} +registry .* {name}:latest",
                     user.motte("image", "list").stdout)

    box = user.start("echo; read line; cat /mark", "--image", name)
    assert "kept 3 images with a name" in user.motte("gc", "--older-than", "0").stderr
    user.motte("image", "remove", *names(user))
    assert "no image" in user.motte("image", "remove", name, status=125).stderr
    assert len(in_store(user, "layers")) == 2 and box.communicate("\n")[0] == "two"
    wait_for(lambda: user.motte("gc") and not in_store(user, "layers"))


def test_layers_act_on_those_beneath_them(user, registry, base):
    old = ("kept", "gone", "tree/deep/f", "opaque/old", "opaque/sub/old", "becomes-folder",
           "becomes-file/f", "again", "remade/old", "late/old", "implied/old")
    twice = tar(entry("t/twice", "new"))
    unpadded = tar(entry("t/unpadded", "new"))[:512 + len("new")]
    layers = [
        tar(entry("lost")), tar(entry(".wh..wh..opq")), base,
        tar(*(entry(f"t/{name}", "old") for name in old)), twice, tar(), b"", unpadded,
        tar(entry("t/.wh.gone"), entry("t/.wh.tree"), entry("t/opaque/sub/early", "new"),
            entry("t/opaque/.wh..wh..opq"), folder("t/becomes-folder"), entry("t/.wh.twice"),
            entry("t/becomes-file", "new"), entry("t/again", "new"), entry("t/.wh.again"),
            entry("t/.wh.remade"), folder("t/remade"), folder("t/late"), entry("t/.wh.late"),
            entry("t/.wh.implied"), entry("t/implied/new", "new")),
        twice]
    forms = [{"compress": lambda data: data and zstd(data)}, *([{}] if SOAK else [])]
    for number, options in enumerate(forms):
        registry.push(f"app:{number}", layers, **options)
        done = user.sh("cd /t; grep -r . *; find . -type d; ls /lost", "--image",
                       f"{registry.host}/app:{number}", status=1)
        assert set(done.stdout.split()) == {
            "kept:old", "again:new", "becomes-file:new", "opaque/sub/early:new", "twice:new",
            "unpadded:new", "implied/new:new", ".", "./opaque", "./opaque/sub", "./becomes-folder",
            "./remade", "./late", "./implied"}


def test_lookups_on_the_host_see_what_the_box_sees(user, internet, registry, base):
    secret, bundle = user.write(user.top / "secret", "host's"), "etc/ssl/certs/ca-certificates.crt"
    lower = tar(entry("usr/share/roots/own.pem", "image's"), entry("usr/share/old.pem", "old"),
                link("etc/ssl/cert.pem", "../../usr/share/old.pem"),
                link("roots", "usr/share/roots"))
    for tag, upper, seen in [
            ("linked", [link(bundle, "../../../../../roots/../roots/own.pem")], ["image's"]),
            ("hidden", [link(bundle, "/roots/own.pem"), entry("usr/share/.wh..wh..opq")], []),
            ("outside", [link(bundle, secret), entry("usr/share/.wh.old.pem")], [])]:
        registry.push(f"app:{tag}", [base, lower, tar(*upper)])
        roots = user.sh("cat $SSL_CERT_FILE", "--image", f"{registry.host}/app:{tag}", "--allow",
                        "example.com").stdout
        assert roots.split("-----END CERTIFICATE-----")[1].split() == seen


def test_as_many_layers_as_are_allowed(user, internet, base):
    """From a server that only has files, since a push of so many is slow."""
    routes = internet.web("plain.example.com").routes
    trust(user, internet, "plain.example.com")
    count = 256 if SOAK else 12
    for tag, layers in [("most", [base, *(tar(entry(f"n/{n}")) for n in range(count - 1))]),
                        ("more", [tar()] * 257)]:
        serve_files(routes, tag, layers)
    assert user.sh("ls /n | wc -l", "--image", "plain.example.com/app:most").stdout == \
        f"{count - 1}\n"
    assert "the maximum is 256" in refusal(user, "plain.example.com/app:more")


def serve_files(routes, tag, layers, blob=None):
    """`blob` answers for each blob, given the exchange and the bytes."""
    layout, kind = Layout(), {"Content-Type": TYPES + "manifest.v1+json"}
    own = layout.image(layers)["digest"]
    for path, data in layout.items():
        routes[f"/v2/app/blobs/{digest(data)}"] = lambda it, data=data: (
            blob(it, data) if blob else it.reply(data))
    for name in tag, own:
        routes[f"/v2/app/manifests/{name}"] = lambda it: it.reply(
            layout["blobs/" + own.replace(":", "/")], headers=kind)
    return own


def test_the_best_entry_of_an_index_is_taken(user, registry, base):
    def image(mark, architecture=ARCHITECTURE, **platform):
        layers = [base, marked(mark)]
        pushed = registry.push("app", layers, configuration(layers, architecture=architecture))
        return {**pushed, "platform": {"os": "linux", "architecture": architecture, **platform}}

    other, best = image("other", "s390x"), image("best", variant="v2")
    unknown = {**image("unknown"), "mediaType": "application/vnd.example.unknown+json"}
    index = registry.index("app:all", unknown, other, image("future", variant="v9"),
                           image("plain"), best)
    assert user.sh("cat /mark", "--image", f"{registry.host}/app:all").stdout == (
        "best" if ARCHITECTURE == "amd64" else "plain")
    assert user.events("run.start")[0]["layers"]["image"]["digest"] == index["digest"]
    registry.index("app:other", other)
    for name in "app:other", f"app@{other['digest']}":
        assert "only for linux/s390x" in refusal(user, f"{registry.host}/{name}")


def test_a_login_reaches_only_its_registry(user, internet, base):
    private = Registry(internet, "private.example.com", 5000, internet.PRIVATE, login=True)
    trust(user, internet, private.host)
    private.push("team/app:v1", [base, marked("private")])
    name = f"{private.host}/team/app:v1"
    others = {"other.example.com": {"auth": "b3RoZXI6b3RoZXI="}}
    assert "log in with" in refusal(user, name)
    helper = f"""#!/bin/sh
        [ "$1 $(cat)" = "get {private.host}" ] &&
        echo '{{"Username": "{LOGIN[0]}", "Secret": "{LOGIN[1]}"}}'"""
    user.write(user.top / "bin/docker-credential-made-up", helper, 0o755)
    (user.work / "bin").symlink_to(user.top / "bin")  # which a box could have made
    own = {"PATH": f"{user.top}/bin:/usr/bin"}
    for path, settings in [
            (".docker/config.json", {"auths": {f"https://{private.host}/v2/": {"auth": AUTH}}}),
            (".config/containers/auth.json", {"auths": {
                **others, private.host: others["other.example.com"],
                f"{private.host}/team": {"auth": AUTH}}}),
            (".docker/config.json", {"auths": {private.host: {}}, "credsStore": "made-up"}),
            (".docker/config.json", {"credHelpers": {private.host: "made-up"}})]:
        file = user.write(user.home / path, json.dumps(settings))
        user.motte("image", "pull", name, env=own)
        file.unlink()
    user.write(file, json.dumps(settings))
    assert "is not on your PATH" in refusal(user, name, env={"PATH": f"{user.work}/bin:/usr/bin"})

    user.motte("image", "remove", name)
    seen = user.sh("cat /mark; env; find ~ /.motte /etc /run -type f", "--image", name, env=own)
    assert seen.stdout.startswith("private") and "auth.json" not in seen.stdout
    for secret in AUTH, LOGIN[1]:
        assert secret not in seen.stdout + seen.stderr
        user.host("grep", "-rqF", "-D", "skip", secret, user.state, status=1)

    # Another registry that asks for a login gets none.
    site = internet.web("public.example.com", routes={"/v2/": lambda it: it.reply(
        "", 401, {"WWW-Authenticate": 'Basic realm="made up"'})})
    trust(user, internet, "public.example.com")
    user.write(file, json.dumps({"auths": {private.host: {"auth": AUTH}}}))
    refusal(user, "public.example.com/team/app:v1")
    assert {it.headers["Authorization"] for it in site.requests} == {None, "Basic Og=="}  # only ":"


def test_a_short_name_goes_to_skopeos_default_with_dockers_login(user, internet, base):
    """Its name shows in the made-up internet's name server, and is then served there."""
    run = re.search(r"`motte log (\w+)` may say why", refusal(user, "team/app:v1"))[1]
    host = internet.lookups[0]
    assert host in user.motte("log", run).stdout
    Registry(internet, host, login=True).push("team/app:v1", [base])
    ca = user.policy(network={"ca": [str(internet.ca)]})
    assert "log in with" in refusal(user, "team/app:v1", *ca)
    key = f"https://index.{host.partition('.')[2]}/v1/"
    user.write("../.docker/config.json", json.dumps({"auths": {key: {"auth": AUTH}}}))
    assert user.sh("ls /usr", "--image", "team/app:v1", *ca).stdout == "bin\n"
    assert names(user) == ["team/app:v1"]


def test_where_a_pull_may_go(user, internet, base):
    store = internet.web("files.example.net", address="11.22.33.2")

    def redirect(exchange, data):
        store.routes[f"/{digest(data)}"] = lambda it: it.reply(data)
        exchange.reply("", 307, {"Location": f"https://files.example.net/{digest(data)}"})

    serve_files(internet.web("registry.example.com").routes, "v1", [base], redirect)
    name, ca = "registry.example.com/app:v1", {"ca": [str(internet.ca)]}
    assert "certificate" in refusal(user, name)
    denying = user.policy(network={**ca, "deny": ["files.example.net"]})
    assert "not allowed to reach files.example.net" in user.sh(
        "true", "--image", name, *denying, status=125).stderr
    assert not store.requests and not names(user)
    user.sh("true", "--image", name, *user.policy(network=ca))
    assert store.requests and user.events("run.start")[0]["policy"]["sandbox"]["network"][
        "allow"] == []


@pytest.mark.parametrize("with_login", [False, True])
def test_a_registry_that_wants_a_token(user, internet, base, with_login):
    """As the public ones do: another host issues it, even to those who have no login."""
    def guarded(route):
        challenge = 'Bearer realm="https://tokens.example.net/token",service="registry"'
        return lambda it: (route(it) if it.headers["Authorization"] == "Bearer made-up-token"
                           else it.reply("{}", 401, {"WWW-Authenticate": challenge}))

    issuer = internet.web("tokens.example.net", address="11.22.33.2",
                          routes={"/token": lambda it: it.reply('{"token": "made-up-token"}')})
    routes = internet.web("registry.example.com").routes
    serve_files(routes, "v1", [base])
    routes["/v2/"] = lambda it: it.reply("{}")
    routes.update({path: guarded(route) for path, route in routes.items()})
    if with_login:
        user.write("../.docker/config.json",
                   json.dumps({"auths": {"registry.example.com": {"auth": AUTH}}}))
    assert user.sh("ls /usr", "--image", "registry.example.com/app:v1",
                   *user.policy(network={"ca": [str(internet.ca)]})).stdout == "bin\n"
    assert {request.headers["Authorization"] for request in issuer.requests} == {
        f"Basic {AUTH}" if with_login else None}


def test_a_dockerfile_names_only_a_registry_that_a_rule_allows(user, registry, base):
    registry.push("app:v1", [base])
    user.write("Dockerfile", f"FROM {registry.host}/app:v1")
    asked, build = registry.log.read_text().count('"GET '), ["image", "build", "-t", "built", "."]
    for flags in [], user.policy(network={"allow": [{"host": registry.host, "paths": ["/a"]}]}):
        assert "no rule allows its registry" in user.motte(*build, *flags, status=125).stderr
    assert registry.log.read_text().count('"GET ') == asked
    user.motte(*build, "--allow", registry.host)
    assert user.sh("ls /usr", "--image", "built").stdout == "bin\n"


def test_local_registries_mirrors_and_the_users_settings(user, internet, base):
    local = Registry(internet, "localhost", 5001, "127.0.0.1", tls=False)
    mirror = Registry(internet, "mirror.example.com", 5002, internet.PRIVATE, tls=False, login=True)
    local.push("app:v1", [base, marked("local")])
    mirror.push("cache/app:v1", [base, marked("mirror")])
    assert user.sh("cat /mark", "--image", "localhost:5001/app:v1").stdout == "local"
    assert "HTTP response to HTTPS" in refusal(user, f"{mirror.host}/cache/app:v1")

    settings = user.home / ".config/containers"
    user.write(settings / "auth.json", json.dumps({"auths": {mirror.host: {"auth": AUTH}}}))
    user.write(settings / "registries.conf", f"""
        [[registry]]
        location = "registry.example.com"
        mirror = [{{location = "{mirror.host}/cache", insecure = true}}]
        [[registry]]
        location = "localhost:5001"
        blocked = true""")
    assert user.sh("cat /mark", "--image", "registry.example.com/app:v1").stdout == "mirror"
    assert "blocked" in refusal(user, "localhost:5001/app:v1")
    user.motte("image", "remove", "registry.example.com/app:v1")
    user.write(settings / "policy.json", json.dumps({"default": [{"type": "reject"}]}))
    assert "rejected by policy" in refusal(user, "registry.example.com/app:v1")


def test_a_path_is_never_pulled(user, internet, base):
    user.write("build/other")
    for path in "golden.tar", "golden.tar.gz:v1", "./x", "x/", "build/root", "~/x":
        assert "No such file" in user.sh("true", "--image", path, status=125).stderr
    for name, words in [("Golden", "not an image name"), ("app@sha256:12", "no valid digest")]:
        assert words in user.sh("true", "--image", name, status=125).stderr
    user.write("registry.example.com/app:v1", tar(*system(), entry("mark", "path")))
    assert user.sh("cat /mark", "--image", "registry.example.com/app:v1").stdout == "path"
    assert not internet.lookups
    assert len(json.loads(user.motte("runs", "--all", "--json").stdout)) == 1
    assert "apt install skopeo" in refusal(user, "example.com/app", env={"PATH": "/nowhere"})


def test_a_broken_pull_leaves_the_store_whole(user, registry, base):
    good = registry.push("app:v1", [base, marked("good")])
    name = f"{registry.host}/app:v1"
    user.motte("image", "pull", name)
    before = in_store(user, "layers"), in_store(user, "images")
    altered = registry.push("app:v1", [base, marked("altered")])
    stored = registry.stored(altered["layers"][1])
    stored.write_bytes(stored.read_bytes()[::-1])
    assert re.search("[Dd]igest", refusal(user, name))
    registry.push("app:v1", [base, marked("fine"), tar(entry("a/../../escaped"))])
    assert "layer 3" in refusal(user, name)
    assert "manifest unknown" in refusal(user, f"{registry.host}/app:v2")
    manifest = registry.stored(altered["digest"])
    manifest.write_bytes(registry.stored(good["digest"]).read_bytes())
    assert re.search("in place of|not match", refusal(user, f"{name}@{altered['digest']}"))
    assert not in_store(user, "drafts") and user.sh("cat /mark", "--image", name).stdout == "good"
    user.motte("gc")
    assert (in_store(user, "layers"), in_store(user, "images")) == before


@pytest.mark.parametrize("step", ["download", "syncfs", "layer", "image", "name"])
def test_a_kill_at_any_step_leaves_the_store_whole(user, internet, base, step):
    routes, waiting, may_end = {}, threading.Event(), threading.Event()

    def slowly(exchange, data):
        if step == "download" and len(data) > 9999:
            waiting.set()
            may_end.wait(60)
        exchange.reply(data)

    serve_files(routes, "v1", [base], slowly)
    internet.web("registry.example.com", routes=routes)
    trust(user, internet, "registry.example.com")
    argv = [MOTTE, "image", "pull", name := "registry.example.com/app:v1"]
    if step == "download":
        user.started.append(subprocess.Popen(argv, **user.options()))
        assert waiting.wait(60)
        user.motte("gc")
        assert len(in_store(user, "drafts")) == 1
        user.started[0].kill()
        may_end.set()
    else:
        # The renames are those of the layer's sizes, the layer, the image and the name.
        call, number = {"syncfs": ("syncfs", 1), "layer": ("/^renameat", 2),
                        "image": ("/^renameat", 3), "name": ("/^renameat", 4)}[step]
        user.host(need("strace"), "-e", f"trace={call}", "-e",
                  f"inject={call}:signal=KILL:when={number}", *argv, status=-9)
        assert len(in_store(user, "layers")) == (step in ("image", "name"))
    assert names(user) == []
    assert user.sh("ls /usr", "--image", name).stdout == "bin\n"
    user.motte("image", "remove", name)
    wait_for(lambda: user.motte("gc") and not list(user.state.glob("images/2/*/*/*")))


def test_pulls_that_race_and_a_bar_on_a_terminal(user, registry, base):
    pushed = registry.push("app:v1", [base])
    own, terminal = pty.openpty()
    argv = [MOTTE, "run", "--image", f"{registry.host}/app:v1", "--", "ls", "/usr"]
    user.started += [subprocess.Popen(argv, **user.options(stderr=terminal)) for _ in range(3)]
    assert [racer.communicate(timeout=100)[0] for racer in user.started] == ["bin\n"] * 3
    shown = os.read(own, 1 << 16).decode()
    os.close(own), os.close(terminal)
    assert shown.count("pulling") == 1 and re.search(r"\r  unpacking +\[ +\] 0 B of ", shown)
    assert registry.downloads(pushed["layers"][0]) == 1


def test_long_lived_boxes_and_tools_pull_too(user, registry, base):
    registry.push("app:v1", [base, marked("box")])
    registry.push("tool:v1", [base, tar(entry("usr/bin/own", "#!/bin/sh\necho tool", 0o755))])
    user.box("--image", f"{registry.host}/app:v1", *user.policy(
        tools={"own": {"sandbox": {"filesystem": {"image": f"{registry.host}/tool:v1"}}}}))
    assert user.exec("cat /mark; own").stdout == "boxtool\n"
