"""Package indexes for pip and npm, as static files. Each holds one package, greeting."""
import base64
import hashlib
import io
import json
import tarfile
import zipfile


def for_pip(www):
    wheel = www / "greeting-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("greeting.py", "print('hello')\n")
        for name, text in {"METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
                           "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
                           "RECORD": ""}.items():
            archive.writestr(f"greeting-1.0.dist-info/{name}", text)
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    page = www / "simple/greeting/index.html"
    page.parent.mkdir(parents=True)
    page.write_text(f'<!DOCTYPE html><a href="/{wheel.name}#sha256={digest}">{wheel.name}</a>')


def for_npm(www, url):
    """The package is @acme/greeting, since npm asks for a scoped name with an encoded slash."""
    manifest = {"name": "@acme/greeting", "version": "1.0.0"}
    tarball = www / "greeting-1.0.0.tgz"
    with tarfile.open(tarball, "w:gz") as archive:
        for name, text in {"package.json": json.dumps(manifest),
                           "index.js": "console.log('hello')\n"}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
    dist = {"tarball": f"{url}/{tarball.name}", "integrity": f"sha512-{digest}"}
    (www / "@acme").mkdir()
    (www / manifest["name"]).write_text(json.dumps({
        "name": manifest["name"], "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": {**manifest, "dist": dist}}}))
