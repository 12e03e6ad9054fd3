"""The snapshot of a microvm on the guest's KVM. The first test that needs it prepares it."""
import os
from pathlib import Path

from microvm import PREPARED

SNAPSHOT = Path(os.environ["MOTTE_TEST_DIR"], "microvm")
PREPARE = ["prepare", "microvm", "--memory", "512"]


def store_with_kernel():
    """The guest has no network, so the kernel is there already."""
    if not SNAPSHOT.exists():
        SNAPSHOT.mkdir()
        SNAPSHOT.chmod(0o777)
        for file in PREPARED.iterdir():
            (SNAPSHOT / file.name).symlink_to(file)
    return SNAPSHOT
