"""The system's roots of trust where Fedora, openSUSE and Arch keep them, imitated here."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from conftest import MOTTE, need
from images import entry, link, program, system, tar
from test_tools import FORUM, TOKEN, get, secret
from test_trust import FETCH, HOST, URL

FEDORA, SUSE = "/etc/pki/ca-trust/extracted", "/var/lib/ca-certificates"
ARCH = "/etc/ca-certificates"
STORE, BUNDLE, HASHED, HASH_LINKS = "Java's", "all roots", "each root by its hash", "links to those"

# Each path has one of those, or is a link.
LAYOUTS = {
    "fedora44": {
        f"{FEDORA}/pem/tls-ca-bundle.pem": BUNDLE, f"{FEDORA}/pem/directory-hash": HASHED,
        f"{FEDORA}/java/cacerts": STORE, "/etc/pki/tls/certs": HASH_LINKS,
        "/etc/ssl/certs": "/etc/pki/tls/certs", "/etc/pki/java/cacerts": f"{FEDORA}/java/cacerts",
        "/usr/lib/jvm/java/lib/security/cacerts": "/etc/pki/java/cacerts"},
    "opensuse": {
        f"{SUSE}/ca-bundle.pem": BUNDLE, f"{SUSE}/pem": HASHED, f"{SUSE}/java-cacerts": STORE,
        "/etc/ssl/certs": f"../..{SUSE}/pem",
        "/etc/ssl/ca-bundle.pem": f"../..{SUSE}/ca-bundle.pem",
        "/usr/lib64/jvm/java/lib/security/cacerts": f"{SUSE}/java-cacerts"},
    "arch": {
        f"{ARCH}/extracted/tls-ca-bundle.pem": BUNDLE, f"{ARCH}/extracted/cadir": HASHED,
        f"{ARCH}/extracted/java-cacerts.jks": STORE, "/etc/ssl/certs": HASH_LINKS,
        "/etc/ssl/cert.pem": "../ca-certificates/extracted/tls-ca-bundle.pem",
        "/etc/ssl/certs/ca-certificates.crt": "../../ca-certificates/extracted/tls-ca-bundle.pem",
        "/etc/ssl/certs/java/cacerts": "../../../ca-certificates/extracted/java-cacerts.jks",
        "/usr/lib/jvm/java/lib/security/cacerts": "/etc/ssl/certs/java/cacerts"},
}
OTHER_ROOTS = 40  # so that the gateway looks roots up by their hashes

PYTHON = f"python3 -c 'import urllib.request as u; print(u.urlopen(\"{URL}\").status)'"
CLIENTS = f"""set -e; curl -fsS {URL}; {PYTHON}
    node -e 'fetch("{URL}").then(reply => console.log(reply.status))'
    "$JAVA"/bin/java -XX:TieredStopAtLevel=1 -Xshare:auto -cp . Fetch"""


def java_home(layout):
    [store] = [path for path in LAYOUTS[layout] if "/jvm/" in path]
    return store.removesuffix("/lib/security/cacerts")


def files_of(layout, ca):
    """Its files as bytes and its links as text, by path. The only real root is `ca`."""
    own = subprocess.check_output(["openssl", "x509", "-noout", "-hash", "-in", ca], text=True)
    names = [own.strip() + ".0", *(f"{number:08x}.0" for number in range(OTHER_ROOTS))]
    [hashed] = [path for path, kind in LAYOUTS[layout].items() if kind == HASHED]
    root, files = Path(ca).read_bytes(), {}
    for path, kind in LAYOUTS[layout].items():
        if kind == HASHED:
            files |= {f"{path}/root.pem": root, **{f"{path}/{name}": "root.pem" for name in names}}
        elif kind == HASH_LINKS:
            files |= {f"{path}/{name}": f"{hashed}/root.pem" for name in names}
        else:
            files[path] = {BUNDLE: root, STORE: b""}.get(kind, kind)
    return files


def on_host(user, files, home=None):
    """The words before a command that run it with those files in place of this system's roots."""
    top = user.top / "system"
    user.host("sh", "-c", f"mkdir -p {top}/var/lib {top}/usr/lib/jvm {top}/usr/lib64; cd {top}; "
              "cp -a /usr/lib64 usr; tar -C / -c --exclude=etc/ssl --exclude=etc/pki "
              "--exclude=etc/ca-certificates --ignore-failed-read etc | tar -x --no-same-owner")
    if home:
        java = Path(need("java")).resolve().parents[1]
        shutil.copytree(java, f"{top}{home}", symlinks=True, ignore=lambda *_: [
            "jmods", "cacerts", "legal", "man", "include", "src.zip", "ct.sym"])
    for path, content in files.items():
        os.makedirs(os.path.dirname(f"{top}{path}"), exist_ok=True)
        if isinstance(content, str):
            os.symlink(content, f"{top}{path}")
        else:
            user.write(f"{top}{path}", content)
    mounts = "".join(f"mount --rbind {top}{path} {path}; "
                     for path in ["/etc", "/var/lib", *["/usr/lib/jvm", "/usr/lib64"] * bool(home)])
    inner = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    drop = "setpriv --inh-caps -all --ambient-caps -all" * bool(inner)
    return ["unshare", *inner, "--mount", "sh", "-ec", f'{mounts} exec {drop} "$@"', "sh"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_gateway_and_the_box_find_the_hosts_roots(user, internet, layout):
    site = internet.web(HOST, FORUM)
    files = files_of(layout, internet.ca)
    flags = user.policy(network={"allow": [HOST, {"host": FORUM, "tunnel": True}]}, **secret())
    run = [MOTTE, "run", *flags, "--", "sh", "-c"]
    bundles = [path for path in files if path.endswith(("bundle.pem", "cert.pem", ".crt"))]
    tunnelled = PYTHON.replace(HOST, FORUM)  # it has only the hashed roots to go by
    script = f"""{get()}; unset SSL_CERT_FILE; {tunnelled}
        for one in {' '.join(bundles)}; do {get(more='--cacert $one')}; done"""
    done = user.host(*on_host(user, files), *run, script, env={"TOKEN": TOKEN})
    assert done.stdout == "200\n" * (2 + len(bundles))
    assert site.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"
    # This system's own roots do not have that of the servers.
    done = user.host(*run, f"{get()}; {tunnelled}", env={"TOKEN": TOKEN}, status=1)
    assert "200" not in done.stdout and "CERTIFICATE_VERIFY_FAILED" in done.stderr


def test_the_gateway_reads_a_bundle_next_to_a_few_hashed_roots(user, internet):
    site = internet.web(HOST)
    before = on_host(user, {"/etc/ssl/certs/ca-certificates.crt": Path(internet.ca).read_bytes(),
                            "/etc/ssl/certs/00000000.0": b""})
    flags = user.policy(network={"allow": [HOST]}, **secret())
    user.host(*before, MOTTE, "run", *flags, "sh", "-c", get(), env={"TOKEN": TOKEN})
    assert len(site.requests) == 1


def assert_all_inspected(user, done):
    assert done.stdout == "ok\n200\n200\nok\n" and len(user.events("http")) == 4


@pytest.mark.soak
@pytest.mark.parametrize("layout", LAYOUTS)
def test_clients_on_the_host_trust_the_run(user, internet, layout):
    internet.web(HOST)
    user.host(need("javac"), user.write("Fetch.java", FETCH))
    before = on_host(user, files_of(layout, internet.ca), java_home(layout))
    assert_all_inspected(user, user.host(*before, MOTTE, "run", "--allow", HOST, "--env",
                                         f"JAVA={java_home(layout)}", "sh", "-c", CLIENTS))


@pytest.fixture
def runtimes(user):
    """The entries of curl, Python and Node with their libraries, and a folder with a small Java."""
    java = user.top / "java"
    subprocess.run([need("jlink"), "--add-modules", "java.base,jdk.crypto.ec", "--output", java],
                   check=True)
    (java / "lib/security/cacerts").unlink()
    library = Path(os.__file__).parent
    entries = [*system(), *(each for name in ("curl", "python3", "node") for each in program(name)),
               *(entry(str(path), path.read_bytes()) for pattern in ("*.py", "*.so")
                 for path in library.rglob(pattern) if "test" not in path.parts)]
    return {each[0].name: each for each in entries}.values(), java


@pytest.mark.soak
@pytest.mark.parametrize("layout", LAYOUTS)
def test_clients_in_an_image_trust_the_run(user, internet, runtimes, layout):
    internet.web(HOST)
    user.host(need("javac"), user.write("Fetch.java", FETCH))
    programs, java = runtimes
    home, files = java_home(layout), files_of(layout, internet.ca)
    image = user.write(user.top / "root.tar", tar(
        *programs, *(entry(f"{home}/{path.relative_to(java)}", path.read_bytes(), 0o755)
                     for path in java.rglob("*") if path.is_file()),
        *((link if isinstance(content, str) else entry)(path, content)
          for path, content in files.items())))
    flags = user.policy(filesystem={"image": str(image)},
                        network={"allow": [HOST], "ca": [str(internet.ca)]})
    [bundle] = [path for path, kind in LAYOUTS[layout].items() if kind == BUNDLE]
    script = f'[ "$SSL_CERT_FILE" = {bundle} ] || exit; {CLIENTS}'
    assert_all_inspected(user, user.sh(script, *flags, "--env", f"JAVA={home}"))
