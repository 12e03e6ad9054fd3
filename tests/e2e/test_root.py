"""`root: true`: motte's sudo, what its root can and cannot do, and an image's accounts."""
import json
import stat

import pytest

import microvm
from conftest import SOAK, need
from images import entry, folder, link, program, system, tar
from test_terminal import terminal  # noqa: F401

APPLETS = """sleep kill echo tr sort xargs chown chmod mount unshare sed true false test yes
             chroot ln tee stty tty pidof"""
PASSWD = "root:x:0:0:root:/root:/bin/sh\nsvc:x:77:78::/srv:/bin/sh\n"
GROUP = "root:x:0:\nsvc:x:78:\nstaff:x:50:\n"
MICROVM = pytest.param("microvm", marks=pytest.mark.ordinary)
BOUNDARIES = ["container", "gvisor", MICROVM]


def image(user, *more, passwd=PASSWD):
    data = tar(*system(), *(link(f"usr/bin/{name}", "busybox") for name in APPLETS.split()),
               folder("root", 0o700), folder("srv"), entry("etc/passwd", passwd),
               entry("etc/group", GROUP), *more)
    return ["--image", user.write(user.top / "image.tar", data)]


def behind(user, boundary):
    if boundary == "gvisor":
        need("runsc")
    return microvm.make_ready(user) if boundary == "microvm" else ["--boundary", boundary]


def rooted(user, boundary="container", *more):
    return ["--root", *image(user, *more), *behind(user, boundary)]


def lines(user, commands, *flags):
    """Runs the keys of a dictionary in one box, and compares what each prints with its value."""
    script = "".join(f"echo $({{ {command}\n}} 2>&1)\n" for command in commands)
    assert dict(zip(commands, user.sh(script, *flags).stdout.splitlines())) == commands


def own_ids(user):
    return user.sh("echo $(id -u) $(id -g) $(id -un)").stdout.split()


@pytest.mark.parametrize("boundary", BOUNDARIES if SOAK else ["container", "gvisor"])
def test_sudo_becomes_any_user(user, boundary):
    uid, _, name = own_ids(user)
    who = "sh -c 'id -u; id -g; stat -c %u /etc/passwd'"
    lines(user, {
        "id -u": uid,
        f"sudo {who}": "0 0 0",
        f"sudo -u svc {who}": "77 78 77",
        f"sudo -u 1234 -g staff -- {who}": "1234 50 1234",
        "sudo -u '#77' sudo -u svc sudo id -un": "root",
        "su=/usr/local/bin/su; $su svc -c 'id -un'; $su - svc -c pwd": "svc /srv",
        "runuser -u svc -- id -u": "77",
        "sudo chown svc:staff /etc/group && sudo mkdir /new && ls -d /new": "/new",
        "sudo env | grep SUDO_USER": f"SUDO_USER={name}",
        "printf 'a\\nb\\n' | { sudo true; sudo sh -c 'read x; echo $x'; cat; }": "a b",
        "sudo sh -c 'exit 7'; echo $?": "7",
        "sudo sh -c 'umask 777; echo x > /m; chmod 600 /m; cat /m'": "x",
        "sudo yes | head -n1": "y",
    }, *rooted(user, boundary))
    started = [event["argv"] for event in user.events("exec")]
    assert ["mkdir", "/new"] in started and ["sudo", "mkdir", "/new"] in started
    user.sh("ls /new", *image(user), "--root", status=1)


def test_sudos_options(user):
    name = own_ids(user)[2]
    show = "sh -c 'echo $A,$B,$HOME,$USER'"
    lines(user, {
        f"A=1 sudo {show}": ",,/root,root",
        f"A=1 sudo -E {show}": f"1,,{user.home},{name}",
        f"A=1 sudo -EH -u svc {show}": f"1,,/srv,{name}",
        f"A=1 B=2 sudo --preserve-env=B,C -nS {show}": ",2,/root,root",
        f"A=1 sudo --preserve-env B=3 -u svc -k {show}": f"1,3,{user.home},{name}",
        "PATH=/x /.motte/bin/sudo -E env | grep ^PATH": "PATH=/x",
        "sudo -iu svc pwd; echo pwd | sudo -i; sudo -D /srv sh -c pwd": "/srv /root /srv",
        "sudo -s echo '$USER' 'a;b' \"it's\"": "root a;b it's",
        "sudo -v && sudo -k && sudo -K && sudo -l | grep -c NOPASSWD": "1",
        "sudo -g staff id -un; sudo -g staff id -g": f"{name} 50",
        "umask 0; sudo sh -c umask": "0022",
        "sudo -u none id; echo $?": "sudo: unknown user none 1",
        "sudo -u '#-1' id; sudo -g 4294967295 id":
            "sudo: unknown user #-1 sudo: unknown group 4294967295",
        "sudo missing; echo $?": "sudo: missing: command not found 1",
        "sudo -e x": "sudo: motte's version of this program has no option -e; see --help",
        "sudo -u": "sudo: -u needs a value",
        "sudo": "sudo: it needs a command, or -i or -s for a shell; see --help",
        "/usr/bin/sudo id -u; PATH=/usr/local/bin:/usr/bin sudo id -u": "0 0",
    }, *rooted(user, "container", entry("usr/bin/sudo", "#!/bin/sh\necho real\n", 0o755)))


