"""Images in each of their forms, made of this machine's programs."""
import gzip
import hashlib
import io
import json
import platform
import re
import subprocess
import tarfile
from pathlib import Path

from conftest import need

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
TYPES = "application/vnd.oci.image."


def entry(name, content=b"", mode=0o644, kind=tarfile.REGTYPE, **more):
    content = content.encode() if isinstance(content, str) else content
    header = tarfile.TarInfo(name)
    for field, value in dict(size=len(content), mode=mode, type=kind, mtime=10**9, **more).items():
        setattr(header, field, value)
    return header, content


def folder(name, mode=0o755):
    return entry(name, mode=mode, kind=tarfile.DIRTYPE)


def link(name, target, kind=tarfile.SYMTYPE):
    return entry(name, kind=kind, linkname=str(target))


def program(name):
    """One of this machine's, with its libraries if it has any."""
    path = need(name)
    libraries = re.findall(r"/\S+", subprocess.getoutput(f"ldd {path}"))
    return [entry(f"usr/bin/{name}", Path(path).read_bytes(), 0o755),
            *(entry(library, Path(library).read_bytes(), 0o755) for library in libraries)]


def system():
    applets = "sh cat ls stat env touch find readlink id mkdir rm wc grep head"
    return [*program("busybox"), link("bin", "usr/bin"),
            *(link(f"usr/bin/{name}", "busybox") for name in applets.split())]


def tar(*entries):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for header, content in entries:
            archive.addfile(header, io.BytesIO(content))
    return data.getvalue()


def zstd(data):
    """A frame of blocks that are stored as they are."""
    frame, size = b"\x28\xb5\x2f\xfd\x00\x50", 1 << 16
    for start in range(0, len(data), size):
        block, is_last = data[start:start + size], start + size >= len(data)
        frame += (len(block) << 3 | is_last).to_bytes(3, "little") + block
    return frame


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def configuration(layers, env=(), architecture=ARCHITECTURE, **config):
    return json.dumps({
        "os": "linux", "architecture": architecture, "config": {"Env": list(env), **config},
        "rootfs": {"type": "layers", "diff_ids": list(map(digest, layers))}}).encode()


class Layout(dict):
    """The files of an image in layers, by name."""

    def blob(self, kind, data):
        if not isinstance(data, bytes):
            data = json.dumps({"schemaVersion": 2, **data}).encode()
        self["blobs/" + digest(data).replace(":", "/")] = data
        return {"mediaType": TYPES + kind, "digest": digest(data), "size": len(data)}

    def image(self, layers, config=None, compress=lambda data: gzip.compress(data, 1, mtime=0)):
        return self.blob("manifest.v1+json", {
            "config": self.blob("config.v1+json", config or configuration(layers)),
            "layers": [self.blob("layer.v1.tar+gzip", compress(layer)) for layer in layers]})

    def index(self, *manifests):
        self["oci-layout"] = b'{"imageLayoutVersion": "1.0.0"}'
        self["index.json"] = json.dumps({"schemaVersion": 2, "manifests": manifests}).encode()
        return self

    def older(self, layers, config):
        """As `docker save` wrote it before Docker 25: a layer that comes again is a link."""
        names = [f"{number:064}/layer.tar" for number in range(len(layers))]
        for number, (name, layer) in enumerate(zip(names, layers)):
            first = layers.index(layer)
            self[name] = layer if first == number else f"../{names[first]}"
        self[named := digest(config)[len("sha256:"):] + ".json"] = config
        self["manifest.json"] = json.dumps([{"Config": named, "Layers": names}]).encode()
        return self

    def tar(self):
        return tar(*((entry if isinstance(data, bytes) else link)(name, data)
                     for name, data in self.items()))
