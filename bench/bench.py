"""usage: bench.py MOTTE [PART]...

Times motte beside its peers, turn by turn in one run, and prints the ratios of their medians.
The parts are start, tree, compile and memory. Root measures as an ordinary user, then as itself.
"""
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, Optional

SOURCE = Path(__file__).resolve().parents[1]
ORDINARY_USER = 54321
TREE_FILES = 50_000

Command = list[str]


class Bench:
    def __init__(self, top: Path) -> None:
        self.top = top
        self.motte = str(top.parent / "motte")
        self.env = {"HOME": str(top), "PATH": "/usr/bin:/bin"}
        (top / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n")

    def output(self, command: Command) -> str:
        return subprocess.run(command, env=self.env, check=True, text=True,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).stdout

    def box(self, *words: str) -> Command:
        return [self.motte, "run", "-q", *words]

    def once(self, command: Command) -> float:
        silence = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]
        start = time.perf_counter()
        pid = os.posix_spawn(command[0], command, self.env, file_actions=silence)
        _, status = os.waitpid(pid, 0)
        took = time.perf_counter() - start
        if status:
            sys.exit(f"{command} failed with wait status {status}")
        return took * 1000

    def race(self, commands: list[Command], rounds: int,
             before: Optional[Callable[[], object]] = None) -> list[float]:
        """Median milliseconds. The first round warms the caches, and is not counted."""
        times: list[list[float]] = [[] for _ in commands]
        for _ in range(rounds + 1):
            for samples, command in zip(times, commands):
                if before:
                    before()
                samples.append(self.once(command))
                time.sleep(0.01)  # lets the kernel finish with one's namespaces before the next
        return [statistics.median(samples[1:]) for samples in times]

    def enter(self, name: str, files: int) -> None:
        """Makes a git repository of small files, and goes there."""
        folder = self.top / name
        folder.mkdir(exist_ok=True)
        os.chdir(folder)
        if (folder / ".git").exists():
            return
        for i in range(files):
            path = folder / f"d{i // 1000}" / f"e{i // 25}" / f"f{i}.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"file {i}\n" * 20)
        time.sleep(1.1)  # else git must read again every file that is as new as its index
        self.output(["sh", "-c", "git init -q && git add . && git -c gc.auto=0 commit -qm files && "
                     "git repack -qad"])

    def bubblewrap(self, same_mounts: bool) -> Command:
        command = ["/usr/bin/bwrap", "--unshare-all", "--proc", "/proc", "--dev", "/dev"]
        for link in filter(os.path.islink, ["/bin", "/sbin", "/lib", "/lib64"]):
            command += ["--symlink", os.readlink(link), link]
        if not same_mounts:
            return command + ["--ro-bind", "/usr", "/usr", "--tmpfs", "/tmp", "/bin/true"]
        table = self.output(self.box("--inputs", "none", "cat", "/proc/self/mounts"))
        for _, path, kind, *_ in map(str.split, table.splitlines()):
            if path == "/" or path.startswith(("/proc", "/dev", "/.motte")):
                continue
            command += ["--tmpfs", path] if kind == "tmpfs" else ["--ro-bind", path, path]
        return command + ["/bin/true"]


def row(what: str, ours: float, peer: str, theirs: float, target: Optional[float]) -> None:
    ratio = ours / theirs
    verdict = "" if target is None else f"{'met' if ratio <= target else 'MISSED'}: {target:.2f}"
    print(f"{what:34} {ours:8.2f}  {peer:28} {theirs:8.2f}  {ratio:5.2f}  {verdict}", flush=True)


def start(bench: Bench) -> None:
    bench.enter("small", 20)
    bare, copied, same, least = bench.race(
        [bench.box("--inputs", "none", "/bin/true"), bench.box("/bin/true"),
         bench.bubblewrap(True), bench.bubblewrap(False)], 200)
    row("start, --inputs none", bare, "bubblewrap, same mounts", same, 1.0)
    row("", bare, "bubblewrap, /usr only", least, None)
    row("start, copy_in of 20 files", copied, "bubblewrap, same mounts", same, 1.5)
    row("", copied, "bubblewrap, /usr only", least, None)


def tree(bench: Bench) -> None:
    bench.enter("small", 20)
    [small] = bench.race([bench.box("/bin/true")], 50)
    bench.enter("large", TREE_FILES)
    commands = [bench.box("/bin/true"), ["/usr/bin/git", "status"]]
    for what, before in [("50,000 files: time added", None),
                         ("the same, one file edited", Path("d25/e1000/f25000.txt").touch)]:
        large, status = bench.race(commands, 20, before)
        row(what, large - small, "git status", status, 2.0)


def compiling(bench: Bench) -> None:
    os.chdir(shutil.copytree(bench.top.parent / "source", bench.top / "source"))
    build = ["/bin/sh", "-c", "meson setup out && ninja -C out motte motte-guest && rm -r out"]
    inside, outside = bench.race([bench.box(*build), build], 5)
    row("compile motte", inside, "outside", outside, 1.10)


def memory(bench: Bench) -> None:
    for name, files in [("small", 20), ("large", TREE_FILES)]:
        bench.enter(name, files)
        command = bench.box("sh", "-c", "for i in $(seq 200); do /bin/true; done; echo; cat")
        with subprocess.Popen(command, env=bench.env, stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as box:
            assert box.stdout
            box.stdout.readline()
            status = Path(f"/proc/{box.pid}/status").read_text()
        peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
        row(f"supervisor's peak MiB, {files} files", peak, "the most allowed", 5, 1.0)


def measure(top: Path, user: int, parts: list[str]) -> None:
    top.mkdir()
    os.chown(top, user, -1)
    if os.fork():
        if os.wait()[1]:
            sys.exit(1)
        return
    if user != os.geteuid():
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    print(f"\n{'as root' if user == 0 else 'as an ordinary user':34} {'ms':>8}  {'peer':28} "
          f"{'ms':>8}  ratio  target", flush=True)
    try:
        bench = Bench(top)
        for part in (start, tree, compiling, memory):
            if not parts or any(part.__name__.startswith(name[:5]) for name in parts):
                part(bench)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


def main() -> None:
    motte = Path(sys.argv[1]).resolve()
    # Copied, because an ordinary user may not be able to reach the checkout.
    with tempfile.TemporaryDirectory(prefix="motte-bench-", dir="/var/tmp") as name:
        stage = Path(name)
        stage.chmod(0o755)
        for program in ("motte", "motte-guest"):
            shutil.copy(motte.with_name(program), stage)
        shutil.copytree(SOURCE, stage / "source", ignore=shutil.ignore_patterns(".git", "build*"))
        for user in [ORDINARY_USER, 0] if os.geteuid() == 0 else [os.geteuid()]:
            measure(stage / f"home{user}", user, sys.argv[2:])


if __name__ == "__main__":
    main()
