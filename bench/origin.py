"""nginx as the origin, and as the re-encrypting proxy that is the gateway's peer."""
import base64
import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator

from certificates import Authority
from servers import NameServer

ORIGIN = "origin.example.com"
PROXY = "proxy.example.com"
LOGGING_PROXY = "logging.example.com"
H2_ORIGIN = "h2.example.com"
MIRROR = "mirror.example.com"
H2_MIRROR = "h2-mirror.example.com"
ADDRESSES = {name: f"11.22.33.{number}" for number, name in
             enumerate([ORIGIN, PROXY, LOGGING_PROXY, H2_ORIGIN, MIRROR, H2_MIRROR], 1)}
TOKEN = "made_up_Zq3vT8kLw1Xc7RbN5mYd0HsJ9fGe2AoU"

NGINX = """
daemon off; master_process off; pid nginx.pid;
events { worker_connections 4000; }
http {
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    access_log off;
    keepalive_requests 9999999; keepalive_timeout 600;
    ssl_protocols TLSv1.3; ssl_certificate %s; ssl_certificate_key %s;
    %s
}
"""

AS_ORIGIN = f"""
    server {{
        listen {ADDRESSES[ORIGIN]}:443 ssl;
        listen {ADDRESSES[H2_ORIGIN]}:443 ssl http2;
        if ($http_authorization != "Bearer {TOKEN}") {{ return 401; }}
        root .;
        output_buffers 2 256k;
        location /item/ {{ return 200 "{'x' * 200}"; }}
        location /huge {{ directio 1m; }} # keeps its zeros out of the page cache
    }}
    server {{
        listen {ADDRESSES[MIRROR]}:443 ssl;
        listen {ADDRESSES[H2_MIRROR]}:443 ssl http2;
        root mirror;
        gzip_static on;
        default_type application/json;
        types {{ application/octet-stream tgz; }}
    }}
"""

AS_PROXY = f"""
    upstream origin {{ server {ADDRESSES[ORIGIN]}:443; keepalive 64; keepalive_requests 9999999; }}
    proxy_http_version 1.1; proxy_max_temp_file_size 0; proxy_buffer_size 64k; proxy_buffers 8 64k;
    proxy_set_header Connection ""; proxy_set_header Host {ORIGIN};
    proxy_set_header Authorization "Bearer {TOKEN}";
    proxy_ssl_protocols TLSv1.3; proxy_ssl_server_name on; proxy_ssl_name {ORIGIN};
    proxy_ssl_verify on; proxy_ssl_trusted_certificate ../ca.pem;
    server {{
        listen {ADDRESSES[PROXY]}:443 ssl;
        location / {{ proxy_pass https://origin; }}
    }}
    server {{
        listen {ADDRESSES[LOGGING_PROXY]}:443 ssl http2;
        location / {{ proxy_pass https://origin; access_log access.log; }}
    }}
"""


@contextlib.contextmanager
def nginx(folder: Path, settings: str, address: str) -> Iterator[None]:
    folder.mkdir()
    (folder / "nginx.conf").write_text(settings)
    with subprocess.Popen(["prlimit", "--nofile=4096", "/usr/sbin/nginx", "-p", folder,
                           "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex((address, 443)) == 0:
                        break
                if process.poll() is not None:
                    sys.exit("nginx did not start")
                time.sleep(0.01)
            yield
        finally:
            process.terminate()


@contextlib.contextmanager
def serving(folder: Path) -> Iterator[None]:
    """Serves /item/*, /large (256 MiB of text) and /huge (5 GiB), under folder/ca.pem.

    The mirrors serve what is put in folder/origin/mirror.
    """
    keys = Authority(folder).certificate(*ADDRESSES)
    with (contextlib.closing(NameServer("11.22.33.53")) as dns,
          nginx(folder / "origin", NGINX % (*keys, AS_ORIGIN), ADDRESSES[ORIGIN]),
          nginx(folder / "proxy", NGINX % (*keys, AS_PROXY), ADDRESSES[PROXY])):
        dns.names = {name: [address] for name, address in ADDRESSES.items()}
        with (folder / "origin/large").open("wb") as large:
            large.writelines([base64.urlsafe_b64encode(os.urandom(3 << 18))] * 256)
            os.fsync(large.fileno())  # else it is written back in the middle of a race
        with (folder / "origin/huge").open("wb") as huge:
            huge.truncate(5 << 30)
        yield
