"""What a box costs: its start, a tool's call, a compilation, the supervisor's memory."""
import os
import shutil
import subprocess

from harness import Bench, peak_mib, row
from tree import TREE_FILES


def start(bench: Bench) -> None:
    bench.enter("small", 20)
    bare, copied, same, least = bench.race(
        [bench.box("--inputs", "none", "/bin/true"), bench.box("/bin/true"),
         bench.bubblewrap(True), bench.bubblewrap(False)], 200)
    row("start, --inputs none", bare, "bubblewrap, same mounts", same, 1.0)
    row("", bare, "plain bubblewrap", least)
    row("start, copy_in of 20 files", copied, "bubblewrap, same mounts", same, 1.5)
    row("", copied, "plain bubblewrap", least)


def process(bench: Bench) -> None:
    bench.enter("small", 20)
    for what, flags in [("--inputs none", ["--inputs", "none"]), ("copy_in of 20 files", [])]:
        ours, container = bench.race([bench.box("--boundary", "process", *flags, "/bin/true"),
                                      bench.box(*flags, "/bin/true")], 100)
        row(f"process, {what}", ours, "container", container, 1.0)


def tool(bench: Bench) -> None:
    calls = 20
    bench.enter("small", 20)
    loop = ["sh", "-c", f"for i in $(seq {calls}); do /bin/true; done"]
    commands = [bench.box(*loop), bench.bubblewrap(True)]
    for name, sandbox in [("plain", "{}"), ("rules", "{network: {allow: [docs.example.com]}}")]:
        policy = bench.top / f"{name}.yaml"
        policy.write_text("sandbox: {tools: {'true': {sandbox: %s}}}" % sandbox)
        commands.append(bench.box("-p", str(policy), *loop))
    direct, peer, plain, with_rules = bench.race(commands, 30)
    for what, took in [("a tool's call: time added", plain), ("the same, with rules", with_rules)]:
        row(what, (took - direct) / calls, "bubblewrap, same mounts", peer, 1.5)


def compiling(bench: Bench, inputs: str = "copy_in") -> None:
    os.chdir(shutil.copytree(bench.top.parent / "source", bench.top / f"source-{inputs}"))
    # Without CC, meson would use ccache, whose cache lasts only outside the box.
    build = ["/bin/sh", "-c",
             "CC=cc meson setup out && ninja -C out motte motte-guest && rm -r out"]
    inside, outside = bench.race([bench.box("--inputs", inputs, *build), build], 5)
    row(f"compile motte, {inputs}", inside, "outside", outside, 1.10)


def memory(bench: Bench) -> None:
    for name, files in [("small", 20), ("large", TREE_FILES)]:
        bench.enter(name, files)
        command = bench.box("sh", "-c", "for i in $(seq 200); do /bin/true; done; echo; cat")
        with subprocess.Popen(command, env=bench.env, stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as box:
            assert box.stdout
            box.stdout.readline()
            peak = peak_mib(box.pid)
        row(f"supervisor's peak MiB, {files} files", peak, "the most allowed", 5, 1.0)


PARTS = {"start": start, "tool": tool, "compile": compiling, "memory": memory, "process": process}
