"""motte selftest: the same table of promises for every boundary."""
import json


def test_container(user):
    result = json.loads(user.motte("selftest", "--boundary", "container", "--json").stdout)
    assert {cell["status"] for cell in result["boundaries"][0]["promises"]} <= {"holds", "less"}
