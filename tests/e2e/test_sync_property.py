"""Seeded chance: both sides write while motte applies, syncs, rewinds and is killed.

Each side writes lines with words of its own, so each can be looked for afterwards. The two also
edit far-apart lines of the same files. `make test` takes a few turns, and `make soak` many.
"""
import contextlib
import itertools
import os
import re
import signal
import threading
import time
from pathlib import Path

import pytest

from alongside import Running, host_state
from conftest import SOAK, wait_for
from folders import assert_sound, repository

SHARED = ["a", "d/b"]
TEXT = "host\n" + ".\n" * 9 + "box\n"

# None of these loses a word. A commit takes only a file of its own, so no two commits conflict.
EDITS = ["echo {word} >> {side}-log", "mkdir -p {side}/{n}; echo {word} > {side}/{n}/{word}",
         "echo {word} > {side}-{word}.tmp; mv {side}-{word}.tmp {side}-{word}",
         "mkdir -p {side}/{n}; mv {side}/{n} {side}/{word}; echo {word} > {side}/{word}/f"]
MERGED = ["sed -i '/^{side}$/a {word}' {shared}"]
COMMITS = ["echo {word} > {side}-c{word}; git add {side}-c{word}; git commit -qm {word} {side}-c{word}"]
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


def kill_server(box):
    pid = box.process.pid
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with contextlib.suppress(OSError):
            if Path(f"/proc/{child}/comm").read_text() == "motte-workspace\n":
                os.kill(int(child), signal.SIGKILL)


@pytest.mark.parametrize("turn", range(40 if SOAK else 2))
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

    def interrupt():
        time.sleep(chance.random() * 0.15)
        kill_server(box)

    def converged():
        exchange()
        return box.state() == host_state(user)

    for _ in range(4):
        # A program that reads a file and then replaces it would lose a racing edit in any folder.
        with box.held():
            host.write(EDITS + MERGED * 2 + COMMITS * 2)
            guest.write(EDITS + MERGED * 2 + COMMITS * 2)
        together(lambda: host.write(EDITS, 8), lambda: guest.write(EDITS, 8), exchange,
                 *[interrupt] * (chance.random() < 0.4))
        if chance.random() < 0.5:
            wait_for(converged)
            mark, kept = box.motte("checkpoint").stdout.strip().split("@")[1], set(guest.written)
            guest.write(EDITS + COMMITS)
            together(lambda: host.write(EDITS, 8), exchange)
            together(lambda: host.write(EDITS, 8), lambda: box.motte("rewind", mark))
            guest.written = kept

    with contextlib.suppress(AssertionError):
        wait_for(converged)
    assert box.state() == host_state(user), [box.motte(command, status=None).stderr
                                             for command in ("sync", "apply")]
    found = user.host("sh", "-c", LOOK).stdout
    assert (words(found, "host"), words(found, "box")) == (host.written, guest.written)
    assert_sound(user)
    box.process.kill()
    box.process.wait()
    assert user.runs()[0]["pending"] == 0 and not list(user.work.rglob(".motte-*"))
