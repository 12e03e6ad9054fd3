"""The Debian root and the repository of packages that scripts/install-debian-root made.

A test file imports the fixtures that it uses: `from debian import debian_root, repository`.
"""
import os
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import unquote

import pytest

RUNTIMES = Path(os.environ["MOTTE_TEST_RUNTIMES"])
TAR = RUNTIMES / "debian.tar"
PACKAGES = RUNTIMES / "packages"
HOST = "packages.example.com"
SOURCE_LINE = f"deb [trusted=yes] http://{HOST}/ ./"
# A shell command for root, after which `apt-get install` works.
POINT_APT = f"echo '{SOURCE_LINE}' > /etc/apt/sources.list && apt-get update -qq"
ALLOW = f"{HOST}:80"


def need_debian():
    """The path of the root as a tar, or a skip."""
    return TAR if TAR.exists() else pytest.skip("there is no Debian root; `make e2e` makes one")


@pytest.fixture(scope="session")
def debian_root():
    """The root as a folder, with the repository as its source of packages. Do not change it."""
    with tempfile.TemporaryDirectory(prefix="debian-", dir=os.environ["MOTTE_TEST_DIR"]) as folder:
        subprocess.run(["tar", "-xf", need_debian(), "-C", folder, "--exclude=./dev/*",
                        "--no-same-owner"], check=True)
        Path(folder, "etc/apt/sources.list").write_text(SOURCE_LINE + "\n")
        yield Path(folder)


@pytest.fixture
def repository(internet):
    """Serves the packages at http://HOST/, which a box reaches with `--allow ALLOW`."""
    need_debian()

    def send(path):
        return lambda exchange: exchange.reply(path.read_bytes())

    class Routes(dict):
        def get(self, target):
            path = PACKAGES / unquote(target).rpartition("/")[2]
            return send(path) if path.is_file() else lambda exchange: exchange.reply("", 404)

    return internet.web(HOST, routes=Routes(repository=True), port=80, tls=False)
