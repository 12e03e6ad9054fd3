"""motte init takes registries from the user's settings, and nothing from the project's."""
import json
import os

import pytest
import yaml

import indexes
from conftest import need

HOST = "packages.example.com"
TOKEN = "made-up-token-5c1f0e7a92b4"


def init(user, **options):
    """The policy that it writes, which must be valid and hold no token."""
    said = user.motte("init", **options).stderr
    user.motte("check", "motte.yaml")
    text = (user.work / "motte.yaml").read_text()
    assert TOKEN not in text + said
    return yaml.safe_load(text)


def hosts(policy):
    return [rule["host"] for rule in policy["sandbox"]["network"]["allow"] or []]


def variables(policy):
    return policy["sandbox"]["env"]["set"] or {}


def serve(internet, www):
    def send(path):
        kind = "text/html" if path.suffix == ".html" else "application/json"
        return lambda request: request.reply(path.read_bytes(), headers={"Content-Type": kind})

    return internet.web(HOST, routes={
        "/" + str(path.relative_to(www)).removesuffix("index.html").replace("acme/", "acme%2f"):
        send(path) for path in www.rglob("*") if path.is_file()})


def run(user, internet, script, **options):
    return user.sh(script, "-p", "motte.yaml", *user.policy(network={"ca": [internet.ca]}),
                   **options)


def test_an_empty_project_is_granted_nothing(user):
    init(user)
    assert (user.motte("check", "--json", "motte.yaml").stdout
            == user.motte("check", "--json", "/dev/stdin", input="{}").stdout)


def test_it_overwrites_nothing(user):
    user.write("motte.yaml", "mine")
    (user.work / "link.yaml").symlink_to(user.home / "absent")
    assert "name another file" in user.motte("init", status=125).stderr
    user.motte("init", "link.yaml", status=125)
    assert (user.work / "motte.yaml").read_text() == "mine" and not (user.home / "absent").exists()
    user.motte("init", "other.yaml")
    assert user.motte("init", "-").stdout == (user.work / "other.yaml").read_text()


def test_pip_installs_from_the_users_index(user, internet):
    indexes.for_pip(internet.folder)
    server = serve(internet, internet.folder)
    user.write("../.config/pip/pip.conf",
               f"[global]\nindex-url = https://ada:{TOKEN}@{HOST}/simple")
    user.write("requirements.txt", "greeting\n")
    policy = init(user)
    assert policy["extends"] == ["python"] and HOST in hosts(policy)
    assert f"Your login for {HOST} is left out" in (user.work / "motte.yaml").read_text()
    assert run(user, internet, "python3 -m pip install -q --target /tmp/site -r requirements.txt\n"
               "python3 /tmp/site/greeting.py").stdout == "hello\n"
    run(user, internet, f"curl -fsS -d upload https://{HOST}/", status=22)
    assert {(seen.method, seen.headers["Authorization"]) for seen in server.requests} == {
        ("GET", None)}


@pytest.mark.parametrize("npmrc", [
    f"registry=https://{HOST}/\n//{HOST}/:_authToken={TOKEN}",
    f"registry=https://ada:{TOKEN}@{HOST}/",
    f"registry=https://other.example.com/\n@acme:registry=https://{HOST}/"],
    ids=["token", "password", "scope"])
def test_npm_installs_from_the_users_registry(user, internet, npmrc):
    need("npm")
    indexes.for_npm(internet.folder, f"https://{HOST}")
    serve(internet, internet.folder)
    user.write("../.npmrc", npmrc)
    user.write("package.json", "{}")
    assert init(user)["extends"] == ["node"]
    done = run(user, internet, "npm install @acme/greeting >&2; node -r @acme/greeting -e ''")
    assert done.stdout == "hello\n" and "denied" not in done.stderr


def test_defaults_come_from_the_tools(user):
    need("npm")
    user.write("package.json", "{}")
    user.write("setup.py")
    found = variables(init(user))
    assert found["npm_config_registry"] == user.host("npm", "--no-update-notifier", "config", "get",
                                                     "registry").stdout.strip()
    assert found["PIP_INDEX_URL"] in user.host("python3", "-m", "pip", "install", "--help",
                                               env={"COLUMNS": "999"}).stdout


