"""What the manual points at exists."""
import re

from conftest import SOURCE

PAGES = [*SOURCE.glob("*.md"), *(SOURCE / "docs").glob("*.md")]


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


def test_the_architecture_page_matches_the_tree_and_includes_point_one_way():
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+) \|", (SOURCE / "docs/architecture.md").read_text(),
                      re.M)
    assert sorted(name for name, _ in rows) == sorted(path.name
                                                      for path in (SOURCE / "src").iterdir())
    above = set()
    for name, stated in rows:
        text = "".join(path.read_text() for path in (SOURCE / "src" / name).rglob("*.[ch]"))
        above.add(name)
        assert set(re.findall(r'#include "(\w+)/', text)) <= above, name
        lines = text.count("\n")
        assert abs(lines - int(stated.replace(",", ""))) <= 50 + lines / 10, name


def test_the_package_names_what_the_build_needs():
    listed = re.search(r'\[build\]="([^"]*)', (SOURCE / "scripts/install-packages").read_text())[1]
    needed = set(re.findall(r"\S+-dev", listed)) - {"libc6-dev"}
    assert needed == set(re.findall(r"\S+-dev", (SOURCE / "debian/control").read_text()))
