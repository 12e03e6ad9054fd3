"""The user's terminal works in a box, and a program that lacks a host path gets the right hint."""
import re
import shlex
import shutil
import subprocess

import pytest

import images
import microvm
from conftest import need

RAN = "#!/bin/sh\necho ran\n"
TERM = "xterm-made-up"


def flags_in(done):
    """The flags that the hints name, as a shell would pass them."""
    return [word for fix in re.findall(r"(?:add|without) (--.*)", done.stderr)
            for word in shlex.split(fix)]


def follow_hint(user, script, expected, *flags, **options):
    """The script does not work, the hints name just `expected`, and with that it works."""
    done = user.sh(f"{script}; true", *flags, **options)
    assert done.stdout != "ran\n" and flags_in(done) == expected.split(), done.stderr
    done = user.sh(script, *flags, *expected.split(), **options)
    assert (done.stdout, flags_in(done)) == ("ran\n", [])


def later(command):
    """As an agent starts a program: in no shell's script, and long after the run's command."""
    return f"echo {shlex.quote(command)} > ~/later; sh ~/later"


def behind(user, boundary):
    return microvm.make_ready(user) if boundary == "microvm" else ["--boundary", boundary]


def install(user, prefix, *signs):
    for sign in signs:
        (user.home / prefix / sign).mkdir(parents=True)
    return user.write(user.home / prefix / "bin/python3", RAN, 0o755)


def make_venv(user, name, python):
    user.write(f"{name}/pyvenv.cfg", f"home = {python.parent}\n")
    user.write(f"{name}/bin/tool", f"#!{user.work}/{name}/bin/python\n", 0o755)
    (user.work / name / "bin/python3").symlink_to(python)
    (user.work / name / "bin/python").symlink_to("python3")


def compile_terminal(user, folder):
    source = user.write(user.top / "entry", f"{TERM}|made up,\n colors#77, use=vt100,\n")
    folder.mkdir(exist_ok=True)
    user.host(need("tic"), "-o", folder, source)
    return folder / "x" / TERM


@pytest.mark.parametrize("variable, boundary", [
    (None, "container"), ("TERMINFO", "container"), ("TERMINFO_DIRS", "container"),
    (None, "process"), (None, "gvisor"), (None, "microvm")])
def test_the_terminals_entry_reaches_the_box(user, variable, boundary):
    folder = user.home / ("app" if variable else ".terminfo")
    compile_terminal(user, folder)
    user.write(folder / "x/other", "private")
    env = {"TERM": TERM, **({variable: str(folder)} if variable else {})}
    done = user.sh(f"tput colors; tput -T vt100 cols; ls $TERMINFO/x; ! cat {folder}/x/other",
                   *behind(user, boundary), env=env)
    assert done.stdout.split() == ["77", "80", TERM]


def test_an_image_gets_the_entry_that_it_lacks(user):
    image = user.write(user.top / "image.tar",
                       images.tar(*images.system(), *images.program("tput")))
    compile_terminal(user, user.home / ".terminfo")
    for name, colours in ((TERM, "77\n"), ("xterm-256color", "256\n")):
        assert user.sh("tput colors", "--image", image, env={"TERM": name}).stdout == colours


def test_only_an_entry_of_the_users_own_is_passed(user):
    def passed(*flags, **env):
        return user.sh("echo $TERMINFO", *flags, env={"TERM": TERM, **env}).stdout.strip()

    entry = compile_terminal(user, user.home / ".terminfo")
    assert passed() and not passed(TERM="vt100")
    assert not passed("--hide", "~/.terminfo") and not passed("--write", "~/.terminfo")
    shutil.copytree(user.home / ".terminfo", user.work / "terminfo")
    entry.write_text("made-up secret")
    assert not passed() and not passed(TERMINFO=str(user.work / "terminfo"))


@pytest.mark.parametrize("prefix, signs", [
    ("miniconda3/envs/work", ["conda-meta"]), (".pyenv/versions/3.12.1", ["lib", "include"])])
