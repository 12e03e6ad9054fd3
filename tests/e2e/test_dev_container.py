"""motte init follows a devcontainer.json, and takes no grant from it."""
import json
import os

import pytest
import yaml

import images
from registries import Registry

IMAGE = "registry.example.com/dev/python:3.12"
FILE = ".devcontainer/devcontainer.json"
TOKEN = "made-up-token-5c1f0e7a92b4"


@pytest.fixture(autouse=True)
def package_managers(user):
    """Stand-ins that answer at once, as pip and npm do in test_init.py. apt is the real one."""
    user.write("../bin/python3", "#!/bin/sh\necho index https://pip.example.com/simple", 0o755)
    user.write("../bin/npm",
               """#!/bin/sh\necho '{"registry": "https://npm.example.com/"}'""", 0o755)
    sources = user.write("../sources.list", f"deb https://ada:{TOKEN}@apt.example.com/d a main\n")
    settings = user.write("../apt.conf", f'Dir::Etc::SourceList "{sources}";\n'
                          'Dir::Etc::SourceParts "-";\nDir::Cache::pkgcache "";\n')
    user.env.update(PATH=f"{user.home}/bin:/usr/bin:/bin", APT_CONFIG=str(settings), SECRET=TOKEN)


class Written:
    def __init__(self, user, document=None, *flags):
        if document is not None:
            user.write(FILE, json.dumps(document))
        done = user.motte("init", "-", *flags)
        self.text, self.said = done.stdout, done.stderr
        user.motte("check", user.write("motte.yaml", self.text))
        self.sandbox = yaml.safe_load(self.text)["sandbox"]
        assert TOKEN not in self.text + self.said

    def __getitem__(self, path):
        value = self.sandbox
        for key in path.split("."):
            value = (value or {}).get(key)
        return value

    def leaves_out(self, *keys):
        return all(key in self.said and f"#   {key}, because" in self.text for key in keys)


def test_an_image_with_variables_and_ports(user):
    user.write("go.mod")
    user.write("../go/bin/gopls")
    user.write(FILE, ("\ufeff" + """// as people write it
        {"name": "a // b", /* "image": "x", */ "image": "%s",
         "containerEnv": {"A": "${containerWorkspaceFolder}/${localWorkspaceFolderBasename}",
                          "B": "gone", "NULL": 1, "C": "${HOME}",},
         "remoteEnv": {"A": "${containerEnv:A:x}:more", "B": null},
         "forwardPorts": [3000, "localhost:3001", 80, 3000.0,],
         "appPort": "127.0.0.1:8000:8010/tcp",
        }""" % IMAGE).replace("\n", "\r\n"))
    policy = Written(user)
    assert policy.said == "" and policy["root"] is True and policy["setup"] is None
    assert policy["filesystem.image"] == IMAGE and not policy["filesystem.installed"]
    assert policy["env.set"] == {"A": f"{user.work}/work:more", "NULL": "1", "C": "${HOME}"}
    assert policy["network.publish"] == ["8000:8010", 3000, 3001, "0:80"]
    plain = Written(user, None, "--dev-container", "none")
    assert plain["root"] is None and plain["filesystem.installed"] == ["~/go/bin"]


def test_a_dockerfile(user):
    user.write(".devcontainer/Dockerfile")
    policy = Written(user, {"build": {"dockerfile": "Dockerfile", "context": "..", "target": "dev",
                                      "args": {"GIT_VERSION": "2"}, "cacheFrom": IMAGE}})
    assert {"dockerfile": "./.devcontainer/Dockerfile", "context": ".",
            "target": "dev"}.items() <= policy["setup"].items()
    assert policy["setup.args.GIT_VERSION"] == "2" and policy.leaves_out("build.cacheFrom")
    assert policy["setup.args.PIP_INDEX_URL"] == "https://pip.example.com/simple"
    assert [rule["host"] for rule in policy["setup.allow"]] == [
        "apt.example.com", "pip.example.com", "npm.example.com"]
    assert not policy["network.allow"]
    assert Written(user, {"dockerFile": "Dockerfile"})["setup.context"] == "./.devcontainer"
    user.motte("init", "../outside.yaml")
    assert f'context: "{user.work}/.devcontainer"' in (user.home / "outside.yaml").read_text()