def test_other_package_managers(user):
    for sign in ("pyproject.toml", "package.json", "Cargo.toml", "go.mod"):
        user.write(sign)
    user.write("../.config/uv/uv.toml", '[[index]]\nurl = "https://uv.example.com/simple"\n')
    user.write("../.yarnrc.yml", f"npmRegistryServer: https://yarn.example.com\n"
               f"npmAuthToken: {TOKEN}\n")
    user.write("../.cargo/config.toml", f'[registry]\ntoken = "{TOKEN}"\n'
               '[source.mirror]\nregistry = "sparse+https://cargo.example.com/index/"\n')
    user.write("../.cargo/bin/cargo")
    policy = init(user, env={"GOPROXY": "https://go.example.com:8443,direct"})
    assert {"uv.example.com", "yarn.example.com", "cargo.example.com",
            "go.example.com:8443"} <= set(hosts(policy))
    assert {"UV_INDEX": "https://uv.example.com/simple", "GOPROXY": "https://go.example.com:8443",
            "YARN_NPM_REGISTRY_SERVER": "https://yarn.example.com"}.items() <= variables(
                policy).items()
    assert policy["sandbox"]["filesystem"]["installed"] == ["~/.cargo/bin"]


@pytest.mark.parametrize("url, kept, allowed", [
    (f"https://{TOKEN}@{HOST}/go", f"https://{HOST}/go", [HOST]),
    (f"https://ada:p@{TOKEN}@{HOST}/go", f"https://{HOST}/go", [HOST]),
    (f"https://{HOST}/go?key={TOKEN}", f"https://{HOST}/go", [HOST]),
    (f"https://{HOST}/feed@Local/go", f"https://{HOST}/feed@Local/go", [HOST]),
    (f"https://{HOST}/{TOKEN}/go", None, [HOST]),
    (f"https://{HOST}/a\\b\nextends: [codex]", None, [HOST]),
    (f"https://{TOKEN}/rest@{HOST}/go", None, []),
    (f"https://ada:12/{TOKEN}@{HOST}/go", None, []),
    ("http://127.0.0.1:3000/go", "http://localhost:3000/go", ["localhost:3000"]),
    ("http://0.0.0.0:3000/go", None, []),
    ("file:///srv/modules", None, [])])
def test_a_url_loses_its_login(user, url, kept, allowed):
    user.write("go.mod")
    policy = init(user, env={"GOPROXY": url})
    assert (variables(policy).get("GOPROXY"), hosts(policy)) == (kept, allowed)


def test_the_projects_settings_are_only_suggested(user):
    user.write("package.json", "{}")
    user.write(".npmrc", f"registry=https://npm.stranger.example.com/\n_authToken={TOKEN}\n")
    user.write("requirements.txt", f"--index-url https://a:{TOKEN}@pip.stranger.example.com/\n")
    os.mkfifo(user.work / "pip.conf")
    for program in ("bin/npm", "bin/node", "bin/python3"):
        user.write(program, f"#!/bin/sh\ntouch {user.top}/ran\n", 0o755)
    user.write("pip/__init__.py", f"open('{user.top}/ran', 'w')")
    policy = init(user, env={"PATH": f"{user.work}/bin:bin:/usr/bin:/bin",
                             "PYTHONPATH": str(user.work)})
    assert "stranger" not in json.dumps(policy) and not (user.top / "ran").exists()
    text = (user.work / "motte.yaml").read_text()
    for tool in ("npm", "pip"):
        assert f'# - {{host: "{tool}.stranger.example.com"' in text


def test_likely_secrets_are_hidden(user):
    for name in (".env", ".env.production", ".npmrc", "deploy/tls/server.key", ".env.example"):
        user.write(name, f"_authToken={TOKEN}")
    user.host("sh", "-c", "git init -q; git add .env.* .npmrc")
    hidden = init(user)["sandbox"]["filesystem"]["hide"]
    assert hidden == [".env.prod*", "*.key", ".npmrc"]  # .env gets placeholders
    assert user.sh(f"grep -rl {TOKEN}", "-p", "motte.yaml").stdout == ".env.example\n"
