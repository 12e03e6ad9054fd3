"""Seeded chance: both sides write while motte applies, syncs, rewinds and is killed.

Each side writes lines with words of its own, so each can be looked for afterwards. The two also
edit far-apart lines of the same files. `make test` takes a few turns, and `make soak` many.
"""
import itertools
import os
import re
import signal
import threading
import time
from pathlib import Path

import pytest

from alongside import Running, host_state
from conftest import SOAK
from folders import assert_sound, repository

SHARED = ["a", "d/b"]
TEXT = "host\n" + ".\n" * 9 + "box\n"

# None of these loses a word. A commit takes only a file of its own, so no two commits conflict.
EDITS = ["echo {word} >> {side}-log", "mkdir -p {side}/{n}; echo {word} > {side}/{n}/{word}",
         "echo {word} > {side}-{word}.tmp; mv {side}-{word}.tmp {side}-{word}",
         "mkdir -p {side}/{n}; mv {side}/{n} {side}/{word}; echo {word} > {side}/{word}/f"]
MERGED = ["sed -i '/^{side}$/a {word}' {shared}"]
COMMITS = ["echo {word} > {side}-c{word}; git add {side}-c{word}; "
           "git commit -qm {word} {side}-c{word}"]
LOOK = "find . -name .git -prune -o -type f -exec cat {} +"


def words(text, side):
    return set(re.findall(rf"\b{side}\d+\b", text))


class Writer:
    def __init__(self, side, run, chance):
        self.side, self.run, self.chance = side, run, chance
        self.numbers = itertools.count()
        self.written = set()

    def write(self, choices, count=3):
        scripts = []
        for _ in range(count):
            word = f"{self.side}{next(self.numbers)}"
            self.written.add(word)
            scripts.append(self.chance.choice(choices).format(
                side=self.side, word=word, n=self.chance.randrange(3),
                shared=self.chance.choice(SHARED)))
        self.run("; ".join(scripts))


def together(*jobs):
    errors = []

    def guarded(job):
        try:
            job()
        except BaseException as error:
            errors.append(error)
    threads = [threading.Thread(target=guarded, args=[job]) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not errors, errors


def kill(box, chance):
    """Kills the run's supervisor at any moment, and half the time the workspace server with it."""
    pid = box.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    [server] = [int(child) for child in children
                if Path(f"/proc/{child}/comm").read_text() == "motte-workspace\n"]
    time.sleep(chance.random() * 0.25)
    for victim in chance.choice([[pid], [server, pid]]):
        os.kill(victim, signal.SIGKILL)
    box.process.wait()


@pytest.mark.parametrize("turn", range(12 if SOAK else 2))
@pytest.mark.parametrize("inputs", ["copy_in", "live"])
def test_no_word_is_lost_and_the_trees_converge(user, chance, inputs, turn):
    repository(user, dict.fromkeys(SHARED, TEXT))
    box = Running(user, "--inputs", inputs)
    host = Writer("host", lambda script: user.host("sh", "-ec", script), chance)
    guest = Writer("box", box.sh, chance)

    def exchange():
        """A command may refuse while a file is changing, but it must then change nothing."""
        for command in chance.sample(["sync", "apply"], 2):
            box.motte(command, status=None)

    def converge():
        said = [box.motte(command, status=None).stderr for command in ["sync", "apply"] * 2]
        assert box.state() == host_state(user), said

    def found():
        text = user.host("sh", "-c", LOOK).stdout
        return words(text, "host"), words(text, "box")

    for _ in range(3):
        # A program that reads a file and then replaces it would lose a racing edit in any folder.
        with box.held():
            host.write(EDITS + MERGED * 2 + COMMITS * 2)
            guest.write(EDITS + MERGED * 2 + COMMITS * 2)
        together(lambda: host.write(EDITS, 8), lambda: guest.write(EDITS, 8), exchange)
        if chance.random() < 0.5:
            converge()
            mark, kept = box.motte("checkpoint").stdout.strip().split("@")[1], set(guest.written)
            guest.write(EDITS + COMMITS)
            together(lambda: host.write(EDITS, 8), exchange)
            together(lambda: host.write(EDITS, 8), lambda: box.motte("rewind", mark))
            guest.written = kept
            converge()
    converge()
    assert found() == (host.written, guest.written)

    with box.held():
        guest.write(EDITS + MERGED + COMMITS, 8)
        host.write(EDITS + MERGED, 8)
    together(lambda: host.write(EDITS, 8), exchange, lambda: kill(box, chance))
    box.motte("apply", "--merge")
    assert found() == (host.written, guest.written)
    assert_sound(user)