def test_create_commands_and_their_files(user):
    for name in ("requirements.txt", "web/package.json", "web/yarn.lock", "package.json", "go.mod",
                 "a [1].txt", ".env.example", "Gemfile"):
        user.write(name)
    user.write(".env", f"KEY={TOKEN}")
    user.write("tools/setup", "#!/bin/bash\n# bundle install\nif true; then go mod download; fi")
    (user.work / "link").symlink_to(user.write("../private"))
    user.host("sh", "-c", "git init -q; git add .env.example")
    policy = Written(user, {
        "image": IMAGE, "containerEnv": {"A": "b"},
        "postCreateCommand": {"one": "cd web && yarn", "two": ["cat", "a [1].txt", "it's"],
                              "three": ""},
        "updateContentCommand": "./tools/setup ${containerEnv:LANG:C}; cp .env.example .env link",
        "onCreateCommand": ["python3", "-m", "pip", "install", "-e", "."]})
    assert policy["setup.run"] == [
        "python3 -m pip install -e .", "./tools/setup ${LANG-C}; cp .env.example .env link",
        "cd web && yarn", "cat 'a [1].txt' 'it'\\''s'"]
    assert policy["setup.files"] == ["requirements.txt", "tools/setup", "go.mod", ".env.example",
                                     "web/package.json", "web/yarn.lock", "a \\[1].txt"]
    assert policy["setup.args.A"] == "b" and "node_modules or .venv, is not kept" in policy.text
    assert Written(user, {"image": IMAGE, "onCreateCommand": "cd ${containerWorkspaceFolder}"})[
        "setup.files"] == [FILE]


def test_a_dev_container_grants_itself_nothing(user):
    steering = ["PATH", "MOTTE_STATE_DIR", "LD_PRELOAD", "https_proxy", "SSL_CERT_FILE",
                "ANTHROPIC_BASE_URL", "GIT_SSH_COMMAND"]
    grants = {"mounts": ["source=${localEnv:HOME},target=/host,type=bind"], "capAdd": ["SYS_ADMIN"],
              "runArgs": ["--network=host"], "privileged": True,
              "initializeCommand": f"touch {user.top}/ran"}
    control = Written(user, {"image": IMAGE, "containerEnv": {"PLAIN": "1"}})
    policy = Written(user, {
        "image": IMAGE, **grants, "remoteEnv": {"OLD": "${env:SECRET}"},
        "containerEnv": {"PLAIN": "1", "KEY": "${localEnv:SECRET}", **dict.fromkeys(steering, "x")},
        "postCreateCommand": "echo ${localEnv:SECRET}"})
    assert policy.sandbox == control.sandbox and control["env.set"] == {"PLAIN": "1"}
    assert policy.leaves_out(*grants, "remoteEnv.OLD", "postCreateCommand",
                             *(f"containerEnv.{name}" for name in ["KEY", *steering]))
    assert "--network=host" in policy.text and not (user.top / "ran").exists()


def test_an_image_is_no_path_and_in_no_private_registry(user):
    (user.work / "debian").symlink_to(user.home)
    for image in ("/", "../..", "~/root", "debian", "debian/work", "root.tar", "sha256:" + "0" * 64,
                  "localhost/a", "localhost:5000/a", "10.1.2.3/a", "[::1]:5000/a", "nas:5000/a",
                  "0x7f.1/a", "images.corp.internal/a", "${localEnv:SECRET}", ["a"]):
        policy = Written(user, {"image": image, "onCreateCommand": "true"})
        assert policy.leaves_out("image", "onCreateCommand"), image
        assert not policy["filesystem.image"] and not policy["root"] and not policy["setup"]
    for image in ("ubuntu", "someone/tool:1", "registry.example.com:8443/a@sha256:" + "0" * 64):
        assert Written(user, {"image": image})["filesystem.image"] == image


def test_a_build_stays_in_the_workspace(user):
    outside = user.write("../other/Dockerfile")
    user.write(".devcontainer/Dockerfile")
    (user.work / ".devcontainer/out").symlink_to(outside.parent)
    (user.work / ".devcontainer/in").symlink_to(".")
    for key, path in (("dockerfile", "../../other/Dockerfile"), ("dockerfile", str(outside)),
                      ("dockerfile", "out/Dockerfile"), ("context", "../.."), ("context", "out")):
        policy = Written(user, {"build": {"dockerfile": "Dockerfile", key: path}})
        assert policy.leaves_out(f"build.{key}") and not policy["setup"]
        assert "outside the workspace" in policy.text
    assert Written(user, {"build": {"dockerfile": "in/Dockerfile"}})[
        "setup.dockerfile"] == "./.devcontainer/Dockerfile"


