"""Programs trust the run's certificate authority with no setup, also while an image is built."""
import os
import subprocess
from pathlib import Path

import pytest

from conftest import SOAK, need, wait_for
from images import entry, program, system, tar
from test_inspection import HOST, OTHER, allowing

URL = f"https://{HOST}/"
MANAGERS = Path(os.environ["MOTTE_TEST_RUNTIMES"]) / "package-managers"

FETCH = f"""class Fetch {{
    public static void main(String[] words) throws Exception {{
        new java.net.URL("https://{HOST}/").openStream().transferTo(System.out);
    }}
}}"""


def with_setup(user, internet, entries, *run, allow=HOST, ca=True, **setup):
    image = user.write(user.top / "root.tar", tar(*system(), *entries))
    return user.policy(filesystem={"image": str(image)}, network={"ca": [str(internet.ca)] * ca},
                       setup={"allow": [allow], "run": run, **setup})


def test_a_build_step_trusts_it_and_leaves_it_in_no_layer(user, internet):
    internet.web(HOST)
    own = "etc/ssl/certs/ca-certificates.crt"
    flags = with_setup(user, internet, [*program("curl"), entry(own, "")],
                       f"curl -fsS {URL} > /fetched; head -2 $NODE_EXTRA_CA_CERTS | grep -v BEGIN",
                       args={"SSL_CERT_FILE": f"/{own}"})
    done = user.sh("cat /fetched", *flags)
    [line] = [line.removeprefix("  | ") for line in done.stderr.split("\n") if "  | " in line]
    assert done.stdout == "ok\n" and len(line) == 64
    user.write("control", line)
    holders = user.host("grep", "-rlF", "-D", "skip", "--", line, user.state / "images", user.work)
    assert holders.stdout == f"{user.work}/control\n"


def test_a_build_step_with_its_own_roots_is_told_of_tunnels(user, internet):
    internet.web(HOST)
    entries = [*program("curl"), entry("own.pem", Path(internet.ca).read_text())]
    fetch = f"export SSL_CERT_FILE=/own.pem; curl -fsS {URL} > /fetched"
    said = user.sh("true", *with_setup(user, internet, entries, fetch, ca=False), status=125).stderr
    assert "probably curl; it may need a rule with `tunnel: true`" in said
    flags = with_setup(user, internet, entries, f'test -z "$PIP_CERT"; {fetch}', ca=False,
                       allow={"host": HOST, "tunnel": True})
    assert user.sh("cat /fetched", *flags).stdout == "ok\n"


def test_wget_and_java_trust_the_run_behind_the_process_boundary(user, internet):
    need("java")
    internet.web(HOST)
    user.write("Fetch.java", FETCH)
    done = user.sh(f"""wget -qO- https://{HOST}/; proxy=${{https_proxy#http://}}
        java -XX:TieredStopAtLevel=1 -Dhttps.proxyHost=${{proxy%:*}} \\
            -Dhttps.proxyPort=${{proxy#*:}} Fetch.java""",
                   "--boundary", "process", *allowing(user, internet, HOST))
    assert done.stdout == "ok\nok\n" and len(user.events("http")) == 2
    assert "wgetrc" not in done.stderr


def test_npm_trusts_the_run_whatever_its_own_cafile_says(user, internet):
    need("npm")
    site = internet.web(HOST, routes={"/-/ping": lambda it: it.reply("{}")})
    user.write("own.pem", Path(internet.ca).read_text())
    user.write(".npmrc", f"cafile=own.pem\nregistry={URL}\nfetch-retries=0\nupdate-notifier=false")
    user.sh("npm ping", "--boundary", "process", *allowing(user, internet, HOST))
    assert site.requests


CLIENTS = {
    "httpx": f"python3 -c 'import httpx; httpx.get(\"{URL}\")'",
    "httplib2": f"python3 -c 'import httplib2; httplib2.Http().request(\"{URL}\")'",
    "ruby": f"ruby -r net/http -e 'Net::HTTP.get(URI(\"{URL}\"))'",
    "cargo": f"""mkdir src .cargo; touch src/lib.rs
        printf '[package]\\nname="a"\\nversion="1.0.0"\\n[dependencies]\\n' > Cargo.toml
        echo 'b = {{version="1", registry="own"}}' >> Cargo.toml
        printf '[registries.own]\\nindex="sparse+{URL}"\\n' > .cargo/config.toml
        RUSTC_BOOTSTRAP=1 cargo -Z sparse-registry fetch""",
    "firefox-esr": f"timeout 40 firefox-esr --headless --screenshot /tmp/page.png {URL}",
    "uv": f"uv pip install --target /tmp/site --index-url {URL}simple greeting",
    "deno": f"deno eval 'await fetch(\"{URL}\")'",
    "bun": f"bun -e 'await fetch(\"{URL}\")'",
    "pnpm": f"pnpm add --fetch-retries 0 --registry {URL} @acme/greeting",
    "yarn": f"echo {{}} > package.json; YARN_NPM_REGISTRY_SERVER={URL} yarn add @acme/greeting",
    "micromamba": f"micromamba search --override-channels --channel {URL}channel greeting",
}

if SOAK:
    @pytest.mark.parametrize("client", CLIENTS)
    def test_a_client_gets_its_request_through(user, internet, client):
        server = internet.web(HOST)
        done = user.sh(f"PATH=$PATH:{MANAGERS}/bin; {CLIENTS[client]}", "--read", MANAGERS,
                       *allowing(user, internet, HOST), status=None)
        assert server.requests and "tunnel" not in done.stderr, done.stderr

    def test_java_in_a_build_step(user, internet):
        internet.web(HOST)
        java = user.top / "java"
        subprocess.run([need("jlink"), "--add-modules", "java.base,jdk.crypto.ec",
                        "--output", java], check=True)
        subprocess.run([need("javac"), "-d", java, user.write("Fetch.java", FETCH)], check=True)
        files = [entry(f"opt/{path.relative_to(user.top)}", path.read_bytes(), 0o755)
                 for path in java.rglob("*") if path.is_file()]
        libraries = {each[0].name: each for name in ("curl", "gdb") for each in program(name)}
        flags = with_setup(user, internet, [*libraries.values(), *files],
                           "/opt/java/bin/java -cp /opt/java Fetch > /fetched")
        assert user.sh("cat /fetched", *flags).stdout == "ok\n"

    def test_a_browsers_spare_connection_is_no_rejection(user, internet):
        page = f"<link rel=preconnect href=https://{OTHER}><script src=/slow></script>"
        internet.web(HOST, routes={
            "/": lambda seen: seen.reply(page, headers={"Content-Type": "text/html"}),
            "/slow": lambda seen: (wait_for(is_looked_up), seen.reply(""))})

        def is_looked_up():
            return any(event["host"] == OTHER for event in user.events("dns"))

        done = user.motte("run", *allowing(user, internet, HOST, OTHER), need("chromium"),
                          "--headless", "--no-sandbox", "--disable-background-networking",
                          "--dump-dom", URL)
        assert OTHER in [event["host"] for event in user.events("connect")]
        assert "tunnel" not in done.stderr and "preconnect" in done.stdout

    def test_rustls_with_its_own_roots_is_named(user, internet):
        internet.web(HOST)
        user.write("own.pem", Path(internet.ca).read_text())
        done = user.sh(f"SSL_CERT_FILE=own.pem UV_HTTP_RETRIES=0 {MANAGERS}/bin/{CLIENTS['uv']}",
                       "--read", MANAGERS, *allowing(user, internet, HOST), status=None)
        assert "rejected the run's certificate" in done.stderr and "probably uv" in done.stderr
