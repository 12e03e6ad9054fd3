"""A start from a policy's setup, and a build in which nothing has changed, beside buildah's."""
import json
import os
from pathlib import Path
from typing import Callable

from harness import Bench, row

CONTEXT_FILES = 2000
DOCKERFILE = """FROM localhost/base AS tools
RUN mkdir /out && cp /usr/bin/perl /out/
FROM localhost/base
ARG VERSION=1
ENV APP=/app
WORKDIR /app
COPY d0/e0/f0.txt .
RUN cp f0.txt installed
COPY --from=tools /out /opt/tools
COPY . .
RUN find . -name '*.txt' | wc -l > count
"""


def setup(bench: Bench, debian: Path) -> None:
    def policy(name: str, **more: list[str]) -> list[str]:
        commands = [f"echo {number} > /made{number}" for number in range(3)]
        (bench.top / name).write_text(json.dumps({"sandbox": {"setup": {"run": commands, **more}}}))
        return ["-p", str(bench.top / name), "--image", str(debian)]

    host, *others = bench.race([bench.box(*flags, "--inputs", "none", "/bin/true") for flags in (
        [], policy("plain.json"), policy("files.json", files=["d0/e0/f0.txt"]))], 100)
    for what, took in zip(["a setup", "a setup with a file"], others):
        row(f"start, {what}", took, "on the host's root", host, 1.2)


def unchanged(bench: Bench, debian: Path) -> None:
    peer = debian.parent / "buildah"
    policy = bench.top / "signatures.json"
    policy.write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
    # Root's buildah keeps a cache in /var/lib, which must not be left on the host.
    buildah = ["/usr/bin/unshare", "--mount", "--net", "sh", "-c",
               f'mount -t tmpfs none /var/lib && LD_LIBRARY_PATH={peer}/lib exec "$0" "$@"',
               str(peer / "buildah"), "--root", str(bench.top / "buildah"),
               "--runroot", str(bench.top / "buildah-run"), "--storage-driver=overlay", "build",
               f"--signature-policy={policy}", "--pull-never", "--layers", "-q",
               "--isolation=chroot"]
    builders = [[bench.motte, "image", "build", "-q"], buildah]
    base = bench.top / "base"
    base.mkdir()
    (base / "root.tar").write_bytes(debian.read_bytes())
    (base / "Dockerfile").write_text("FROM scratch\nADD root.tar /\n")
    for builder in builders:
        bench.output([*builder, "-t", "localhost/base", str(base)])
    Path("Dockerfile").write_text(DOCKERFILE)
    Path(".dockerignore").write_text(".git\n")
    ours, theirs = bench.race([[*builder, "-t", "app", "."] for builder in builders], 5)
    row("build, nothing changed", ours, "buildah", theirs, 1.0)


def build(bench: Bench) -> None:
    debian = bench.top.parent / "runtimes/debian.tar"
    bench.enter("build", CONTEXT_FILES)
    setup(bench, debian)
    if os.geteuid() == 0:  # an ordinary user's buildah needs the setuid newuidmap
        unchanged(bench, debian)


PARTS: dict[str, Callable[[Bench], None]] = {"build": build}
