"""An npm mirror as static files, with a made-up tree of packages that is the same each time."""
import base64
import gzip
import hashlib
import io
import json
import random
import sysconfig
import tarfile
from pathlib import Path

PACKAGES = 400
DIRECT = 25


def pack(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=6) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def publish(folder: Path, host: str, manifest: dict[str, object], text: bytes,
            chance: random.Random) -> None:
    """Most packages are small and a few are large, in files, bytes and earlier versions."""
    def skewed(median: int, most: int) -> int:
        return max(1, min(most, int(median * chance.lognormvariate(0, 1.2))))

    def version(number: int, content: bytes) -> dict[str, object]:
        digest = base64.b64encode(hashlib.sha512(content).digest()).decode()
        return {**manifest, "version": f"{number}.0.0", "dist": {
            "tarball": f"https://{host}/files/{name}-{number}.0.0.tgz",
            "integrity": f"sha512-{digest}"}}

    name = str(manifest["name"])
    files = {"package.json": json.dumps(manifest).encode()}
    for i in range(skewed(8, 500)):
        start = chance.randrange(len(text) // 2)
        files[f"lib/{i // 20}/{i}.js"] = text[start:start + skewed(2500, 500_000)]
    tarball = pack(files)
    (folder / "files" / f"{name}-500.0.0.tgz").write_bytes(tarball)
    versions = [version(i, chance.randbytes(8)) for i in range(skewed(15, 500))]
    index = json.dumps({"name": name, "dist-tags": {"latest": "500.0.0"}, "versions": {
        each["version"]: each for each in [*versions, version(500, tarball)]}}).encode()
    (folder / name).write_bytes(index)
    (folder / f"{name}.gz").write_bytes(gzip.compress(index))


def fill(folder: Path, host: str) -> dict[str, str]:
    """Returns the dependencies of a project that needs all the packages."""
    chance = random.Random(1)
    # Any source code will do for the files, since it only has to compress as code does.
    text = b"".join(map(Path.read_bytes, sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))))
    needs: list[set[int]] = [set() for _ in range(PACKAGES)]
    for number in range(DIRECT, PACKAGES):
        for _ in range(2):
            needs[chance.randrange(number)].add(number)
    (folder / "files").mkdir(parents=True)
    for number, others in enumerate(needs):
        publish(folder, host, {"name": f"package-{number}", "version": "500.0.0", "dependencies": {
            f"package-{other}": "^500.0.0" for other in sorted(others)}}, text, chance)
    return {f"package-{number}": "^500.0.0" for number in range(DIRECT)}
