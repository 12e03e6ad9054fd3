"""What a box costs: its start, a tool's call, a compilation, the supervisor's memory."""
import os
import shutil
import subprocess

from harness import PLAIN_BUBBLEWRAP, Bench, peak_mib, row
from tree import TREE_FILES


def start(bench: Bench) -> None:
    bench.enter("small", 20)
    bare, copied, ruled, peer = bench.race(
        [bench.box("--inputs", "none", "/bin/true"), bench.box("/bin/true"),
         bench.box("--allow", "docs.example.com", "/bin/true"), PLAIN_BUBBLEWRAP], 200)
    row("start with no workspace", bare, "plain bubblewrap", peer, 0.9)
    row("start on a copy of 20 files", copied, "plain bubblewrap", peer, 1.2)
    row("the same, with a network rule", ruled, "plain bubblewrap", peer, 1.3)


def programs(bench: Bench) -> None:
    """The box's time includes its start."""
    bench.enter("small", 20)
    script = ["/bin/sh", "-c", "for i in $(seq 2000); do /bin/true; done"]
    inside, outside = bench.race([bench.box(*script), script], 11)
    row("a script of 2,000 programs", inside, "outside a box", outside, 1.12)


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
    commands = [bench.box(*loop), PLAIN_BUBBLEWRAP]
    for name, sandbox in [("plain", "{}"), ("rules", "{network: {allow: [docs.example.com]}}")]:
        policy = bench.top / f"{name}.yaml"
        policy.write_text("sandbox: {tools: {'true': {sandbox: %s}}}" % sandbox)
        commands.append(bench.box("-p", str(policy), *loop))
    direct, peer, plain, with_rules = bench.race(commands, 30)
    for what, took in [("a tool's call: time added", plain), ("the same, with rules", with_rules)]:
        row(what, (took - direct) / calls, "plain bubblewrap", peer, 1.5)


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


PARTS = {"start": start, "programs": programs, "tool": tool, "compile": compiling, "memory": memory,
         "process": process}
