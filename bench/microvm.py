"""What the microvm boundary costs."""
from typing import Callable

from harness import Bench

PARTS: dict[str, Callable[[Bench], None]] = {}
