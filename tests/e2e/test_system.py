"""What programs take for granted, and the real programs that filters have broken."""
import errno
import os
import platform
import pwd

import pytest

from conftest import need

SYSCALL = """import ctypes, sys
libc = ctypes.CDLL(None, use_errno=True)
result = libc.syscall(*map(ctypes.c_long, {}))
print(ctypes.get_errno() if result < 0 else 0)"""


@pytest.mark.parametrize("script", [
    'test "$(whoami)" = "$USER" && id -gn && test "$(getent passwd $USER | cut -d: -f6)" = $HOME',
    "getent hosts localhost && getent hosts $(hostname) && getent services https",
    "touch ~/.history /tmp/a /var/tmp/a /dev/shm/a $XDG_RUNTIME_DIR/a && mktemp -d",
    "head -c1 /dev/zero /dev/urandom /dev/random > /dev/null && ! echo x 2> /dev/null > /dev/full",
    "bash -lc 'diff <(echo a) <(echo a) && cat <<< here'",
    "awk 'BEGIN {}' && . /etc/os-release && test -s /etc/machine-id",
    "test $(printf 'é' | wc -m) = 1 && TZ=Asia/Tokyo date +%Z | grep JST",
    "df . && free && uptime && lscpu > /dev/null && ip address && ss -lt",
    "script -qec tty /dev/null | grep /dev/pts/",
    "touch a && tar --owner=7 -cf a.tar a && tar -xf a.tar && cp -a a b && flock b true",
    "cp /bin/true /tmp/t && /tmp/t && nice taskset 1 true",
    "python3 -c 'import ssl; assert ssl.create_default_context().get_ca_certs()'",
    "python3 -m venv /tmp/v && /tmp/v/bin/pip --version",
])
def test_an_ordinary_login(user, script):
    assert user.sh(script, "-q").stderr == ""


def test_the_time_zone_is_the_hosts(user):
    assert user.sh("date +%Z").stdout == user.host("date", "+%Z").stdout


def test_a_toolchain_in_the_home_works_or_names_its_grant(user):
    tool = user.write(user.home / ".nvm/versions/v1/bin/tool", "#!/bin/sh\necho ran", 0o755)
    env = {"PATH": f"{tool.parent}:/usr/bin:/bin"}
    assert "add --read ~/.nvm" in user.motte("run", "-q", "tool", env=env, status=127).stderr
    assert "--read ~/.nvm" in user.sh("tool", env=env, status=127).stderr
    done = user.motte("run", "--read", "~/.nvm", "tool", env=env)
    assert (done.stdout, done.stderr) == ("ran\n", "")


def test_a_program_that_the_system_also_has_is_pointed_out(user):
    shim = user.write(user.home / ".pyenv/shims/python3", "#!/bin/sh\necho shim", 0o755)
    env = {"PATH": f"{shim.parent}:/usr/bin:/bin"}
    done = user.python("print('system')", env=env)
    assert done.stdout == "system\n" and "add --read ~/.pyenv" in done.stderr
    assert user.python("", "--read", "~/.pyenv", env=env).stdout == "shim\n"


def test_cargos_token_is_not_part_of_the_advice(user):
    (user.home / ".rustup").mkdir()
    cargo = user.write(user.home / ".cargo/bin/motte-test-cargo", "#!/bin/sh", 0o755)
    done = user.motte("run", cargo.name, env={"PATH": str(cargo.parent)}, status=127)
    assert "add --read ~/.cargo/bin --read ~/.rustup\n" in done.stderr


def test_a_home_and_a_grant_that_are_links(user):
    user.write(user.top / "dotfiles/rc", "settings")
    (user.home / ".rc").symlink_to("../dotfiles/rc")
    (user.top / "alias").symlink_to("home")
    done = user.sh(f"cat ~/.rc {user.top}/alias/.rc; touch ~/new", "--read", "~/.rc",
                   env={"HOME": str(user.top / "alias")})
    assert done.stdout == "settings" * 2


def test_asyncio_and_multiprocessing(user):
    user.write("job.py", """
import asyncio, multiprocessing, sqlite3
from multiprocessing import shared_memory

async def echo(reader, writer):
    writer.write(await reader.readline())

async def main():
    await asyncio.start_unix_server(echo, "socket")
    reader, writer = await asyncio.open_unix_connection("socket")
    child = await asyncio.create_subprocess_exec("echo", "round", stdout=-1)
    writer.write((await child.communicate())[0])
    print((await reader.readline()).decode(), end="")

if __name__ == "__main__":
    asyncio.run(main())
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(sum(pool.map(abs, range(10))))
    shared_memory.SharedMemory(create=True, size=4096).unlink()
    print(*sqlite3.connect("db").execute("pragma journal_mode=wal").fetchone())
""")
    assert user.motte("run", "python3", "job.py").stdout == "round\n45\n45\n45\nwal\n"


def test_node(user):
    user.write("job.js", """
const fs = require('fs'), os = require('os'), {Worker} = require('worker_threads');
os.cpus(), os.networkInterfaces(), os.userInfo();
const server = require('http').createServer((_, reply) => reply.end('served'));
server.listen(0, async () => {
    console.log(await (await fetch(`http://127.0.0.1:${server.address().port}`)).text());
    console.log(require('child_process').execSync('echo child').toString().trim());
    fs.watch('.', () => { console.log('watched'); process.exit(); });
    new Worker("require('fs').writeFileSync('file', '')", {eval: true});
});
""")
    assert user.motte("run", need("node"), "job.js").stdout == "served\nchild\nwatched\n"


