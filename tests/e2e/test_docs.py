"""What the manual points at exists."""
import re

from conftest import MOTTE, SOURCE

PAGES = [*SOURCE.glob("*.md"), *(SOURCE / "docs").rglob("*.md")]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_the_threat_model_names_real_tests():
    named = {name for page in ["threat-model.md", "known-gaps.md"]
             for name in re.findall(r"`(test_\w+)`", (SOURCE / "docs/security" / page).read_text())}
    written = {name for path in (SOURCE / "tests/e2e").glob("test_*.py")
               for name in re.findall(r"^def (test_\w+)", path.read_text(), re.MULTILINE)}
    assert named and named - written == set()


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in anchors(target), (page, path, anchor)


def test_the_index_links_to_every_page():
    index = SOURCE / "docs/README.md"
    linked = {index.parent / path for path in re.findall(r"\]\(([^)#]+)", index.read_text())}
    assert set(index.parent.rglob("*.md")) - linked == {index}


def test_the_generated_pages_are_current(user):
    user.host("/usr/bin/python3", SOURCE / "scripts/generate-reference", MOTTE, user.work)
    pages = {page.name: page.read_text() for page in user.work.iterdir()}
    assert sorted(pages) == ["commands.md", "confined-processes.md", "policy-keys.md"]
    for name, text in pages.items():
        assert (SOURCE / "docs/reference" / name).read_text() == text, "run: make reference"


def c_strings():
    """The text of each string in the source, with adjacent literals joined, one to a line."""
    literal = r'"((?:[^"\\\n]|\\.)*)"'
    token = re.compile(rf"//[^\n]*|/\*.*?\*/|'(?:[^'\\]|\\.)+'|((?:{literal}[\s\\]*)+)", re.S)
    return "\n".join("".join(re.findall(literal, match[1]))
                     for path in (SOURCE / "src").rglob("*.[ch]")
                     for match in token.finditer(path.read_text()) if match[1])


def test_troubleshooting_quotes_real_messages():
    """In a quoted message, `<words>` and `...` stand for text that varies or is left out."""
    page = (SOURCE / "docs/troubleshooting.md").read_text()
    messages = "".join(re.findall(r"```text\n(.*?)```", page, re.S)).splitlines()
    source = c_strings()
    missing = [words for message in messages for words in re.split(r"<[^>]*>|\.\.\.", message)
               if words.strip() not in source]
    assert len(messages) > 40 and missing == []


def test_the_package_names_what_the_build_needs():
    listed = re.search(r'\[build\]="([^"]*)', (SOURCE / "scripts/install-packages").read_text())[1]
    needed = set(re.findall(r"\S+-dev", listed)) - {"libc6-dev"}
    assert needed == set(re.findall(r"\S+-dev", (SOURCE / "debian/control").read_text()))
