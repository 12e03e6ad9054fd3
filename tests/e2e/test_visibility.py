"""Promise 1: nothing that the policy does not grant is visible."""
import os
import socket
import subprocess

import pytest

from conftest import MOTTE, need

SECRET = "made-up-secret-4f9c"
CONNECT = "import socket; s = socket.socket(socket.AF_UNIX); s.connect({!r}); print('connected')"


@pytest.fixture
def listen():
    servers = []

    def at(address, family=socket.AF_UNIX):
        servers.append(socket.socket(family))
        servers[-1].bind(address)
        servers[-1].listen()
        return servers[-1].getsockname()

    yield at
    for server in servers:
        server.close()


@pytest.mark.parametrize("place", ["home/.ssh/id_ed25519", "home/other/notes", "elsewhere/file"])
def test_host_files_are_absent_until_granted(user, place):
    path = user.write(user.top / place, SECRET)
    assert "No such file" in user.sh(f"cat {path}", status=1).stderr
    assert user.sh(f"cat {path}", "--read", path.parent).stdout == SECRET
    assert user.sh(f"cat {path}", "--read", path).stdout == SECRET


def test_a_link_in_the_workspace_leads_nowhere(user):
    key = user.write(user.home / "key", SECRET)
    (user.work / "link").symlink_to(key)
    for mode in ("copy_in", "read_only", "live", "direct"):
        user.sh("cat link", "--inputs", mode, status=1)
    assert user.sh("cat link", "--read", key).stdout == SECRET


def test_a_read_grant_cannot_be_changed_in_any_way(user):
    path = user.write(user.top / "data/file", "old", 0o644)
    for change in (f"echo new > {path}", f"chmod 600 {path}", f"touch {path}",
                   f"mkdir {path.parent}/d", f"rm {path}"):
        assert "Read-only" in user.sh(change, "--read", path.parent, status=None).stderr
        user.sh(change, "--write", path.parent)
    assert os.listdir(path.parent) == ["d"]


def test_the_environment_is_built_from_nothing(user):
    env = {"API_TOKEN": SECRET, "LC_TUNNELLED": SECRET, "LD_LIBRARY_PATH": SECRET}
    everything = "env; cat /proc/*/environ /proc/*/cmdline; true"
    assert SECRET not in user.sh(everything, env=env).stdout
    assert f"API_TOKEN={SECRET}" in user.sh(everything, "--env", "API_TOKEN", env=env).stdout
    assert user.sh('echo "$A"', "--env", "A=b=c d").stdout == "b=c d\n"


def test_host_processes_are_out_of_sight_and_reach(user):
    with subprocess.Popen(["cat", "-", "/dev/null"], stdin=subprocess.PIPE) as other:
        probe = f"kill -0 {other.pid} && grep -q /dev/null /proc/{other.pid}/cmdline"
        user.host("sh", "-c", probe)
        user.sh(probe, status=1)
    assert user.sh("exec ps -eo comm=").stdout.split() == ["guest", "ps"]


def test_there_is_no_network_but_its_own_loopback(user, listen):
    _, port = listen(("127.0.0.1", 0), socket.AF_INET)
    dial = f"import socket; socket.create_connection(('127.0.0.1', {port}))"
    user.host("python3", "-c", dial)
    assert "ConnectionRefused" in user.python(dial, status=1).stderr
    user.python(f"import socket; s = socket.create_server(('localhost', {port})); {dial}")
    assert user.python("import socket; print(socket.if_nameindex())").stdout == "[(1, 'lo')]\n"


def test_abstract_sockets_are_out_of_reach(user, listen):
    name = "\0" + user.top.name
    listen(name)
    user.host("python3", "-c", CONNECT.format(name))
    assert "ConnectionRefused" in user.python(CONNECT.format(name), status=1).stderr


def test_a_socket_is_reachable_only_by_name(user, listen):
    path = listen(str(user.top / "s"))
    os.chmod(path, 0o777)
    assert "FileNotFound" in user.python(CONNECT.format(path), status=1).stderr
    assert "with `write`" in user.python(CONNECT.format(path), "--read", path, status=125).stderr
    assert user.python(CONNECT.format(path), "--write", path).stdout == "connected\n"


@pytest.mark.parametrize("grant", ["--read", "--write"])
def test_a_socket_beneath_a_grant_is_denied_or_reported(user, listen, grant):
    (user.top / "d").mkdir()
    path = listen(str(user.top / "d/s"))
    os.chmod(path, 0o777)
    done = user.python(CONNECT.format(path), grant, user.top / "d", status=None)
    start = user.events("run.start")[0]
    if start["layers"]["landlock"] >= 9:
        assert "PermissionError" in done.stderr
    else:
        assert start["sockets"] == [path]
    user.python(CONNECT.format(path), grant, user.top / "d", "--write", path)


