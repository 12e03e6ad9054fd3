"""How soon `motte browser` is ready."""
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from typing import Callable

from harness import Bench, row

ROUNDS = 15
QUESTION = json.dumps({"id": 1, "method": "Browser.getVersion"}).encode() + b"\0"
OPTIONS = ("--headless --remote-debugging-pipe --no-sandbox --disable-gpu --no-first-run "
           "--disable-background-networking --disable-component-update --disable-extensions "
           "--disable-field-trial-config --password-store=basic --window-size=1280,900 "
           "'--host-resolver-rules=MAP * ~NOTFOUND'")  # so that it too reaches nobody


def first_word(bench: Bench, command: list[str], question: bytes = b"") -> float:
    """Milliseconds until it speaks. Chromium ends with its input, and motte at a signal."""
    start = time.perf_counter()
    with subprocess.Popen(command, env=bench.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as process:
        assert process.stdin and process.stdout
        os.write(process.stdin.fileno(), question)
        assert os.read(process.stdout.fileno(), 4096), f"{command} said nothing"
        took = time.perf_counter() - start
        if not question:
            process.terminate()
        process.communicate()
    time.sleep(0.2)  # for Chromium's helpers to end
    return took * 1000


def bare(bench: Bench) -> float:
    """Its profile is new and in memory, as a box's is."""
    profile = tempfile.mkdtemp(dir="/dev/shm")
    try:
        return first_word(bench, ["sh", "-c", f"exec chromium {OPTIONS} --user-data-dir={profile} "
                                  "about:blank 3<&0 4>&1 </dev/null >&2"], QUESTION)
    finally:
        shutil.rmtree(profile, ignore_errors=True)


def browser(bench: Bench) -> None:
    """Chromium is ready when it answers on its pipe, and motte when it prints the endpoint."""
    if not shutil.which("chromium", path=bench.env["PATH"]):
        print("browser: chromium is not installed")
        return
    bench.enter("browser", 20)
    ours = [bench.motte, "browser", "--site", "https://portal.example.com"]
    rounds = [(first_word(bench, ours), bare(bench)) for _ in range(ROUNDS + 1)]
    boxed, alone = map(statistics.median, zip(*rounds[1:]))
    row("browser, ready", boxed, "bare Chromium", alone, 1.3)


PARTS: dict[str, Callable[[Bench], None]] = {"browser": browser}