def test_signals_reach_the_command_and_come_back(user):
    script = """
        sudo sh -c 'trap "exit 9" TERM; touch /tmp/a; while sleep 0.05; do :; done' &
        until [ -e /tmp/a ]; do sleep 0.02; done; kill $!; wait $!; echo $?
        sudo sh -c 'kill -USR1 $$'; echo $?
        sudo sh -c 'echo $$ > /tmp/b; exec sleep 100' &
        until [ -s /tmp/b ]; do sleep 0.02; done; kill -9 $!
        while kill -0 $(cat /tmp/b); do sleep 0.02; done
        sudo sh -c 'sleep 100 > /dev/null & echo $! > /tmp/c'
        kill -0 $(cat /tmp/c) && echo stays"""
    assert user.sh(script, *rooted(user)).stdout.split() == ["9", "138", "stays"]


def test_sudo_works_in_commands_that_come_later(user):
    user.box(*rooted(user))
    user.exec("sudo touch /kept")
    assert user.exec("sudo -u svc stat -c %u /kept").stdout == "77\n"
    user.motte("stop", "dev")
    assert ["touch", "/kept"] in [event["argv"] for event in user.events("exec")]


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_root_has_no_more_power_over_the_hosts_files(user, boundary):
    for name, mode in ("open", 0o644), ("closed", 0), ("hidden", 0o644):
        user.write(user.top / "grant" / name, name, mode)
    (user.top / "grant").chmod(0o755)
    script = f"""cd {user.top}/grant; sudo cat open closed hidden; sudo chmod 666 closed
                 sudo sh -c 'echo more >> open'; sudo cat closed; cd -  > /dev/null
                 sudo unshare -Ur cat {user.top}/grant/closed
                 sudo sh -c 'echo made > made; chown svc made; chmod 6755 made'"""
    done = user.sh(script, *rooted(user, boundary), "--read", user.top / "grant",
                   "--hide", user.top / "grant/hidden")
    assert done.stdout == "open"
    assert (user.top / "grant/open").read_text() == "open"
    assert not (user.work / "made").exists()
    user.motte("apply", "last")
    made = (user.work / "made").stat()
    assert (stat.S_IMODE(made.st_mode), made.st_uid) == (0o755, user.work.stat().st_uid)


def test_no_program_of_a_container_gets_a_capability(user):
    tries = """grep ^Cap /proc/self/status | tr -d '0\\t\\n'; unshare -U true || echo refused
               unshare -m true || echo refused; mount -t tmpfs none /srv || echo refused
               chroot / true || echo refused; cat /proc/$$/environ > /dev/null && echo read
               for pid in 1 $(pidof sudo-server); do cat /proc/$pid/environ || echo refused; done"""
    user.write("tries", tries)
    expected = "CapInh:CapPrm:CapEff:CapBnd:CapAmb:" + "refused\n" * 4 + "read\n" + "refused\n" * 2
    done = user.sh("sh tries; sudo sh tries; sudo -u svc sh tries", *rooted(user))
    assert done.stdout == expected * 3
    assert user.host(need("busybox"), "unshare", "-U", "true").returncode == 0


@pytest.mark.parametrize("boundary", ["gvisor", MICROVM])
def test_behind_a_kernel_of_its_own_root_is_real(user, boundary):
    script = """mount -t tmpfs none /srv || unshare -U true || echo refused
                sudo -u svc mount -t tmpfs none /srv || echo refused
                sudo mount -t tmpfs none /srv && grep -c /srv /proc/mounts"""
    assert user.sh(script, *rooted(user, boundary)).stdout.split() == ["refused", "refused", "1"]


def test_a_box_with_root_can_listen_on_low_ports(user):
    flags = rooted(user)
    user.sh("sudo busybox httpd -p 81", *flags)
    assert "Permission denied" in user.sh("busybox httpd -p 81", *flags[1:], status=1).stderr


def test_the_limit_on_processes_holds_under_sudo(user):
    script = "sudo sh -c 'for i in $(yes | head -n 30); do sleep 100 & done; echo all'"
    for most, printed in (20, ""), (60, "all\n"):
        policy = user.policy(limits={"max_processes": most})
        assert user.sh(script, *rooted(user), *policy, status=None).stdout == printed


