"""Real applications, in which Chromium and curl work without the password, a token or a session.

Each thorough test does its work twice: with the login in the gateway, and as a control with the
login in the box, where the same searches must find it.
"""
import contextlib
import hashlib
import html
import json
import os
import re
import subprocess
import urllib.parse
from mmap import PAGESIZE
from pathlib import Path

import pytest

from browsers import Browser, need_playwright
from conftest import IS_ROOT, need

RUNTIMES = Path(os.environ["MOTTE_TEST_RUNTIMES"])
FLOWS, CODE, PROVIDER = "flows.example.com", "code.example.com", "login.example.org"
PASSWORD = "made-up pass&word/7Qx"
ENV = {"PASSWORD": PASSWORD}

NGINX = """
daemon off; master_process off; pid nginx.pid;
events {}
http {
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    log_format credentials escape=none '$host $http_authorization; $http_cookie';
    access_log credentials.log credentials;
    gzip on; gzip_types application/json text/css text/javascript;
    proxy_http_version 1.1;
    proxy_set_header Host $host; proxy_set_header X-Forwarded-Proto https;
    proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $http_connection;
    %s
}
"""


def installed(name):
    if not (RUNTIMES / name / "version").exists():
        pytest.skip(f"{name} is not installed; run scripts/install-applications build/runtimes")
    return RUNTIMES / name


class Front:
    """nginx, which ends TLS for the applications and notes the credentials that reach them."""

    def __init__(self, user, internet, ports):
        self.user, self.ca = user, internet.ca
        self.log = internet.folder / "credentials.log"
        servers = ""
        for name, port in ports.items():
            internet.name(name)
            certificate, key = internet.certificate(name)
            servers += f"""server {{
                listen {internet.PUBLIC}:443 ssl; server_name {name};
                ssl_certificate {certificate}; ssl_certificate_key {key};
                location / {{ proxy_pass http://127.0.0.1:{port}; }}
            }}"""
        (internet.folder / "nginx.conf").write_text(NGINX % servers)
        internet.daemon("nginx", "-p", internet.folder, "-c", "nginx.conf", "-e", "stderr",
                        port=443)

    def forget(self):
        self.log.write_text("")

    def seen(self, pattern):
        return set(re.findall(pattern, self.log.read_text()))

    def curl(self, *arguments, **options):
        """From outside any box."""
        return self.user.host(need("curl"), "-sS", "--cacert", self.ca, *arguments,
                              **options).stdout

    def status(self, *arguments):
        return int(self.curl("-o", "/dev/null", "-w", "%{http_code}", *arguments))


def family(pid):
    yield pid
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in children.read_text().split():
                yield from family(child)


