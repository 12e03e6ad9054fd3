#!/usr/bin/python3
"""usage: scripts/embed-interpreter.py FILE...

Prints `interpreter_sources` of src/lib/proto/interpreter.h, as C.
"""
import json
import sys
from pathlib import Path

line = json.dumps({path.name: path.read_text() for path in map(Path, sys.argv[1:])}) + "\n"
print('#include "lib/proto/interpreter.h"')
print("const char interpreter_sources[] =", json.dumps(line).replace("?", "\\?"), ";")
