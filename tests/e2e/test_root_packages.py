"""Debian's own programs under motte's sudo: apt, dpkg, useradd, tar and pip."""
import subprocess

import pytest

from conftest import MOTTE, SOAK
from debian import ALLOW, debian_root, repository  # noqa: F401
from test_root import behind

# Only a container is quick enough for every run.
BOUNDARIES = ["container", "gvisor", "microvm"] if SOAK else ["container"]
SLOWEST_S = 900 if SOAK else 120  # apt is slow in an emulated guest


@pytest.fixture
def box(user, debian_root, repository, request):  # noqa: F811
    user.box("--root", "--image", debian_root, "--allow", ALLOW, *behind(user, request.param))

    def run(script):
        done = subprocess.run([MOTTE, "exec", "dev", "--", "sh", "-ec", script], timeout=SLOWEST_S,
                              **user.options())
        assert done.returncode == 0, (done.stdout, done.stderr)
        assert "W:" not in done.stderr and "E:" not in done.stderr
        return done.stdout

    run("sudo apt-get update")
    return run


@pytest.mark.parametrize("box", BOUNDARIES, indirect=True)
def test_packages_and_accounts(box):
    box("sudo apt-get install -y redis-server sudo")
    assert box("bash -lc 'sudo id -un; /usr/bin/sudo -u redis id -un'") == "root\nredis\n"
    assert box("sudo useradd -m -u 2000 -G sudo new; sudo chown -R new: /opt; echo new:x | "
               "sudo chpasswd; su - new -c 'id -u; pwd'") == "2000\n/home/new\n"
    assert box("tar -cf /tmp/t --owner=12 --group=34 -C /etc hosts; sudo tar -xf /tmp/t -C /opt; "
               "sudo /usr/bin/su new -c 'ls /opt'; sudo /usr/sbin/runuser -u new ls /opt"
               ) == "hosts\nhosts\n"
    box("echo 'unixsocket /run/redis/socket' | sudo tee -a /etc/redis/redis.conf")
    box("sudo service redis-server start")
    assert box("until redis-cli -s /run/redis/socket ping; do sleep 0.1; done") == "PONG\n"
    box("sudo service redis-server stop; ! redis-cli -s /run/redis/socket ping")
    box("sudo dpkg --purge redis-server")


if SOAK:
    @pytest.mark.parametrize("box", ["container", "gvisor"], indirect=True)
    def test_certificates_and_pip(box, user):
        user.exec("mkdir made; cd made; echo 'print(42)' > answer.py; echo 'import setuptools; "
                  "setuptools.setup(name=\"answer\", py_modules=[\"answer\"])' > setup.py")
        box("sudo apt-get install -y --no-install-recommends ca-certificates python3-pip")
        box("sudo pip install --break-system-packages --no-index --no-build-isolation ./made")
        assert box("cd /; python3 -m answer; ls /usr/local/lib/*/dist-packages/*.py").startswith(
            "42\n/usr/local/lib/")
        box("grep -qFf /.motte/ca.pem /etc/ssl/certs/ca-certificates.crt")
