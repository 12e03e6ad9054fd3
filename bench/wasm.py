"""What the wasm boundary costs."""
from typing import Callable

from harness import Bench

PARTS: dict[str, Callable[[Bench], None]] = {}
