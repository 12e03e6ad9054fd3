"""Runs commands turn by turn, and prints a row for each comparison."""
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable, NamedTuple, Optional

Command = list[str]

PLAIN_BUBBLEWRAP = ("/usr/bin/bwrap --unshare-all --die-with-parent --new-session "
                    "--ro-bind /usr /usr --ro-bind /etc /etc --symlink usr/bin /bin "
                    "--symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev "
                    "--tmpfs /tmp /bin/true").split()


class Row(NamedTuple):
    what: str
    ours: float
    peer: str
    theirs: float
    most: Optional[float]


PRINTED: list[Row] = []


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


def peak_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def heading(title: str, unit: str) -> None:
    print(f"\n{title:34} {unit:>8}  {'peer':28} {unit:>8}  ratio  target", flush=True)


def row(what: str, ours: float, peer: str, theirs: float, most: Optional[float] = None,
        least: Optional[float] = None) -> None:
    PRINTED.append(Row(what, ours, peer, theirs, most))
    ratio = ours / theirs
    verdict = ""
    if most is not None:
        verdict = f"{'met' if ratio <= most else 'MISSED'}: {most:.2f}"
    if least is not None:
        verdict = f"{'met' if ratio >= least else 'MISSED'}: {least:.2f} or more"
    print(f"{what:34} {ours:8.2f}  {peer:28} {theirs:8.2f}  {ratio:5.2f}  {verdict}", flush=True)
