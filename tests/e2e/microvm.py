"""The snapshot that scripts/install-microvm made, for tests that run a microvm."""
import os
from pathlib import Path

import pytest

PREPARED = Path(os.environ["MOTTE_TEST_RUNTIMES"]) / "microvm"


def make_ready(user):
    """Lends `user` the snapshot, and returns the flags of a run in it."""
    if not (PREPARED / "emulated").exists():
        pytest.skip("there is no snapshot of a microvm; `make e2e` takes one")
    user.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    (user.state / "microvm").symlink_to(PREPARED)
    return ["--boundary", "microvm", "--emulate"]