def pages_in_use(process):
    """Yields the runs of writable pages that are present or swapped. Most of Chromium's are not."""
    with open(process / "mem", "rb") as data, open(process / "pagemap", "rb") as table:
        for bounds in re.findall(r"^(\w+)-(\w+) rw", (process / "maps").read_text(), re.MULTILINE):
            start, end = (int(bound, 16) // PAGESIZE for bound in bounds)
            flags = os.pread(table.fileno(), 8 * (end - start), 8 * start)[7::8]
            for run in re.finditer(rb"[\x40-\xff]+", flags):
                with contextlib.suppress(OSError):  # unmapped meanwhile
                    yield os.pread(data.fileno(), len(run[0]) * PAGESIZE,
                                   (start + run.start()) * PAGESIZE)


def memory(browser):
    """Yields the memory of every process that shares Chromium's box."""
    processes = {}
    for pid in family(browser.process.pid):
        with contextlib.suppress(OSError):
            processes[pid] = (Path(f"/proc/{pid}/comm").read_text(),
                              os.readlink(f"/proc/{pid}/ns/pid"))
    [box] = {space for name, space in processes.values() if name == "chromium\n"}
    for pid, (name, space) in processes.items():
        # Only root may read motte's own processes there.
        if space != box or (name == "guest\n" and not IS_ROOT):
            continue
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            yield from pages_in_use(Path(f"/proc/{pid}"))


def search(browser, storage, secrets):
    """Ends the browser. Returns, for each kind of secret, the places that had one of its values.

    It looks from outside, so that the search itself brings no secret into the box.
    """
    assert all(secrets.values()), secrets
    user, found = browser.user, {kind: set() for kind in secrets}
    spellings = {kind: {spelling for value in values for spelling in (
        value.encode(), value.encode("utf-16-le"), urllib.parse.quote_plus(value).encode())}
        for kind, values in secrets.items()}

    def look(place, pieces):
        for piece in pieces:
            for kind in found:
                if place not in found[kind] and any(each in piece for each in spellings[kind]):
                    found[kind].add(place)

    look("storage", [json.dumps(storage).encode()])
    look("memory", memory(browser))
    look("files", [user.exec("env; tar c ~ . /tmp /dev/shm; true", name="web", errors=None).stdout])
    said = browser.end()
    assert "denied" not in said and "altered" not in said, said
    look("record", [said.encode(), user.motte("log", "web", "--json", errors=None).stdout])
    look("record", (path.read_bytes() for path in user.state.rglob("*") if path.is_file()))
    return found


def in_box(user, script, **options):
    return user.exec(f"set -e; {script}", name="web", **options).stdout


def policy(user, front, allow, sites=(), **credentials):
    return user.policy(network={"ca": [front.ca], "allow": allow,
                                "sites": [f"https://{site}" for site in sites]},
                       credentials=credentials, approvals={"timeout_s": 1})


def unbrokered(user, front, *hosts):
    """Allows those hosts, and gives the box the password. A browser needs some site."""
    return [*policy(user, front, hosts, sites=["unused.example.com"]), "--env", "PASSWORD"]


def password_at(host):
    return {"from": "env:PASSWORD", "hosts": [host], "field": "password"}


def drive(browser, steps, **values):
    """Runs steps that have these constants. An error in a page's own script fails them."""
    constants = "".join(f"const {name} = {json.dumps(value)};" for name, value in values.items())
    return browser.drive(f"""{constants}
        context.setDefaultTimeout(60000);
        page.on("pageerror", error => {{ throw error; }});
        {steps}""")


# Node-RED: a bearer token in localStorage, which is also the first message of a WebSocket.

NODE_RED_SETTINGS = """module.exports = {
    uiHost: "127.0.0.1", flowFile: "flows.json", telemetry: {enabled: false},
    editorTheme: {tours: false}, externalModules: {palette: {allowInstall: false}},
    adminAuth: {type: "credentials", users: [{username: "ada", permissions: "*",
        password: require("%s/bcryptjs").hashSync(process.env.PASSWORD, 4)}]},
}"""

NODE_RED_LOGIN = f"""
    curl -fsS https://{FLOWS}/auth/token -o /tmp/token -d client_id=node-red-admin -d 'scope=*' \\
        -d grant_type=password -d username=ada --data-urlencode "password=$PASSWORD"
    api() {{ curl -fsS -H "Authorization: Bearer $(cut -d '"' -f 4 /tmp/token)" "$@"; }}
"""

NODE_RED_WORK = """
    const sockets = [];
    page.on("websocket", socket => sockets.push(socket));
    await page.goto(site);
    await page.fill("#node-dialog-login-username", "ada");
    await page.fill("#node-dialog-login-password", password);
    await page.click("#node-dialog-login-submit");
    await page.waitForSelector(".red-ui-palette-node[data-palette-type=inject]");
    await page.waitForSelector("#red-ui-loading-progress", {state: "hidden"});
    await page.evaluate(word => {
        const z = RED.workspaces.active();
        RED.nodes.import([
            {id: word, z, type: "inject", x: 150, y: 50 * word.length, repeat: "", payload: word,
             payloadType: "str", props: [{p: "payload"}], wires: [[`${word}-out`]]},
            {id: `${word}-out`, z, type: "debug", x: 350, y: 100, active: true, tosidebar: true}]);
        RED.nodes.dirty(true);
        RED.view.redraw(true);
    }, word);
    const frame = text => sockets[0].waitForEvent("framereceived", f => f.payload.includes(text));
    await Promise.all([frame('"state":"start","deploy":true'),
                       page.click("#red-ui-header-button-deploy")]);
    await page.waitForSelector("text=Successfully deployed");
    await page.click(`#${word} .red-ui-flow-node-button-button`);
    return {shown: await page.textContent(".red-ui-debug-msg-payload"),
            closed: sockets.map(socket => socket.isClosed()),
            storage: await context.storageState()};
"""


@pytest.fixture
def node_red(user, internet):
    modules = installed("node-red") / "node_modules"
    settings = internet.folder / "settings.js"
    settings.write_text(NODE_RED_SETTINGS % modules)
    internet.daemon("node", modules / "node-red/red.js", "--userDir", "red", "--settings", settings,
                    "--port", 1880, port=1880, env=ENV)
    return Front(user, internet, {FLOWS: 1880})


def node_red_policy(user, front, *paths):
    return policy(
        user, front, sites=[FLOWS], secrets={"password": password_at(FLOWS)},
        logins={"flows": {"token_url": f"https://{FLOWS}/auth/token", "hosts": [FLOWS]}},
        allow=[{"host": FLOWS, "methods": ["GET"], "paths": ["/comms"]},
               {"host": FLOWS, "methods": ["POST"], "paths": ["/auth/token", "/flows", *paths]}])


def test_node_red_is_edited_without_its_password_or_token(user, node_red):
    need_playwright()

    def work(word, *flags):
        """Returns where the secrets were, and what the box's tokens get once it has ended."""
        node_red.forget()
        browser = Browser(user, *flags, env=ENV)
        seen = drive(browser, NODE_RED_WORK, site=f"https://{FLOWS}/", word=word,
                     password=in_box(user, 'printf %s "$PASSWORD"'))
        assert (seen["shown"], seen["closed"]) == (f'"{word}"', [False])
        nodes = json.loads(in_box(user, f"{NODE_RED_LOGIN} api https://{FLOWS}/flows"))
        assert word in [node["id"] for node in nodes]

        [origin] = seen["storage"]["origins"]
        held = [in_box(user, "cat /tmp/token"),
                *(item["value"] for item in origin["localStorage"] if "token" in item["name"])]
        tokens = node_red.seen(r"Bearer (\S+);")
        assert [len(token) for token in tokens] == [172, 172]
        found = search(browser, seen["storage"], {"password": [PASSWORD], "token": tokens})
        return found, [node_red.status(f"https://{FLOWS}/flows", "--oauth2-bearer",
                                       json.loads(reply)["access_token"]) for reply in held]

    brokered = node_red_policy(user, node_red, "/inject/*", "/settings/user")
    assert work("kept", *brokered) == ({"password": set(), "token": set()}, [401, 401])

    # The placeholder is the same in each run, but the login has gone.
    placeholder = re.search(r"motte-placeholder-\w+", user.sh(
        f"{NODE_RED_LOGIN} cat /tmp/token", *brokered, env=ENV).stdout)[0]
    later = user.sh(f"curl -si https://{FLOWS}/flows --oauth2-bearer {placeholder}", *brokered,
                    env=ENV).stdout
    assert later.split()[1] == "401" and "logged_out" in later

    found, statuses = work("control", *unbrokered(user, node_red, FLOWS))
    assert found["token"] >= {"storage", "memory", "files"} and statuses == [200, 200]
    assert found["password"] & {"memory", "files", "record"} == {"memory", "files"}


def test_what_a_flow_echoes_is_covered_however_it_is_escaped(user, node_red):
    echo = r"""const password = msg.password = msg.payload.password;
        msg.form = new URLSearchParams({password}).toString();
        msg.json = JSON.stringify(password).replace(/&/g, "\\u0026"); // as Go writes it
        return msg;"""
    nodes = [{"type": "http in", "url": "/echo", "method": "post"},
             {"type": "function", "func": echo, "outputs": 1},
             {"type": "template", "field": "payload", "syntax": "mustache",
              "template": "{{{password}}}\n{{password}}\n{{{form}}}\n{{{json}}}"},
             {"type": "http response"}]
    user.write("flows.json", json.dumps([{"id": "tab", "type": "tab"}, *(
        {"id": f"n{place}", "z": "tab", "wires": [[f"n{place + 1}"]], **node}
        for place, node in enumerate(nodes))]))
    plain, page, form, string = user.sh(f"""{NODE_RED_LOGIN}
        api https://{FLOWS}/flows --json @flows.json
        api https://{FLOWS}/echo -d "password=$PASSWORD" --retry 20 --retry-all-errors
        """, *node_red_policy(user, node_red, "/echo"), env=ENV).stdout.split("\n")
    assert plain == "*" * len(PASSWORD)
    read = {"HTML": html.unescape(page), "form": urllib.parse.unquote_plus(form),
            "JSON": json.loads(string)}
    assert [kind for kind, text in read.items() if PASSWORD in text] == []


# Gitea: session cookies, after single sign-on at a second Gitea with a one-time code.

GITEA_SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %(port)d
ROOT_URL = https://%(name)s/
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = MEMORY
[security]
INSTALL_LOCK = true
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
[oauth2_client]
ENABLE_AUTO_REGISTRATION = true
OPENID_CONNECT_SCOPES = profile email
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
"""

# Gitea takes a code only once, but also that of the next half minute.
TOTP = """
import base64, hmac, sys, time
step = int(time.time()) // 30 + int(sys.argv[2])
digest = hmac.digest(base64.b32decode(sys.argv[1]), step.to_bytes(8, "big"), "sha1")
print("%06d" % (int.from_bytes(digest[digest[-1] % 16:][:4], "big") % 2**31 % 10**6))
"""

GITEA_WORK = """
    await page.goto(`${site}/user/login`);
    await page.click("a[href$='/oauth2/sso']");
    await page.fill("#user_name", "ada");
    await page.fill("#password", password);
    await page.check("[name=remember]");
    await page.click("button:has-text('Sign In')");
    await page.fill("#passcode", code);
    await page.click("button:has-text('Verify')");
    if (word == "kept") await page.click("#authorize-app"); // asked only the first time
    await page.waitForURL(`${site}/`);

    await page.goto(`${site}/repo/create`);
    await page.fill("#repo_name", word);
    await page.check("[name=private]");
    await page.check("[name=auto_init]");
    await page.click("button:has-text('Create Repository')");
    await page.waitForURL(`${site}/ada/${word}`);
    await page.click(".js-btn-clone-panel");
    await Promise.all([page.waitForEvent("download"), page.click(".archive-link[href$='.zip']")]);

    await page.goto(`${site}/ada/${word}/issues/new`);
    await page.fill("#issue_title", "From Chromium");
    await page.setInputFiles(".dz-hidden-input", {name: "long.txt", mimeType: "text/plain",
                                                  buffer: Buffer.alloc(300000, "ab")});
    await page.waitForSelector(".dz-success");
    await page.click("button:has-text('Create Issue')");
    await page.waitForURL("**/issues/1");
    return {attachment: await page.getAttribute(".dropzone-attachments a", "href"),
            token: await page.evaluate(() => window.config.csrfToken),
            storage: await context.storageState()};
"""


def start_gitea(internet, name, port, *setup):
    """Runs one command of `gitea admin`, and then the server."""
    program = installed("gitea") / "bin/gitea"
    env = {"GITEA_WORK_DIR": str(internet.folder / name), "USER": "git",
           "SSL_CERT_FILE": internet.ca}

    def run(*argv):
        done = subprocess.run(argv, capture_output=True, text=True, **internet.options(env))
        assert done.returncode == 0, (done.stdout, done.stderr)

    need("git")
    settings = internet.folder / f"{name}.ini"
    settings.write_text(GITEA_SETTINGS % dict(name=name, port=port))
    run("install", "-Dm600", settings, f"{name}/custom/conf/app.ini")  # Gitea adds its keys to it
    run(program, "migrate")
    run(program, "admin", *setup)
    internet.daemon(program, "web", port=port, env=env)


@pytest.fixture
def provider(user, internet):
    """The front of both Giteas, with the provider running, and its OAuth `client`."""
    start_gitea(internet, PROVIDER, 3001, "user", "create", "--username", "ada", "--password",
                PASSWORD, "--email", "ada@example.org", "--must-change-password=false")
    front = Front(user, internet, {PROVIDER: 3001, CODE: 3002})
    client = json.loads(front.curl(
        f"https://{PROVIDER}/api/v1/user/applications/oauth2", "-u", f"ada:{PASSWORD}", "--json",
        json.dumps({"name": "code", "confidential_client": True,
                    "skip_secondary_authorization": True,
                    "redirect_uris": [f"https://{CODE}/user/oauth2/sso/callback"]})))
    front.client = client["client_id"], client["client_secret"]
    return front


def enroll(user, front):
    """Turns on two-factor login. Returns the command that prints a code, less its last word."""
    def visit(path, *fields):
        jar = user.top / "jar"
        return front.curl(f"https://{PROVIDER}/user/{path}", "-b", jar, "-c", jar, "-f",
                          *(word for field in fields for word in ("--data-urlencode", field)))

    visit("login", "user_name=ada", f"password={PASSWORD}")
    form = visit("settings/security/two_factor/enroll")
    command = ["python3", "-c", TOTP, re.search(r"\s([A-Z2-7]{32,})\s*<", form)[1]]
    visit("settings/security/two_factor/enroll", "passcode=" + user.host(*command, 0).stdout[:6],
          "_csrf=" + re.search(r'name="_csrf" value="(.*?)"', form)[1])
    return command


def test_gitea_is_used_through_single_sign_on_without_a_password_or_session(user, internet,
                                                                            provider):
    need_playwright()
    start_gitea(internet, CODE, 3002, "auth", "add-oauth", "--name", "sso", "--provider",
                "openidConnect", "--key", provider.client[0], "--secret", provider.client[1],
                "--auto-discover-url", f"https://{PROVIDER}/.well-known/openid-configuration")
    totp = enroll(user, provider)

    def work(word, *flags, code=None):
        """Returns where the secrets were, and what the box's cookies get once it has ended."""
        provider.forget()
        repository = f"https://{CODE}/ada/{word}"
        browser = Browser(user, *flags, env=ENV)
        password, placeholder = in_box(user, 'printf "%s\n%s" "$PASSWORD" "$CODE"').split("\n")
        seen = drive(browser, GITEA_WORK, site=f"https://{CODE}", word=word, password=password,
                     code=code() if code else placeholder)

        # curl goes on with whatever cookies the browser has.
        jar = user.write(user.top / "held", "".join(
            "{domain}\tFALSE\t{path}\tTRUE\t0\t{name}\t{value}\n".format(**cookie)
            for cookie in seen["storage"]["cookies"]))
        sums = in_box(user, f"""cat > /tmp/jar; get() {{ curl -fsS -b /tmp/jar "$@"; }}
            get {repository}/issues/new -d title=From+curl -d _csrf={seen["token"]} >&2
            get {seen["attachment"]} | sha256sum
            get {repository}/archive/main.zip | sha256sum
            until [ -e downloads/{word}-main.zip ]; do sleep 0.1; done
            sha256sum < downloads/{word}-main.zip""", input=jar.read_text()).split()[::2]

        secrets = {"password": [PASSWORD],
                   "application": provider.seen(rf"{CODE} .*i_like_gitea=(\w+)"),
                   "provider": provider.seen(rf"{PROVIDER} .*i_like_gitea=(\w+)")}
        session = re.findall(rf"{CODE} .*(i_like_gitea=\w+)", provider.log.read_text())[-1]
        found = search(browser, seen["storage"], secrets)

        issues = provider.curl(f"{repository}/issues", "-b", session)
        assert "From Chromium" in issues and "From curl" in issues
        archive = provider.curl(f"{repository}/archive/main.zip", "-fb", session, errors=None)
        assert sums == [hashlib.sha256(data).hexdigest()
                        for data in (b"ab" * 150000, archive, archive)]
        return found, [provider.status(url, "-b", jar)
                       for url in (repository, f"https://{PROVIDER}/user/settings")]

    brokered = policy(
        user, provider, sites=[CODE, PROVIDER],
        allow=[{"host": PROVIDER, "methods": ["POST"],
                "paths": ["/user/login", "/user/two_factor", "/login/oauth/grant"]},
               {"host": CODE, "methods": ["POST"],
                "paths": ["/repo/create", "/ada/**", "/-/fetch-redirect"]}],
        secrets={"password": password_at(PROVIDER),
                 "code": {"from": [*totp, "0"], "env": "CODE", "hosts": [PROVIDER],
                          "field": "passcode", "refresh_s": 1}})
    assert work("kept", *brokered) == (
        {"password": set(), "application": set(), "provider": set()}, [404, 303])
    assert user.sh(f"curl -so /dev/null -w %{{http_code}} https://{CODE}/ada/kept", *brokered,
                   env=ENV).stdout == "404"

    found, statuses = work("control", *unbrokered(user, provider, CODE, PROVIDER),
                           code=lambda: user.host(*totp, 1).stdout[:6])
    assert found["application"] & found["provider"] >= {"storage", "memory", "files"}
    assert found["password"] & {"memory", "files", "record"} == {"memory", "files"}
    assert statuses == [200, 200]


def test_an_oauth_client_names_itself_to_gitea_beside_a_brokered_password(user, provider):
    token_url = f"https://{PROVIDER}/login/oauth/access_token"
    for secrets in {}, {"password": password_at(PROVIDER)}:
        flags = policy(user, provider, [PROVIDER], secrets=secrets,
                       logins={"gitea": {"token_url": token_url, "hosts": [PROVIDER]}})
        reply = user.sh(f"curl -sS {token_url} -u {':'.join(provider.client)} "
                        "-d grant_type=authorization_code -d code=unknown", *flags, env=ENV).stdout
        assert "client is not authorized" in reply, (secrets, reply)  # what Gitea says of that code


def test_the_browser_prints_the_digits_that_a_field_for_a_code_takes(user):
    """Gitea's has a pattern, so Chromium does not send the form with anything else."""
    browser = Browser(user, "--site", f"https://{PROVIDER}", "--secret",
                      f"CODE@{PROVIDER}=field:passcode", env={"CODE": "271828"})
    digits = in_box(user, 'printf %s "$CODE"')
    assert re.fullmatch(r"\d{6}", digits)
    assert f"type {digits} into the field 'passcode'" in browser.end()
