"""What it adds to a start to keep the workspace's secrets out."""
import itertools
import subprocess
from pathlib import Path
from typing import Callable

from box import TREE_FILES
from harness import Bench, Command, row

TOKEN = "ghp_madeUpTokenValue1234567890abcdef"
SETTINGS = "".join(f"OPTION_{i}=value-{i}\n" for i in range(20)) + (
    f"API_TOKEN={TOKEN}\nDATABASE_URL=postgres://app:made-up@db.example.com/app\n")


def system_calls(bench: Bench, command: Command) -> int:
    """Of all its processes. Unlike a time, this is the same on a busy machine."""
    log = bench.top / "calls"
    subprocess.run(["strace", "-f", "-c", "-o", str(log), *command], env=bench.env, check=True,
                   stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    return int(log.read_text().splitlines()[-1].split()[3])


def compare(bench: Bench, what: str, commands: list[Command], rounds: int) -> None:
    """For the peer, the same file has a name that motte does not know."""
    turns = itertools.cycle([("plain.txt", ".env"), (".env", "plain.txt")])
    Path("plain.txt").write_text(SETTINGS)

    def rename() -> None:
        old, new = next(turns)
        Path(old).rename(new)

    ours, theirs = bench.race(commands, rounds, rename)
    row(what, ours, "with nothing to keep out", theirs, 1.05)
    counts = []
    for command in commands:
        rename()
        counts.append(system_calls(bench, command) / 1000)
    row("its system calls, in thousands", counts[0], "the same", counts[1], 1.05)
    Path("plain.txt").unlink()


def secrets(bench: Bench) -> None:
    """The peer brokers an ordinary word, for which motte does not search."""
    bench.env.update(TOKEN=TOKEN, WORD="ordinary")
    brokered = [bench.box("--secret", f"{name}@example.com", "/bin/true")
                for name in ("TOKEN", "WORD")]
    for name, files, rounds in [("small", 20, 200), ("large", TREE_FILES, 20)]:
        bench.enter(name, files)
        compare(bench, f"{files:,} files and a .env", [bench.box("/bin/true")] * 2, rounds)
        compare(bench, "the same, with a secret", brokered, rounds)
    del bench.env["TOKEN"], bench.env["WORD"]


PARTS: dict[str, Callable[[Bench], None]] = {"secrets": secrets}
