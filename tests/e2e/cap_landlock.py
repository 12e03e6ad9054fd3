"""usage: cap_landlock.py PREFIX ABI

Has the motte installed in PREFIX, with all of its helpers, use no Landlock ABI above ABI. The cap
is a byte in each program (src/lib/os/landlock.c), so a real motte has no switch that weakens it.
"""
import struct
import sys
from pathlib import Path

SECTION = b".landlock_abi\0"


def find_cap(program):
    """The offset of the byte in a 64-bit ELF file, or None if this has no use for Landlock."""
    if not program.startswith(b"\x7fELF"):
        return None
    table, size, count, names = struct.unpack_from("=Q10xHHH", program, 0x28)
    sections = [struct.unpack_from("=I20xQ", program, table + i * size) for i in range(count)]
    return next((offset for name, offset in sections
                 if program.startswith(SECTION, sections[names][1] + name)), None)


def cap_landlock(prefix, abi):
    for path in [prefix / "bin/motte", *prefix.glob("libexec/motte/*")]:
        offset = find_cap(path.read_bytes())
        assert offset or path.name != "motte", f"{path} has no cap to set"
        if offset:
            with path.open("r+b") as program:
                program.seek(offset)
                program.write(bytes([abi]))


if __name__ == "__main__":
    cap_landlock(Path(sys.argv[1]), int(sys.argv[2]))
