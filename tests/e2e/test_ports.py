"""Published ports: mapped, picked, and granted to a running box."""
import re
import socket

import pytest

from conftest import wait_for
from test_boxes import ps, wall

# Echoes lines behind its port's number. It is perl, which starts quickly in an emulated guest.
SERVER = r"""use Socket; $| = 1;
    for $port (@ARGV) {
        socket(my $server, PF_INET, SOCK_STREAM, 0);
        bind($server, pack_sockaddr_in($port, INADDR_LOOPBACK)) && listen($server, 9) or die;
        next if fork;
        while (accept(my $peer, $server)) {
            next if fork;
            syswrite $peer, "$port $_" while <$peer>;
            exit;
        }
    }
    print "\n"; <STDIN>;"""


def serve(user, *flags):
    user.write("server.pl", SERVER)
    return user.start("exec perl server.pl 3000 3001", *flags)


def answer(line):
    line.sendall(b"hello\n")
    return line.recv(99)


def reaches(port, host="127.0.0.1"):
    """The port of the box that this one leads to, or None."""
    try:
        with socket.create_connection((host, port), 20) as line:
            return int(answer(line).split()[0])
    except ConnectionRefusedError:
        return None


def grants(user):
    return [(event["change"], event["publish"]) for event in user.events("grant")]


@pytest.mark.parametrize("boundary", ["container", "gvisor", "microvm"])
def test_a_port_is_mapped_or_picked(user, internet, boundary):
    box = serve(user, *wall(user, boundary), "--publish", "8080:3000", "--publish", "0:3001",
                *user.policy(network={"publish": ["8081:3000"]}))
    picked = wait_for(lambda: re.search(r"port 3001 of the box is at localhost:(\d+)",
                                        box.stderr.readline()))
    ports = {port["host"]: port["box"] for port in ps(user)[0]["ports"]}
    assert ports == {8080: 3000, 8081: 3000, int(picked[1]): 3001}
    assert {port: reaches(port) for port in ports} == ports
    assert reaches(int(picked[1]), "::1") == 3001 and not reaches(int(picked[1]), internet.OWN)
    assert not reaches(3000) and "8080:3000" in user.motte("ps").stdout

    user.motte("revoke", "last", "--publish", "8080")
    assert (reaches(8080), reaches(8081)) == (None, 3000)
    assert grants(user) == [("granted", f"{picked[1]}:3001"), ("revoked", "8080:3000")]


@pytest.mark.parametrize("boundary", ["container", "gvisor", "microvm"])
def test_a_port_is_granted_to_a_box_with_no_network(user, internet, boundary):
    box = serve(user, *wall(user, boundary))
    assert not reaches(3000)
    assert user.motte("grant", "last", "--publish", 3000).stdout == "3000\n"
    assert reaches(3000) == 3000
    picked = int(user.motte("grant", "last", "--publish", "0:3001").stdout)
    with socket.create_connection(("localhost", 3000), 20) as first, \
            socket.create_connection(("localhost", picked), 20) as second:
        assert (answer(first), answer(second)) == (b"3000 hello\n", b"3001 hello\n")
        user.motte("revoke", "last", "--publish", 3000)
        with pytest.raises(ConnectionError):
            answer(first)
        assert not reaches(3000) and answer(second)
    user.motte("grant", "last", "--publish", "8080:3000")
    assert reaches(8080) == 3000
    user.motte("revoke", "last", "--publish", "0:3001")
    assert ps(user)[0]["ports"] == [{"host": 8080, "box": 3000}]
    box.communicate("\n", timeout=60)
    assert box.returncode == 0 and not reaches(8080)
    assert grants(user) == [("granted", "3000"), ("granted", f"{picked}:3001"), ("revoked", "3000"),
                            ("granted", "8080:3000"), ("revoked", f"{picked}:3001")]
    assert "granted: publish port 8080:3000" in user.motte("log", "last").stdout


def test_a_port_expires(user, internet):
    serve(user)
    user.motte("grant", "last", "--publish", 3000, "--for", "1h")
    assert reaches(3000)
    user.motte("grant", "last", "--publish", 3000, "--for", "0.1s")
    wait_for(lambda: grants(user)[-1] == ("expired", "3000"))
    assert not reaches(3000)


def test_what_cannot_be_published(user, internet):
    def refusal(verb, *flags):
        return user.motte(verb, "last", *flags, status=125).stderr

    assert "motte listens on it" in user.sh("true", "--allow", "a.example", "--publish", "8080:80",
                                            status=125).stderr
    user.sh("true", "--publish", "8080:80")
    assert "can be asked for" in user.sh("motte-ask --publish 3000 please", status=1).stderr
    user.start("echo; cat", "--boundary", "process")
    assert "the process boundary cannot publish" in refusal("grant", "--publish", 3000)

    serve(user, "--allow", "localhost:9000")
    with socket.create_server(("::1", 8080), family=socket.AF_INET6):
        assert "in use" in refusal("grant", "--publish", "8080:3000")
        assert not reaches(8080)
    user.motte("grant", "last", "--publish", "8080:3000")
    assert "motte listens on it" in refusal("grant", "--publish", "0:9000")
    assert "loop back" in refusal("grant", "--allow", "localhost:8080")
    assert "is not a port" in refusal("grant", "--publish", "http")
    assert "is not published" in refusal("revoke", "--publish", "8080:3001")
    assert reaches(8080) == 3000