def test_the_jvm(user):
    user.write("Job.java", """class Job { public static void main(String[] words) throws Exception {
        java.net.InetAddress.getLocalHost();
        javax.net.ssl.SSLContext.getDefault();
        java.nio.channels.Selector.open();
        System.out.println(System.getProperty("user.home"));
        System.exit(new ProcessBuilder("echo", "child").inheritIO().start().waitFor()); } }""")
    done = user.sh(f"{need('javac')} Job.java && java Job")
    assert done.stdout == f"{user.home}\nchild\n"


def test_compilers_and_debuggers(user):
    user.write("a.c", "int twice(int n) { return 2 * n; }\n"
                      "int main(void) { return twice(21) - 42; }")
    done = user.sh(f"""set -e; gcc -g a.c; gcc -fsanitize=address a.c -o checked; ./checked
        {need('gdb')} -batch -ex 'break twice' -ex run -ex 'print n' ./a.out
        {need('strace')} -f sh -c ./a.out""")
    assert "$1 = 21" in done.stdout and 'execve("./a.out"' in done.stderr
    assert "randomization" not in done.stderr


def test_chromium(user):
    """Its own sandbox needs namespaces, which a box refuses."""
    user.write("page.html", "<script>document.write(6 * 7, ' drawn')</script>")
    done = user.motte("run", need("chromium"), "--headless", "--no-sandbox", "--disable-gpu",
                      "--disable-background-networking", "--dump-dom", "page.html")
    assert "42 drawn" in done.stdout


@pytest.mark.parametrize("name, arguments, refusal", [
    ("unshare", [0x10000000], errno.EPERM),
    ("setns", [-1, 0], errno.EPERM),
    ("clone3", [0, 0], errno.ENOSYS),
    ("io_uring_setup", [0, 0], errno.ENOSYS),
    ("keyctl", [999], errno.ENOSYS),
    ("pidfd_getfd", [-1, 0, 0], errno.ENOSYS),
    ("ioctl", [-1, 0x5412], errno.EPERM),
    ("ioctl", [-1, 0x5412 | 1 << 32], errno.EPERM),
    ("ioctl", [-1, 0x541C], errno.EPERM),
    ("socket", [40, 1, 0], errno.ENOSYS),
    ("socket", [38 | 1 << 32, 5, 0], errno.ENOSYS),
    ("socket", [16, 3, 12], errno.ENOSYS),
], ids=["user namespace", "setns", "clone3", "io_uring", "keyrings", "pidfd_getfd", "TIOCSTI",
        "TIOCSTI with high bits", "TIOCLINUX", "vsock", "AF_ALG", "netfilter"])
def test_refused_calls(user, name, arguments, refusal):
    """The control: outside, the call reaches the kernel, which gives another answer."""
    number = user.host("gcc", "-E", "-P", "-include", "sys/syscall.h", "-", input=f"SYS_{name}")
    code = SYSCALL.format([int(number.stdout), *arguments])
    assert int(user.python(code).stdout) == refusal
    assert int(user.host("python3", "-c", code).stdout) != refusal


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the second ABIs are those of x86-64")
@pytest.mark.parametrize("call", ['"int $0x80" :: "a"(20)',
                                  '"syscall" :: "a"(0x40000027) : "rcx", "r11"'],
                         ids=["i386", "x32"])
def test_other_abis_are_fatal(user, call):
    user.write("a.c", f"int main(void) {{ __asm__ volatile({call}); return 0; }}")
    user.host("gcc", "a.c")
    assert user.host("./a.out", status=None).returncode in (0, -11)  # -11: a kernel without i386
    if user.host("./a.out", status=None).returncode == 0:
        user.motte("run", "./a.out", status=128 + 31)


def test_every_program_is_recorded_however_it_is_started(user):
    user.write("a.py", """
import os, subprocess
subprocess.run(["env", "echo", "by-path-search"])
fd = os.memfd_create("m", 0)
os.write(fd, open("/bin/echo", "rb").read())
os.symlink(f"/proc/self/fd/{fd}", "/tmp/link")
for path in (f"/proc/self/fd/{fd}", "/tmp/link"):
    subprocess.run([path, "by-" + path[1:4]], pass_fds=[fd])
os.execve(fd, ["echo", "by-descriptor"], {})
""")
    printed = user.motte("run", "python3", "a.py").stdout.split()
    assert len(printed) == 4
    assert [event["argv"][-1] for event in user.events("exec")] == ["a.py", printed[0], *printed]


def test_an_account_that_is_not_local_has_its_name_from_the_environment(user):
    local = {0: "motte"} | {each.pw_uid: each.pw_name for each in pwd.getpwall() if each.pw_uid}
    for given, name in ("kim", "kim"), ("x:x:0:0", "motte"):
        user.env["USER"] = given
        assert user.sh("whoami").stdout.strip() == local.get(os.geteuid(), name)