def test_root_is_refused_where_it_cannot_work(user):
    assert "add `--image`" in user.sh("true", "--root", status=125).stderr
    for boundary in "process", "wasm":
        said = user.sh("true", "--root", "--boundary", boundary, status=125).stderr
        assert f"boundary {boundary}" in said and "`root`" in said
    said = user.motte("desktop", "--root", "--boundary", "vm", *image(user), status=125).stderr
    assert "boundary vm" in said and "`root`" in said


def test_an_images_accounts_are_kept(user):
    uid, gid, name = own_ids(user)
    taken = f"\ufeff{PASSWD}node:x:{uid}:5::/n:/bin/sh\r\n{name}:x:9:9::/:/bin/sh\nodd"
    done = user.sh("cat /etc/passwd /etc/group", *image(user, passwd=taken))
    assert done.stdout == (f"{name}:x:{uid}:{gid}::{user.home}:/bin/sh\n{PASSWD}odd\n"
                           f"{name}:x:{gid}:\n{GROUP}")
    said = user.sh("true", *image(user, passwd="x" * (2 << 20)), status=125).stderr
    assert "/etc/passwd is larger than 1" in said


def test_without_root_sudo_and_package_managers_say_what_to_add(user):
    flags = image(user, entry("usr/bin/apk", "#!/bin/sh\n", 0o755))
    said = user.sh("sudo true", *flags, status=1).stderr
    assert "sudo: this sandbox has no root" in said and "packages, add --root\n" in said
    assert user.sh("apk add x; apk del x", *flags).stderr.count("add --root\n") == 1
    assert "--root" not in user.sh("apk info", *flags).stderr
    assert "--root" not in user.sh("sudo apk add x", "--root", *flags).stderr
    for command in "dpkg -i missing.deb", "microdnf install missing":
        assert "add --root and --image" in user.sh(command, status=None).stderr


def test_explain_and_the_record_say_that_root_is_on(user):
    flags = rooted(user)
    assert "root with sudo" in user.motte("explain", *flags).stdout
    assert "root with sudo" not in user.motte("explain", *flags[1:]).stdout
    user.sh("true", *flags)
    assert user.events("run.start")[0]["layers"]["root"] == "mapped"
    assert "sudo gives a mapped root" in user.motte("log", "last").stdout
    user.sh("true", *flags[1:])
    assert "root" not in user.events("run.start")[0]["layers"]


@pytest.mark.parametrize("boundary", BOUNDARIES if SOAK else ["container"])
def test_selftest_holds_under_sudo(user, boundary):
    done = user.motte("selftest", "--root", "--json", *behind(user, boundary))
    promises = json.loads(done.stdout)["boundaries"][0]["promises"]
    assert {promise["status"] for promise in promises} <= {"holds", "less"}


@pytest.mark.parametrize("boundary", BOUNDARIES if SOAK else ["container"])
def test_sudo_at_a_terminal(user, terminal, boundary):  # noqa: F811
    flags = " ".join(map(str, rooted(user, boundary, *program("bash"))))
    terminal.type(f"motte run {flags} --env 'PS1=box> ' bash --norc")
    terminal.ask("true", "box")
    terminal.type("sudo sh -c 'echo wait$?; read x; echo got $x; sleep 100'")
    terminal.expect("^wait0")
    terminal.press("C-z")
    terminal.expect("Stopped +sudo")
    terminal.type("fg")
    terminal.expect("^sudo sh")
    terminal.type("word")
    terminal.expect("^got word")
    terminal.press("C-c")
    assert terminal.ask("echo $?", "box") == "130"
    terminal.type("sudo 'PS1=root> ' bash --norc")
    assert terminal.ask("echo $(id -u; stty size)", "root") == "0 40 100"
    assert "no job control" not in terminal.screen()
    terminal.type("exit")
    terminal.ask("true", "box")
    terminal.type("exit")
    terminal.assert_restored()


@pytest.mark.ordinary
def test_the_guests_root_is_not_served_qemus_proc(user):
    """The guest's root can mount the 9p share itself, and so see the container's root."""
    script = """sudo mount -t 9p -o trans=virtio live /srv && cat /srv/etc/hostname
                sudo cat /srv/proc/self/maps /srv/proc/version || echo refused"""
    assert user.sh(script, *rooted(user, "microvm"), "--inputs=none").stdout == "motte\nrefused\n"


@pytest.mark.parametrize("boundary", ["container", "gvisor"])
def test_what_has_held_capabilities_cannot_be_traced(user, boundary):
    """The parent of a command under sudo made its user namespace. The control is a plain child."""
    user.write("trace", """
        sudo -u svc sh -c 'echo $PPID > /tmp/parent; exec sleep 100' &
        sleep 100 & until [ -s /tmp/parent ]; do sleep 0.02; done
        for pid in $(cat /tmp/parent) $!; do
            if true < /proc/$pid/mem; then echo open; else echo refused; fi
        done""")
    script = "sudo sh trace" if boundary == "gvisor" else "sh trace"
    assert user.sh(script, *rooted(user, boundary)).stdout == "refused\nopen\n"
