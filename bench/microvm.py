"""What the microvm boundary costs, emulated.

The peers are QEMU alone, with no container, on the same guest and the same task. This file plays
the launcher's part for them, as src/lib/proto/microvm.h and src/lib/mux/request.h describe it.
"""
import fcntl
import json
import os
import signal
import socket
import statistics
import struct
import subprocess
import time
from pathlib import Path
from typing import Callable

from harness import Bench, row

QEMU = "/usr/bin/qemu-system-x86_64"
ROUNDS = 7
LABEL_SIZE, REPORT_SIZE = 4096, 512
TIMEOUT = struct.pack("qq", 60, 0)
RESTORE = [{"execute": "qmp_capabilities"},
           {"execute": "migrate-set-capabilities",
            "arguments": {"capabilities": [{"capability": "x-ignore-shared", "state": True}]}},
           {"execute": "migrate-incoming", "arguments": {"uri": "fd:4"}}]


def receive(connection: socket.socket, size: int) -> bytes:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, TIMEOUT)
    data = connection.recv(size, socket.MSG_WAITALL) if size else b""
    if len(data) != size:
        raise EOFError("the bare guest has ended")
    return data


def wake(agent: socket.socket) -> float:
    """Gives the guest /usr and nothing else. Returns when it first answered."""
    steps = b"f/usr\0d\0" + b"".join(b"l%s\0%s\0" % (link, os.readlink(link))
                                     for link in (b"/bin", b"/lib", b"/lib64"))
    agent.sendall(struct.pack("32s24xII8xQ", os.urandom(32), 1000, 1000, len(steps)) + steps)
    receive(agent, 1)
    answered = time.perf_counter()
    agent.sendall(struct.pack("qq", int(time.time()), 0))
    if error := receive(agent, REPORT_SIZE).rstrip(b"\0"):
        raise OSError(error)
    return answered


def mux_numbers(top: Path) -> list[int]:
    """What run_true needs of the mux's headers."""
    program = """#include "lib/mux/request.h"
        int printf(const char *, ...);
        int main(void) { printf("%zu %d %d %d %d", sizeof(struct exec_request_head),
                                FRAME_REQUEST, FRAME_STARTED, FRAME_CREDIT, FRAME_EXITED); }"""
    subprocess.run(["cc", "-xc", "-", "-D_GNU_SOURCE", f"-I{top.parent}/source/src", "-o",
                    top / "numbers"], input=program, text=True, check=True)
    return [int(word) for word in subprocess.check_output(top / "numbers").split()]


def run_true(agent: socket.socket, mux: socket.socket, numbers: list[int]) -> None:
    head_size, requested, started, credit, exited = numbers
    request = struct.pack("4I", 1, 0o22, 1000, 1000).ljust(head_size, b"\0") + b"/\0/bin/true\0"
    mux.sendall(struct.pack("BBHi", requested, 0, len(request), 1) + request)
    receive(agent, struct.unpack("8xI", receive(agent, 12))[0])
    agent.sendall(b"\0")
    kind = status = 0
    while kind != exited:
        kind, _, length, status = struct.unpack("BBHi", receive(mux, 8))
        receive(mux, length)
        for stream in (1, 2) if kind == started else ():  # stdout and stderr
            mux.sendall(struct.pack("BBHi", credit, stream, 0, 1))
    if status:
        raise OSError(f"the bare guest's task ended with wait status {status}")


class Bare:
    def __init__(self, store: Path, top: Path) -> None:
        self.store = store
        self.numbers = mux_numbers(top)
        self.snapshot = top / "snapshot"  # a copy, since QEMU alone wants to be able to write it
        subprocess.run(["cp", "--no-preserve=mode", store / "emulated", self.snapshot], check=True)
        with self.snapshot.open("rb") as file:
            file.seek(-LABEL_SIZE, os.SEEK_END)
            self.label = json.loads(file.read().rstrip(b"\0"))

    def argv(self, cold: bool) -> list[str]:
        words = [word.format(memory=self.snapshot, root="/", network=",restrict=on")
                 .replace("id=live,", "id=live,readonly=on,") for word in self.label["machine"]]
        if not cold:
            return [QEMU, *words, "-incoming", "defer"]
        words[words.index("-object") + 1] = (
            f"memory-backend-ram,id=ram,size={self.label['memory_mb']}M")
        return [QEMU, *words, "-kernel", f"{self.store}/vmlinux", "-initrd", f"{self.store}/initrd",
                "-append", self.label["booted_with"]]

    def once(self, cold: bool) -> tuple[float, float]:
        """Milliseconds to the guest's first answer, and until QEMU has gone after the task."""
        pairs = [socket.socketpair() for _ in range(3)]
        agent, mux, monitor = [near for near, _ in pairs]
        with self.snapshot.open("rb") as state:
            state.seek(self.label["memory_mb"] << 20)
            fds = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 7)
                   for end in [pairs[2][1], state, pairs[0][1], pairs[1][1]]]
        if not cold:
            monitor.sendall("".join(map(json.dumps, RESTORE)).encode())
        start = time.perf_counter()
        pid = os.posix_spawn(QEMU, self.argv(cold), {}, file_actions=[
            (os.POSIX_SPAWN_DUP2, fd, place) for place, fd in enumerate(fds, 3)])
        try:
            for fd in fds:
                os.close(fd)
            for _, far in pairs:
                far.close()
            receive(agent, REPORT_SIZE if cold else 0)
            answered = wake(agent)
            run_true(agent, mux, self.numbers)
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        return (answered - start) * 1000, (time.perf_counter() - start) * 1000


def microvm(bench: Bench) -> None:
    store, state = bench.top.parent / "runtimes/microvm", bench.top / ".local/state/motte"
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    (state / "microvm").symlink_to(store)
    bench.enter("small", 20)
    bare = Bare(store, bench.top)
    command = bench.box("--boundary", "microvm", "--emulate", "/bin/true")
    rounds = [(bench.once(command), *bare.once(cold=False), bare.once(cold=True)[1])
              for _ in range(ROUNDS + 1)]
    task, answer, restored, booted = map(statistics.median, zip(*rounds[1:]))
    row("microvm, emulated", task, "QEMU's cold boot, same task", booted, 0.2)
    row("", task, "QEMU's restore, same task", restored, 1.5)
    row("", task, "QEMU's restore, no task", answer)


PARTS: dict[str, Callable[[Bench], None]] = {"microvm": microvm}
