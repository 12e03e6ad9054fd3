"""What the manual points at exists."""
import re

from conftest import SOURCE

PAGES = [SOURCE / "README.md", *(SOURCE / "docs").glob("*.md")]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_the_threat_model_names_real_tests():
    named = set(re.findall(r"`(test_\w+)`", (SOURCE / "docs/threat-model.md").read_text()))
    written = {name for path in (SOURCE / "tests/e2e").glob("test_*.py")
               for name in re.findall(r"^def (test_\w+)", path.read_text(), re.MULTILINE)}
    assert named and named - written == set()


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in anchors(target), (page, path, anchor)
