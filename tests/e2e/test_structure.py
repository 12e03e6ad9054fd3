"""The source keeps the shape that docs/development/architecture.md describes."""
import collections
import graphlib
import re

from conftest import SOURCE

SRC = SOURCE / "src"
TEXT = {str(path.relative_to(SRC)): path.read_text() for path in sorted(SRC.rglob("*.[ch]"))}
NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])+'""", re.S)
CODE = {name: NOT_CODE.sub("", text) for name, text in TEXT.items()}
INCLUDES = [(name, header) for name, text in TEXT.items()
            for header in re.findall(r'^#include "(\w+/[^"]*)"', text, re.M)]
FOLDERS = re.findall(r"'(\w+)'", re.search(r"foreach folder : \[(.*?)\]",
                                           (SOURCE / "meson.build").read_text(), re.S)[1])
DEFINITION = re.compile(r"^([^\s#{}][^;{}]*?)\b(\w+)\(([^;{}]*)\)\n\{", re.M)
TAGGED = re.compile(r"\b(?:struct|union|enum) (\w+) \{")


def files_with(pattern, outside=()):
    return sorted(name for name, code in CODE.items()
                  if not name.startswith(outside) and re.search(pattern, code))


def test_each_folder_includes_only_those_before_it():
    page = (SOURCE / "docs/development/architecture.md").read_text()
    assert re.findall(r"^\| `(\w+)/` \|", page, re.M) == FOLDERS
    assert sorted(FOLDERS) == sorted(path.name for path in SRC.iterdir())
    assert [(name, header) for name, header in INCLUDES
            if FOLDERS.index(header.split("/")[0]) > FOLDERS.index(name.split("/")[0])] == []


def test_no_program_borrows_from_another():
    for name, header in INCLUDES:
        own, other = name.split("/")[:2], header.split("/")[:2]
        if other[0] == "helpers" or other[0] == "frontends" and own[0] != "cli":
            assert own == other, (name, header)
        if other[0] == "guest" and own[0] != "guest":
            assert own[0] == "boundary" or header.endswith(("/layout.h", "/probe.h")), name
    assert [path for path in SRC.rglob("meson.build") if "../" in path.read_text()] == []


def test_processes_start_by_spawn():
    assert files_with(r"\b(v?fork|posix_spawnp?|clone3?|popen|system)\(|syscall\(SYS_clone",
                      ("lib/os/spawn.c",)) == [
        "box/identity.c",  # a user namespace for an id-mapped mount, held by a thread-like child
        "box/limits/cgroup.c",  # the box's first process, born inside its cgroup
        "guest/probe/linux.c"]  # the selftest's own tries of fork


def test_only_the_boundaries_know_which_is_which():
    assert files_with(r"\bBOUNDARY_(CONTAINER|PROCESS|GVISOR|MICROVM|WASM|VM)\b",
                      ("policy/", "boundary/", "inspect/")) == []


def test_only_the_client_connects_to_a_long_lived_box():
    assert files_with(r"\bRUN_(CALLS|CLIENT)\b", ("client/", "state/", "supervisor/")) == []


def test_a_name_has_one_definition():
    """Programs link the same archives, from which the linker would take either."""
    places = collections.defaultdict(set)
    for name, code in CODE.items():
        for tag in TAGGED.findall(code):
            places["tag " + tag].add(name)
        for before, function, _ in DEFINITION.findall(code):
            if "static" not in before and function != "main":
                places[function].add(name)
    assert "spawn" in places and "tag box" in places
    assert {name: files for name, files in places.items() if len(files) > 1} == {}


def test_comments_name_files_that_exist():
    named = [(name, path) for name, text in TEXT.items()
             for comment in re.findall(r"/\*.*?\*/", text, re.S)
             for path in re.findall(r"(?<![\w/.-])((?:[\w-]+/)*[\w-]+\.(?:[ch]|md))\b", comment)]
    assert named and [(name, path) for name, path in named if not (SOURCE / path).exists()
                      and not any(("/" + file).endswith("/" + path) for file in TEXT)] == []


def supervisor():
    return {name: code for name, code in CODE.items() if name.startswith("supervisor/")}


def members(body):
    while "{" in body:
        body = re.sub(r"\{[^{}]*\}", "", body)
    return len(re.findall("[,;]", re.sub(r"\([^()]*\)", "", body)))


def test_no_struct_of_the_supervisor_holds_everything():
    code = "".join(supervisor().values())
    sizes = {tag: members(body)
             for tag, body in re.findall(r"^struct (\w+) \{(.*?)^\};", code, re.M | re.S)}
    parameters = [listed for _, _, listed in DEFINITION.findall(code)]
    takers = {tag: sum(f"struct {tag} *" in listed for listed in parameters) for tag in sizes}
    assert 10 < max(sizes.values()) <= 20 and 10 < max(takers.values()) <= 30, (sizes, takers)


def test_the_supervisors_files_call_each_other_in_no_circle():
    sources = {name: code for name, code in supervisor().items() if name.endswith(".c")}
    homes = {function: name for name, code in sources.items()
             for before, function, _ in DEFINITION.findall(code) if "static" not in before}
    calls = {name: {homes[word] for word in re.findall(r"(?<![.>\w])(\w+)\(", code)
                    if homes.get(word, name) != name} for name, code in sources.items()}
    assert len(list(graphlib.TopologicalSorter(calls).static_order())) == len(sources)
    assert calls["supervisor/box.c"]
