"""Passes one request to the box's code interpreter, and starts that if it is not running.

src/lib/proto/interpreter.h describes the request and the answer. This file runs for each request,
so it imports little.
"""
import json
import os
import socket
import sys
from typing import Dict

PACKAGE = "motte_interpreter"
# Only a box with mounts has this folder, and such a box also has a network namespace.
HAS_PRIVATE_NETWORK = os.path.isdir("/.motte")
# In a shared network namespace, other users could connect to an abstract socket. A path is no
# better in the other case, since a policy can give two boxes the same /tmp.
ADDRESS = "\0motte-interpreter" if HAS_PRIVATE_NETWORK else "motte-interpreter"


def start_server(listener: socket.socket, sources: Dict[str, str], directory: str) -> None:
    import subprocess
    import tempfile

    folder = tempfile.mkdtemp(prefix=".motte-interpreter-")
    os.mkdir(os.path.join(folder, PACKAGE))
    for name, text in {"__init__.py": "", **sources}.items():
        with open(os.path.join(folder, PACKAGE, name), "w", encoding="utf-8") as file:
            file.write(text)
    with open(os.path.join(folder, "log"), "wb") as log:
        subprocess.Popen(
            [sys.executable, "-m", PACKAGE + ".server", str(listener.fileno()), directory],
            cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            pass_fds=[listener.fileno()], start_new_session=True)


def connect() -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(ADDRESS)
    except OSError:
        connection.close()
        raise
    return connection


def connect_or_start(sources: Dict[str, str]) -> socket.socket:
    import fcntl

    directory = os.getcwd()
    os.chdir(os.environ.get("TMPDIR") or "/tmp")  # a socket's whole path could be too long
    with open(".motte-interpreter.lock", "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            return connect()
        except (ConnectionRefusedError, FileNotFoundError):
            pass
        if not HAS_PRIVATE_NETWORK and os.path.lexists(ADDRESS):
            os.unlink(ADDRESS)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(ADDRESS)
            listener.listen(128)
            start_server(listener, sources, directory)
            return connect()


def has_kernel() -> bool:
    from importlib.util import find_spec

    return find_spec("ipykernel") is not None


def refuse(reason: str) -> None:
    sys.stdout.write("404\n" + reason + "\0")


def main(sources: Dict[str, str]) -> None:
    request = json.loads(sys.stdin.buffer.readline())
    if request.get("as_program"):
        request["cwd"] = os.getcwd()
        if not has_kernel():
            return refuse("the sandbox's python3 has no ipykernel")
    try:
        connection = connect_or_start(sources)
        connection.sendall(json.dumps(request).encode() + b"\n")
        piece = connection.recv(1 << 16)
    except OSError as error:
        return refuse("cannot start the code interpreter: " + str(error))
    while piece:
        sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()
        piece = connection.recv(1 << 16)