def test_a_virtual_environment_names_its_installation(user, prefix, signs):
    make_venv(user, "env", install(user, prefix, *signs))
    follow_hint(user, later("env/bin/tool"), f"--read ~/{prefix}")
    for program in ("env/bin/python", "env/bin/tool"):
        assert flags_in(user.motte("run", "-q", program, status=127)) == ["--read", f"~/{prefix}"]


@pytest.mark.parametrize("boundary", ["container", "gvisor"])
def test_the_usual_virtual_environment_is_named_at_the_start_and_once(user, boundary):
    python = install(user, ".local/share/uv/python/cpython-3.12.1", "lib", "include")
    alias = python.parents[2] / "cpython-3.12"
    alias.symlink_to("cpython-3.12.1")
    make_venv(user, ".venv", alias / "bin/python3")
    follow_hint(user, ".venv/bin/python", "--read ~/.local/share/uv/python/cpython-3.12",
                "--boundary", boundary)
    assert "the virtual environment .venv needs" in user.motte("start").stderr


def test_a_copied_python_needs_the_original(user):
    make_venv(user, "env", install(user, "conda", "conda-meta"))
    (user.work / "env/bin/python").unlink()
    shutil.copy("/bin/false", user.work / "env/bin/python")
    assert flags_in(user.motte("run", "env/bin/python", status=1)) == ["--read", "~/conda"]


@pytest.mark.parametrize("script, boundary", [
    (later("python3 -c ''"), "container"), (later("./script"), "container"),
    *((later("python3 -V"), boundary) for boundary in ("process", "gvisor", "microvm"))])
def test_a_name_that_is_another_program_in_the_box(user, script, boundary):
    shim = user.write(user.home / ".pyenv/shims/python3", RAN, 0o755)
    user.write("script", "#!/usr/bin/env python3\n", 0o755)
    follow_hint(user, script, "--read ~/.pyenv", *behind(user, boundary),
                env={"PATH": f"{shim.parent}:/usr/bin:/bin"})


@pytest.mark.parametrize("script", [later("env made-up"), "bash -c \"eval 'cd . && A=1 made-up'\""])
def test_a_name_that_the_box_lacks(user, script):
    for name in (".nvm/versions/node/v22/lib/x", ".other/bin/x"):
        user.write(user.home / name, RAN, 0o755)
    tool = user.write(user.home / ".nvm/versions/node/v22/bin/made-up", RAN, 0o755)
    follow_hint(user, script, "--read ~/.nvm/versions/node/v22",
                env={"PATH": f"{user.home}/.other/bin:{tool.parent}:/usr/bin:/bin"})


def test_a_link_on_path_brings_its_target_and_not_the_login_beside_it(user):
    make_venv(user, "../.local/pipx/venvs/tool", install(user, "conda", "conda-meta"))
    tool = user.home / ".local/pipx/venvs/tool/bin/tool"
    tool.write_text(f"#!{tool.parent}/python\n")
    user.write(user.home / ".tool/lib/token")
    (user.home / ".tool/bin").mkdir()
    (user.home / ".tool/bin/tool").symlink_to(tool)
    follow_hint(user, "tool", "--read ~/.tool/bin --read ~/.local/pipx/venvs/tool --read ~/conda",
                env={"PATH": f"{user.home}/.tool/bin:/usr/bin:/bin"})


@pytest.mark.parametrize("where", ["rpath", "variable", "loader"])
def test_a_library_or_a_loader_in_a_host_folder(user, where):
    folder = user.write(user.home / "vendor/notes.txt").parent
    user.write("say.c", '#include <stdio.h>\nvoid say(void) { puts("ran"); }')
    user.write("main.c", "void say(void); int main(void) { say(); }")
    user.host(need("cc"), "-shared", "-fPIC", "-o", folder / "libsay.so", "say.c")
    shutil.copy(re.search(r"/\S+/ld-\S+", subprocess.getoutput("ldd /bin/sh"))[0], folder / "ld.so")
    link, expected, env = {
        "rpath": (["-lsay", f"-Wl,-rpath,{folder}"], "--read ~/vendor/libsay.so", {}),
        "variable": (["-lsay"], "--read ~/vendor --env LD_LIBRARY_PATH",
                     {"LD_LIBRARY_PATH": str(folder)}),
        "loader": (["say.c", f"-Wl,-dynamic-linker,{folder}/ld.so"], "--read ~/vendor/ld.so", {}),
    }[where]
    user.host("cc", "-o", "main", "main.c", "-L", folder, *link)
    follow_hint(user, later("./main"), expected, env=env)