def test_no_text_leaves_its_string_or_comment(user):
    text = 'a"\\\n\r  filesystem: {write: ["/"]}\x1b[2J\x85\u2028\u202e\uffff\x7f#é'
    policy = Written(user, {"image": IMAGE, text: text, "onCreateCommand": {text: text},
                            "containerEnv": {"A": text, text: "b"}, "forwardPorts": [text]})
    assert policy["env.set"] == {"A": text} and policy["setup.run"] == [text]
    assert not policy["filesystem.write"] and policy.said.count("\n") == 2
    assert (policy.text + policy.said).replace("\uffff", "").replace("\n", "").isprintable()


def test_what_is_not_supported_is_named(user):
    rest = {"dockerComposeFile": "compose.yaml", "service": "app", "postStartCommand": "serve",
            "features": {"registry.example.com/node:1": {}}, "aFutureKey": 1}
    policy = Written(user, {**rest, "forwardPorts": ["db:5432", 3000], "appPort": "53:53/udp",
                            "remoteEnv": {"A": "${containerEnv:B}"}})
    assert policy.leaves_out(*rest, "forwardPorts", "appPort", "remoteEnv.A")
    assert policy["network.publish"] == [3000] and "gives no image" in policy.said


def test_the_file_is_chosen_as_the_specification_says(user):
    for name in (".devcontainer/b/devcontainer.json", ".devcontainer/a/devcontainer.json",
                 ".devcontainer.json", FILE):
        user.write(name, json.dumps({"containerEnv": {"FROM": name}}))
        assert Written(user)["env.set.FROM"] == name
    assert ".devcontainer/b/devcontainer.json" in Written(user).said
    assert Written(user, None, "--dev-container", ".devcontainer.json")[
        "env.set.FROM"] == ".devcontainer.json"


@pytest.mark.parametrize("content, reason", [
    ('{\n"image": "a"\n"b": 1}', "line 3"), ("[" * 5000, "line 1"),
    ("{}".encode("utf-16"), "UTF-8"), (" " * 300000, "larger than"),
    ("fifo", "not a regular file"), ("link", "leads out")],
    ids=["comma", "deep", "utf-16", "large", "fifo", "link"])
def test_a_file_that_cannot_be_read_is_an_error(user, content, reason):
    if content == "fifo":
        os.mkfifo(user.work / ".devcontainer.json")
    elif content == "link":
        (user.work / ".devcontainer.json").symlink_to(user.write("../private.json", "{}"))
    else:
        user.write(".devcontainer.json", content)
    assert reason in user.motte("init", status=125).stderr
    user.motte("init", "--dev-container", "none")


@pytest.mark.parametrize("source", ["image", "build"])
def test_from_the_file_to_a_run(user, internet, source):
    user.write("../.config/containers/certs.d/registry.example.com/ca.crt",
               open(internet.ca).read())
    Registry(internet).push("dev/python:3.12", [images.tar(*images.system())])
    user.write(".devcontainer/Dockerfile", f"FROM {IMAGE}\nARG WHO\nRUN echo $WHO > /built\n")
    user.write("tools/install.sh", "cat tools/list.txt > /installed; touch dropped; ls > /seen\n")
    user.write("tools/list.txt", "listed\n")
    user.write("other.txt")
    user.write(FILE, json.dumps({
        source: IMAGE if source == "image" else dict(dockerfile="Dockerfile", args={"WHO": "ada"}),
        "containerEnv": {"MODE": "dev"},
        "mounts": ["source=${localEnv:HOME},target=/host,type=bind"],
        "onCreateCommand": ["sh", "tools/install.sh"],
        "postCreateCommand": "echo $MODE ${localWorkspaceFolderBasename} >> /installed"}))
    user.motte("init")
    if source == "build":  # a Dockerfile does not choose the hosts that motte connects to
        assert "no rule allows its registry" in user.sh("", "-p", "motte.yaml", status=125).stderr
        user.motte("image", "pull", IMAGE)
    done = user.sh("cat /built /installed /seen; echo $MODE; ls; sudo touch /new; test ! -e /host",
                   "-p", "motte.yaml")
    assert done.stdout.split() == ["ada"] * (source == "build") + [
        "listed", "dev", "work", "dropped", "tools", "dev", "motte.yaml", "other.txt", "tools"]
