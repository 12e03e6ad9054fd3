"""Real servers on the made-up internet: nginx, git, sshd and PostgreSQL."""
import base64
import glob
import json
import signal
import subprocess
from pathlib import Path

import pytest

from conftest import need, wait_for
from internet import SERVER_USER

NGINX = """
daemon off; master_process off; pid nginx.pid;
events {}
http {
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    log_format seen escape=json
        '{"protocol": "$server_protocol", "authorization": "$http_authorization"}';
    access_log access.log seen;
    gzip on; gzip_types *; gzip_min_length 1;
    client_max_body_size 0;
    server {
        listen %(address)s:443 ssl http2;
        ssl_certificate %(certificate)s; ssl_certificate_key %(key)s;
        root www;
        types { text/html html; application/octet-stream whl tgz; }
        default_type application/json;
        auth_request /check;
        location = /check {
            auth_request off;
            proxy_pass http://127.0.0.1:%(checker)d;
            proxy_pass_request_body off; proxy_set_header Content-Length "";
        }
        location = /whoami { default_type text/plain; return 200 "you are $http_authorization"; }
        %(locations)s
        location ~ \\.git/ {
            include /etc/nginx/fastcgi_params;
            fastcgi_param SCRIPT_FILENAME /usr/lib/git-core/git-http-backend;
            fastcgi_param GIT_PROJECT_ROOT %(folder)s;
            fastcgi_param GIT_HTTP_EXPORT_ALL 1;
            fastcgi_param PATH_INFO $uri;
            fastcgi_pass unix:git.socket;
        }
    }
}
"""


def as_server(internet, script, env=None):
    """Runs a shell script in the servers' folder, as their user."""
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True,
                          **internet.options(env))
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def account(folder, name, uid=SERVER_USER):
    """The environment in which a user, by default that of the servers, has a name."""
    [wrapper] = glob.glob("/usr/lib/*/libnss_wrapper.so") or pytest.skip("no libnss-wrapper")
    passwd, group = folder / "passwd", folder / "group"
    passwd.write_text(f"{name}:x:{uid}:{uid}::{folder}:/bin/sh\n")
    group.write_text(f"{name}:x:{uid}:\n")
    return {"LD_PRELOAD": wrapper, "NSS_WRAPPER_PASSWD": passwd, "NSS_WRAPPER_GROUP": group}


class Nginx:
    """Serves `www` and repositories to those who hold a token, and /whoami to anyone."""

    def __init__(self, internet, name, token, locations=""):
        self.token = token
        self.folder = internet.folder
        self.www = self.folder / "www"
        self.www.mkdir()
        internet.name(name)
        checker = internet.web(routes={"/check": self.check}, port=0, tls=False,
                               address="127.0.0.1")
        certificate, key = internet.certificate(name)
        (self.folder / "nginx.conf").write_text(NGINX % dict(
            address=internet.PUBLIC, certificate=certificate, key=key, checker=checker.port,
            folder=self.folder, locations=locations))
        internet.daemon("nginx", "-p", self.folder, "-c", "nginx.conf", "-e", "stderr", port=443)

    def check(self, request):
        scheme, _, value = request.headers.get("Authorization", "").partition(" ")
        if scheme == "Basic":
            value = base64.b64decode(value).decode().partition(":")[2]
        request.reply("", 200 if value == self.token else 401,
                      {"WWW-Authenticate": 'Basic realm="test"'})

    def requests(self):
        return list(map(json.loads, (self.folder / "access.log").read_text().splitlines()))


class Repository:
    """project.git, which has one commit on main."""

    def __init__(self, internet):
        need("git")
        self.internet = internet
        as_server(internet, """
            git init -q -b main first; echo hello > first/README; git -C first add README
            git -C first -c user.name=Ada -c user.email=ada@example.com commit -qm first
            git clone -q --bare first project.git; git -C project.git config http.receivepack true
            """)

    def subject(self):
        return as_server(self.internet, "git -C project.git log -1 --format=%s main")

    def serve_nginx(self):
        self.internet.daemon("fcgiwrap", "-s", "unix:git.socket")
        wait_for((self.internet.folder / "git.socket").exists)

    def serve_ssh(self, name):
        """Returns the key of the user git, the host's public key, and the path of sshd's log."""
        internet, folder = self.internet, self.internet.folder
        need("ssh-keygen")
        env = account(internet.folder, "git")
        as_server(internet, "for key in host user; do ssh-keygen -qt ed25519 -N '' -f $key; done",
                  env)
        internet.name(name)
        settings = [f"ListenAddress={internet.PUBLIC}", f"AuthorizedKeysFile={folder}/user.pub",
                    "StrictModes=no", "PidFile=none", "LogLevel=VERBOSE"]
        log = internet.daemon("sshd", "-De", "-f", "/dev/null", "-h", folder / "host",
                              *(f"-o{setting}" for setting in settings), port=22, env=env)
        return (folder / "user").read_text(), (folder / "host.pub").read_text(), log


def postgresql(internet, name, password, sockets=""):
    """Starts a database for the user ada, with TLS on offer and perhaps a socket in the folder
    `sockets`. Returns the path of its log."""
    found = glob.glob("/usr/lib/postgresql/*/bin/postgres") or pytest.skip("no PostgreSQL")
    server = Path(max(found))
    certificate, key = internet.certificate(name)
    as_server(internet, f"""
        echo {password} > password
        {server.parent}/initdb --no-sync -U ada --pwfile password -A scram-sha-256 data
        printf '%s scram-sha-256\\n' 'host all all all' 'local all all' > data/pg_hba.conf
        install -m 600 {certificate} data/server.crt; install -m 600 {key} data/server.key
        """, account(internet.folder, "postgres"))
    internet.name(name)
    log = internet.daemon(server, "-D", "data", "-h", internet.PUBLIC, "-k", sockets, "-F",
                          "--ssl=on", "--log_connections=on", port=5432, stop=signal.SIGINT)
    wait_for(lambda: "ready to accept" in log.read_text())
    return log