def test_a_box_cannot_choose_what_is_suggested(user):
    private = [user.write(user.home / name, RAN, 0o755) for name in (
        ".ssh/id_ed25519", "clients/deploy", "project/bin/run", ".cloud/bin/login", ".local/bin/x")]
    for name in ("project/lib/a", "project/include/a", "project/.git/HEAD", ".cloud/lib/a",
                 ".cloud/include/a", ".local/lib/a", ".local/include/a"):
        user.write(user.home / name)

    def attempts(targets):
        for number, target in enumerate(targets):
            user.write(f"d/script{number}", f"#!{target}\n", 0o755)
            (user.work / f"d/link{number}").unlink(missing_ok=True)
            (user.work / f"d/link{number}").symlink_to(target)
        return flags_in(user.sh(f"for p in d/* {' '.join(map(str, targets))}; do $p; done; true"))

    assert attempts(private) == []
    assert flags_in(user.motte("run", "d/script0", status=127)) == []
    assert attempts([install(user, "conda", "conda-meta")]) == ["--read", "~/conda"]


def test_a_link_cannot_dress_a_folder_up_as_a_toolchain(user):
    private = user.write(user.home / "clients/deploy", RAN, 0o755).parent
    user.write("main.c", "int main(void) { return 0; }")
    user.host(need("cc"), "-shared", "-o", private / "liba.so", "main.c")
    user.host("cc", "-o", "main", "main.c", "-L", private, "-Wl,--no-as-needed", "-la",
              f"-Wl,-rpath,{user.work}/env/lib")
    user.write("env/conda-meta/history")
    for name in ("env/lib", "env/bin"):
        (user.work / name).symlink_to(private)
    done = user.sh("deploy; ./main; true", env={"PATH": f"{user.work}/env/bin:/usr/bin:/bin"})
    assert flags_in(done) == ["--read", "~/clients/liba.so"]


def test_no_hint_names_a_hidden_path(user):
    python = install(user, "conda", "conda-meta")
    make_venv(user, ".venv", python)
    (user.work / "data").symlink_to(user.write(user.home / "data/a").parent)
    env = {"PATH": f"{python.parent}:/usr/bin:/bin"}
    script = "python3 -c ''; .venv/bin/tool"
    assert flags_in(user.sh(script, env=env, status=127))[1::2] == ["~/conda", "~/data"]
    assert flags_in(user.sh(script, "--hide", "~/conda", "--hide", "~/data", env=env,
                            status=127)) == []


def test_a_link_that_a_box_has_made_is_not_suggested(user):
    user.write(user.home / "data/a")
    assert flags_in(user.sh("ln -s ~/data data; false", "--inputs", "direct", status=1)) == []
    assert flags_in(user.sh("false", status=1)) == ["--read", "~/data"]


def test_no_hint_is_for_a_program_that_the_box_has_its_own_of(user):
    python = install(user, "conda", "conda-meta")
    env = {"PATH": f"{python.parent}:/usr/bin:/bin"}
    user.write("own/python3", RAN, 0o755)
    assert user.sh("PATH=$PWD/own python3; /usr/bin/python3 -c ''", env=env).stderr == ""
    image = user.write(user.top / "image.tar", images.tar(*images.system()))
    make_venv(user, ".venv", python)
    assert flags_in(user.sh("python3", "--image", image, env=env, status=127)) == []
    assert flags_in(user.sh("python3 -c ''", env=env)) == ["--read", "~/conda"]