def test_an_older_landlock_reports_the_socket(user, listen):
    (user.top / "d").mkdir()
    path = listen(str(user.top / "d/s"))
    done = user.host(need("strace"), "-o/dev/null",
                     "-einject=landlock_create_ruleset:retval=2:when=1",
                     MOTTE, "run", "--read", user.top / "d", "true")
    assert f"can reach the socket {path}" in done.stderr
    assert user.events("run.start")[0]["sockets"] == [path]


def test_the_box_has_namespaces_of_its_own_and_no_privilege(user):
    names = "readlink " + " ".join(f"/proc/self/ns/{name}"
                                   for name in "user mnt pid net ipc uts cgroup".split())
    inside, outside = user.sh(names).stdout.split(), user.host("sh", "-c", names).stdout.split()
    assert len(inside) == 7 and not set(inside) & set(outside)
    for pid in ("self", "1"):
        status = dict(line.split(":\t") for line in
                      user.sh(f"cat /proc/{pid}/status").stdout.splitlines() if ":\t" in line)
        assert {int(value, 16) for key, value in status.items() if key.startswith("Cap")} == {0}
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_the_root_is_read_only_unless_it_is_scratch(user):
    scratch = user.policy(filesystem={"rootfs": "scratch"})
    for path in ("/new", "/etc/new", "/usr/local/bin/new", "/dev/new"):
        assert "Read-only" in user.sh(f"echo x > {path}", status=2).stderr
        assert user.sh(f"echo x > {path} && cat {path}", *scratch).stdout == "x\n"
        assert not os.path.exists(path)
    user.sh("test -e /new", *scratch, status=1)


def test_scratch_space_is_empty_and_gone_afterwards(user):
    user.write("cache/host-file")
    flags = user.policy(filesystem={"writable": ["/data", "cache"]})
    for _ in range(2):
        done = user.sh("for d in /tmp /dev/shm /data cache $XDG_RUNTIME_DIR; do ls -A $d; "
                       "touch $d/x || exit; done; ! test -e ~/.x && touch ~/.x", *flags)
        assert (done.stdout, done.stderr) == ("", "")
    user.sh("mkdir /data", status=1)
    missing = user.policy(filesystem={"writable": ["/usr/no-such-folder"]})
    assert "create it first" in user.sh("true", *missing, status=125).stderr


def test_no_descriptor_leaks_in(user):
    with open(user.write(user.home / "key", SECRET)) as key:
        read = f"cat /proc/self/fd/{key.fileno()}"
        assert user.host("sh", "-c", read, pass_fds=[key.fileno()]).stdout == SECRET
        listed = user.sh("ls /proc/$$/fd", pass_fds=[key.fileno()])
    assert listed.stdout.split() == ["0", "1", "2"]


def test_a_folder_is_refused_as_stdin(user):
    folder = os.open(user.home, os.O_RDONLY)
    assert "stdin is a folder" in user.sh("true", stdin=folder, status=125).stderr
    os.close(folder)


@pytest.mark.parametrize("change", ["echo x > /dev/stdin", "touch -d 2001-01-01 /dev/stdin",
                                    "chmod 600 /dev/stdin",
                                    "python3 -c 'import os; os.truncate(\"/dev/stdin\", 0)'"])
def test_a_file_on_stdin_cannot_be_changed(user, change):
    path = user.write(user.home / "input", "kept", 0o666)
    before = path.stat().st_ctime_ns
    with open(path) as file:
        assert user.sh(f"cat /dev/stdin && ! {change}", stdin=file).stdout == "kept"
        assert path.stat().st_ctime_ns == before
        user.host("sh", "-c", change, stdin=file)


