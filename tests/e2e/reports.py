"""Reading `motte report` in Chromium."""
import json
import os
from pathlib import Path

import pytest

from conftest import need

MODULES = Path(os.environ["MOTTE_TEST_CLIENTS"])


def read_report(user, steps, run="last"):
    """The result of some JavaScript with Playwright's `page`. Nothing else may load, or fail."""
    if not (MODULES / "playwright-core").exists():
        pytest.skip("Playwright is not installed; `make e2e` installs it")
    path = user.top / "report.html"
    path.touch()
    user.motte("report", run, "-o", path)
    seen = json.loads(user.host(need("node"), Path(__file__).with_name("report_reader.js"), MODULES,
                                need("chromium"), path, steps).stdout)
    assert (seen["loaded"], seen["errors"]) == ([f"file://{path}"], [])
    return seen["result"]
