"""usage: run.py BUILD_DIR SECONDS [TARGET]...

Runs each target from its seeds and from what earlier runs have found, a target for each core.
"""
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import SEEDS

build, seconds, *names = sys.argv[1:]
folder = Path(build, "tests/fuzz").resolve()


def fuzz(name):
    corpus = folder / f"{name}.corpus"
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(SEEDS[name]):
        (corpus / f"seed{number}").write_bytes(seed)
    done = subprocess.run(
        [folder / name, corpus, f"-max_total_time={seconds}", "-timeout=25", "-max_len=8192",
         f"-artifact_prefix={folder}/{name}-", *(["-seed=1"] if os.environ.get("CI") else [])],
        stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace")
    last = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", done.stderr)
    if done.returncode or not last:
        print(f"{name} FAILED\n{done.stderr[-6000:]}", flush=True)
        return False
    print(f"{name}: {int(last[1]):,} inputs, {last[2]} edges", flush=True)
    return True


with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count()))) as pool:
    sys.exit(not all(list(pool.map(fuzz, names or SEEDS))))