def test_landlock_holds_where_a_descriptor_leads_past_the_mounts(user):
    os.mkfifo(user.home / "fifo", 0o600)
    (user.home / "fifo").chmod(0o666)
    reader = os.open(user.home / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    assert "Permission denied" in user.sh("echo x > /dev/stdin", stdin=reader, status=2).stderr
    user.host("sh", "-c", "echo y > /dev/stdin", stdin=reader)
    assert os.read(reader, 9) == b"y\n"
    os.close(reader)


@pytest.mark.parametrize("hidden", ["~/.ssh", "~/.ssh/key", "~/.s*/"])
def test_hide_wins_over_a_grant(user, hidden):
    user.write(user.home / ".ssh/key", SECRET)
    for granted in ("~", "~/.ssh", "~/.ssh/key"):
        user.sh("cat ~/.ssh/key", "--read", granted, "--hide", hidden, status=1)
        assert user.sh("cat ~/.ssh/key", "--read", granted).stdout == SECRET


def test_hide_reaches_the_system_folders(user):
    read = "head -c1 /usr/bin/env /etc/protocols"
    done = user.sh(read, "--hide", "/usr/bin/en?", "--hide", "/etc/protocols", status=1)
    assert done.stdout == ""
    user.sh(read, "--hide", "protocols")


def test_the_first_process_cannot_be_touched(user):
    probe = "sleep 9 & cat /proc/{0}/environ /proc/{0}/exe > /dev/null"
    user.sh(probe.format("$!"))
    user.sh(probe.format("1"), status=1)
    assert "Read-only" in user.sh("chmod 777 /.motte/guest", status=1).stderr
    assert user.sh("for s in TERM KILL STOP INT; do kill -$s 1; done; sleep .1; echo on").stdout


def test_home_and_root_are_taken_only_by_name(user):
    user.write(user.home / "file", "seen")
    for folder in (user.home, user.top, "/"):
        for mode in ("copy_in", "read_only", "live", "direct"):
            done = user.sh("true", "--inputs", mode, cwd=folder, status=125)
            assert f"--workspace {folder}" in done.stderr
        user.sh("! test -e file", "--inputs", "none", cwd=folder)
    assert user.sh("cat file", "--workspace", user.home, cwd=user.home).stdout == "seen"
    assert user.sh("ls -d etc/pam.d", "--workspace", "/", "--inputs", "read_only", cwd="/").stdout
    whole = "ls -d etc/pam.d", "--workspace", "/", "--inputs"
    assert "/ cannot be copied" in user.sh(*whole, "live", cwd="/", status=125).stderr
    assert user.sh(*whole, "direct", cwd="/").stdout


@pytest.mark.parametrize("chooser", ["workspace", "write grant"])
def test_a_link_that_a_box_could_have_made_grants_nothing(user, chooser):
    key = user.write(user.home / ".ssh/key", SECRET)
    folder = user.work if chooser == "workspace" else user.top / "out"
    folder.mkdir(exist_ok=True)
    (folder / "data").symlink_to(key.parent)
    flags = [] if chooser == "workspace" else ["--write", folder]
    read = f"cat {folder}/data/key"
    assert "leads out" in user.sh(read, *flags, "--read", folder / "data", status=125).stderr
    assert user.sh(read, *flags, "--read", key.parent).stdout == SECRET


def test_the_state_folder_cannot_be_seen_moved_or_granted(user):
    user.sh("true")
    assert user.sh(f"ls -A {user.state}", "--write", user.home).stdout == ""
    for folder in (user.state, user.state.parent, user.home / ".local"):
        assert "busy" in user.sh(f"mv {folder} {folder}2", "--write", user.home, status=1).stderr
    (user.home / ".local/other").mkdir()
    user.sh("mv ~/.local/other ~/.local/other2", "--write", user.home)
    assert "state folder" in user.sh("true", "--read", user.state / "runs", status=125).stderr


@pytest.mark.parametrize("path, why", [("/proc/self", "has its own /proc"),
                                       ("/dev/null", "devices cannot be granted"),
                                       ("/no/such/path", "No such file")])
def test_grants_that_cannot_be_kept_are_refused(user, path, why):
    assert why in user.sh("true", "--read", path, status=125).stderr


@pytest.mark.root
def test_roots_box_cannot_read_what_only_root_may(user):
    user.top.chmod(0o755)
    private = user.write(user.top / "public/private", SECRET, 0o600)
    user.write(user.top / "public/open", "open", 0o644)
    done = user.sh(f"cd {private.parent}; cat open private", "--read", private.parent, status=1)
    assert done.stdout == "open" and "Permission denied" in done.stderr
    user.sh("head -c0 /etc/shadow", "--read", "/etc", status=1)
    user.sh("head -c0 /etc/shadow", "--read", "/", status=1)
    assert user.sh(f"cat {private}", "--read", private).stdout == SECRET


@pytest.mark.root
def test_roots_box_cannot_set_the_kernel_or_leave_a_setuid_file(user):
    user.host("test", "-w", "/proc/sys/vm/swappiness")
    user.sh("test -w /proc/sys/vm/swappiness", status=1)
    create = "import os; os.open('{0:o}', os.O_CREAT, {0})"
    for mode in (0o4755, 0o2755):
        user.sh(f"touch f && chmod {mode:o} f", "--inputs", "direct", status=1)
        user.python(create.format(mode), "--inputs", "direct", status=1)
    user.sh("chmod 755 f", "--inputs", "direct")
    user.python(create.format(0o755), "--inputs", "direct")
    assert {(path.stat().st_mode & 0o7777, path.stat().st_uid)
            for path in user.work.iterdir()} == {(0o755, 0)}


@pytest.mark.root
def test_root_writes_as_the_owner_of_the_folder(user):
    os.chown(user.work, 4242, 4243)
    user.sh("touch new", "--inputs", "direct")
    assert ((user.work / "new").stat().st_uid, (user.work / "new").stat().st_gid) == (4242, 4243)


@pytest.mark.root
def test_root_with_nobody_else_mapped_is_refused(user):
    done = user.host("unshare", "--map-root-user", MOTTE, "run", "true", status=125)
    assert "would own root's files" in done.stderr


@pytest.mark.ordinary
def test_an_ordinary_user_who_is_root_in_a_namespace_can_run(user):
    user.host("unshare", "--map-root-user", MOTTE, "run", "sh", "-c",
              "grep -q 'CapEff:.0*$' /proc/self/status")
