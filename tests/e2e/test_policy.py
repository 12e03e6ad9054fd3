"""Policy files, as `motte check` reads them."""
import json
import os
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from conftest import MOTTE, SOURCE

SCHEMA = SOURCE / "schema/policy.schema.json"

WHOLE = """\
version: 1
sandbox:
  boundary: container
  lifetime: per_task
  filesystem:
    rootfs: scratch
    writable: [/var/cache]
    inputs: read_only
    read: [~/.pyenv, ../données]
    write:
      - out/
    hide: [.env, "**/*.pem", ~/.ssh/]
    home: dev-1.0
  env: {pass: [EDITOR], set: {CI: 1, DEBUG: true, NAME: made-up-value}}
  network: {egress: deny, allow: []}
  credentials: {mode: none}
  limits: {cpu: 0.5, memory_mb: 512, wall_clock_s: 1.5, max_processes: 64, disk_mb: 100}
"""


def box(text):
    return "sandbox: {%s}" % text


def files(text):
    return box("filesystem: {%s}" % text)


def git(text):
    return box("tools: {git: {%s}}" % text)


def limits(text):
    return box("limits: {%s}" % text)


GOOD = [
    WHOLE, "{}", "extends: []", '{"$schema": "s.json"}',
    "sandbox:\n  filesystem:\n    read:\n    # - /opt\n",
    files("read: &both [a, b], write: *both"),
    files('read: ["~", ./~odd, "2024"], hide: [a..b, ./top, "/etc/[a-z]?", build/]'),
    files("home: " + "h" * 64),
    files("read: [%s]" % ", ".join(f"/p{n}" for n in range(1024))),
    box('env: {set: {_A1: ""}}'),
    limits("cpu: 0.01, memory_mb: 512.0"),
    box("tools: {git: , gh: {}}"),
    git("args: {deny: [[push, -1], []], confirm: }, sandbox: {filesystem: {inputs: none}}"),
]

# Each is wrong in a way that JSON Schema can state too.
BAD = [
    ("version: 2\nnovelty: 1", "upgrade motte"),
    ("version: 0", "write `version: 1`"),
    ("version: one", "takes a number, not text"),
    ("version: 1st", "write `version: 1`"),
    ("[a]", "a policy takes keys with values, not a list"),
    ("sandbx: {}", "did you mean 'sandbox'?"),
    ("Sandbox: {}", "did you mean 'sandbox'?"),
    ("filesystem: {}", "did you mean sandbox.filesystem?"),
    ("sandbox.boundary: container", "did you mean sandbox.boundary?"),
    (box("read: [a]"), "did you mean sandbox.filesystem.read?"),
    (box("zzzzzzzz: 1"), "the keys here are boundary, lifetime, filesystem"),
    (limits("memory: 1"), "did you mean 'memory_mb'?"),
    (limits("max-processes: 1"), "did you mean 'max_processes'?"),
    ("extends: [base]", "for a file write ./base"),
    ("extends: base.yaml", "takes a list, not text"),
    (box("data: {shop: {from: 'postgres://ada@db/shop'}}"), "say where to read the URL"),
    (box("data: {shop: {from: 'env:URL', views: ['*']}}"), "not accept patterns"),
    (box("tools: [git]"), "takes keys with values"),
    (box("tools: {/usr/bin/git: {}}"), "name cannot be a path"),
    (box("tools: {agent: {}}"), "choose another name"),
    (git("network: {}"), "network in the tool's own `sandbox`"),
    (git("callers: []"), "leave it out to mean the agent"),
    (git("args: {deny: [push, --force]}"), "as in [[push, --force]]"),
    (git("args: {deny: [[[push]]]}"), "not a list"),
    (git("args: {allow: []}"), "allow is empty"),
    (git("sandbox: {tools: {ssh: {}}}"), "tools applies to the whole run"),
    (git("sandbox: {approvals: {timeout_s: 1}}"), "approvals applies to the whole run"),
    (git("sandbox: {limits: {memory: 1}}"), "did you mean 'memory_mb'?"),
    (files("execute: []"), "execute is empty"),
    (files("inputs: alive"), "use copy_in or read_only or live or direct or none"),
    (files("inputs: null"), "not nothing"),
    (files("read: /opt"), "takes a list, not text"),
    (files("read: [[a]]"), "not a list"),
    (files("read: [2024]"), "in quotes"),
    (files("read: [~]"), 'write "~" for the home folder'),
    (files("read: [~ada/x]"), "only ~ and ~/ are expanded"),
    (files("read: ['']"), "cannot be empty"),
    (files("read: [%s]" % ", ".join(f"/p{n}" for n in range(1025))), "more than 1024 entries"),
    (files("hide: ['!keep']"), "cannot be negated"),
    (files("hide: ['']"), "a pattern must have"),
    (files("hide: [.]"), "the whole workspace"),
    *[(files(f"hide: [{text}]"), "empty, . or ..") for text in ["../a", "a/..", "a//b", "a/./b"]],
    *[(files(f"home: {name}"), "home cannot be") for name in ["..", "a/b", "h" * 65, "Fresh"]],
    (box("env: {pass: [1A]}"), "not the name of a variable"),
    (box("env: {set: {A=B: c}}"), "not the name of a variable"),
    (box("env: {set: {A: [b]}}"), "not a list"),
    (box("env: {set: {A: null}}"), "not nothing"),
    (box("env: {set: [A=b]}"), "takes keys with values"),
    *[(limits(text), "give a number from")
      for text in ["cpu: 0.001", "memory_mb: 0", "disk_mb: -1", "wall_clock_s: 0",
                   "max_processes: 99999999999999999999999"]],
    (limits("memory_mb: 1.5"), "give a whole number"),
    *[(limits(text), "takes a number") for text in ["cpu: four", "cpu: true", "cpu: .inf"]],
    *[(limits(f"memory_mb: {text}"), "with a unit such as 4 GiB")
      for text in ["4 KiB", "4 gigs", "4 G B", "'4,5 GB'"]],
    (limits("cpu: 4 GiB"), "with no unit"),
    (limits("disk_mb: 99999999 TiB"), "give a number from"),
]

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 64))

# These are wrong as YAML, or mean different things to different readers of it.
MALFORMED = [
    ("version: 1\nversion: 1", "2:1: the key 'version' is given twice"),
    ("version: 1\n---\nversion: 1", "2:1: a second YAML document"),
    ("version: 1\nsand\0box: {}", "2:5: this is not text"),
    (b"# caf\xe9\n", "save the policy as UTF-8"),
    (files(r'read: ["/a\0/b"]'), "contains a NUL"),
    ("sandbox:\n\tboundary: container", "indent with spaces"),
    ("sandbox: {", "this is not YAML"),
    (files("hide: [*.pem]"), "put quotes around"),
    (files("hide: [*env]"), "put quotes around"),
    (files("hide: [!keep ]"), "tags"),
    ("sandbox: {<<: {boundary: container}}", "merge key"),
    (git("args: {deny: [[push --force]]}"), "would match a single argument"),
    (git("callers: [gh]"), "neither `agent` nor one of the tools"),
    (box("filesystem: {home: a}, tools: {git: {sandbox: {filesystem: {home: a}}}}"),
     "give the tool a different home"),
    ("[a]: b", "cannot be a key"),
    ("sandbox: &self {env: *self}", "the anchor &self is not defined"),
    (files("hide: ['*.{env,pem}']"), "braces are not expanded"),
    (files("read: [$HOME/x]"), "start with ~/"),
    (limits("memory_mb: 010"), "leading zero"),
    *[(limits(f"memory_mb: {text}"), "give a number of MiB") for text in ["1_000", "0x10"]],
    (limits("wall_clock_s: 1:30"), "not a length of time"),
    (limits("memory_mb: 1e999"), "give a number from"),
    ("[" * 200_000, "nested more than 16 levels deep"),
    (LAUGHS, "with its aliases expanded"),
    ("a: &a %s\nb: [%s]" % ("x" * 100_000, "*a, " * 20), "with its aliases expanded"),
    ("[%s]" % "".join(f"&a{n} x, " for n in range(257)), "more than 256 anchors"),
]


def label(value):
    return ascii(value)[:50]


def resolve(user, *paths, **options):
    return json.loads(user.motte("check", "--json", *paths, **options).stdout)["sandbox"]


def refusal(user, *paths, **options):
    done = user.motte("check", *paths, status=125, **options)
    assert done.stdout == "" and done.stderr.count("\n") == 1
    return done.stderr


def fits_schema(text):
    validator = jsonschema.Draft7Validator(json.loads(SCHEMA.read_text()))
    return validator.is_valid(yaml.safe_load(text))


def test_the_resolved_policy(user):
    assert resolve(user, user.write("p.yaml", WHOLE)) == {
        "boundary": "container", "lifetime": "per_task",
        "filesystem": {
            "rootfs": "scratch", "writable": ["/var/cache"], "inputs": "read_only",
            "read": [f"{user.home}/.pyenv", f"{user.home}/données"], "write": [f"{user.work}/out"],
            "hide": [".env", "**/*.pem", f"{user.home}/.ssh/"], "home": "dev-1.0"},
        "env": {"pass": ["EDITOR"], "set": dict.fromkeys(["CI", "DEBUG", "NAME"], "[redacted]")},
        "network": {"egress": "deny", "allow": [], "deny": [], "ca": [], "publish": [],
                    "after_untrusted": "confirm"},
        "approvals": {},
        "credentials": {"mode": "none", "secrets": {}},
        "limits": {"cpu": 0.5, "memory_mb": 512, "wall_clock_s": 1.5, "max_processes": 64,
                   "disk_mb": 100}}


@pytest.mark.parametrize("text", GOOD, ids=label)
def test_motte_and_the_schema_accept(user, text):
    resolved = resolve(user, user.write("p.yaml", text))
    assert fits_schema(text)
    assert resolve(user, user.write("again.json", json.dumps({"sandbox": resolved}))) == resolved


@pytest.mark.parametrize("text, error", BAD, ids=label)
def test_motte_and_the_schema_refuse(user, text, error):
    user.write("p.yaml", text)
    message = refusal(user, "p.yaml")
    assert error in message and re.match(r"motte: p\.yaml:\d+:\d+: .+; .", message)
    assert not fits_schema(text)


@pytest.mark.parametrize("text, error", MALFORMED, ids=label)
def test_malformed_yaml_is_refused(user, text, error):
    user.write("p.yaml", text)
    message = refusal(user, "p.yaml")
    assert error in message and re.match(r"motte: p\.yaml:\d+:\d+: .+; .", message)


def test_an_error_points_at_its_place_and_is_safe_to_show(user):
    user.write("p.yaml", 'sandbox:\n  limits:\n    "cpu\\e": 1\n')
    assert refusal(user, "p.yaml") == ("motte: p.yaml:3:5: unknown key 'cpu\\x1b' in "
                                       "sandbox.limits; did you mean 'cpu'?\n")


def test_the_schema_is_current_and_installed(user):
    printed = user.motte("check", "--schema").stdout
    jsonschema.Draft7Validator.check_schema(json.loads(printed))
    assert SCHEMA.read_text() == printed, "run: motte check --schema > schema/policy.schema.json"
    assert (Path(MOTTE).parents[1] / "share/motte/policy.schema.json").read_text() == printed


def test_the_manual_has_every_key_and_its_example_is_valid(user):
    def keys(schema):
        for name, inner in schema["properties"].items():
            yield from keys(inner) if "properties" in inner else [name]

    manual = (SOURCE / "docs/reference/policy-keys.md").read_text()
    for key in keys(json.loads(SCHEMA.read_text())):
        assert re.search(rf"^\| `(\w+\.)*{re.escape(key)}` ", manual, re.M), key
    page = (SOURCE / "docs/reference/policy-format.md").read_text()
    example = re.search(r"```yaml\n(.*?)```", page, re.S)[1]
    assert resolve(user, user.write("p.yaml", example))["limits"]


@pytest.mark.parametrize("saved", [
    WHOLE.replace("\n", "\r\n").encode(), WHOLE.encode("utf-8-sig"), WHOLE.encode("utf-16"),
    WHOLE.rstrip().encode(), json.dumps(yaml.safe_load(WHOLE), indent="\t").encode(),
    json.dumps(yaml.safe_load(WHOLE), separators=(",", ":")).encode(),
], ids=["crlf", "bom", "utf-16", "no-final-newline", "json-with-tabs", "compact-json"])
def test_however_it_was_saved(user, saved):
    assert resolve(user, user.write("a", saved)) == resolve(user, user.write("b", WHOLE))


@pytest.mark.parametrize("typed, meant", [
    (box("boundary: CONTAINER"), box("boundary: container")),
    (files("inputs: Read_Only"), files("inputs: read_only")),
    ("version: '1'", "version: 1"),
    (limits("cpu: '0.5', wall_clock_s: 10m"), limits("cpu: 0.5, wall_clock_s: 600")),
    *[(limits(f"memory_mb: {text}"), limits("memory_mb: 4096"))
      for text in ['"4096"', "4 GiB", "4g", "4GB", "4096 MiB", "4096m"]],
    (limits("disk_mb: 0.5 TiB"), limits("disk_mb: 524288")),
    (box("network: {allow: [{host: a.example, port: '8443'}]}"),
     box("network: {allow: [{host: a.example, port: 8443}]}")),
], ids=label)
def test_however_it_was_typed(user, typed, meant):
    assert resolve(user, user.write("a", typed)) == resolve(user, user.write("b", meant))


@pytest.mark.parametrize("text", ["", "\ufeff\r\n", "# nothing yet\n", "---\n"], ids=label)
def test_an_empty_file_is_no_policy(user, text):
    empty = user.write("empty.yaml", text)
    for path in (empty, user.write("p.yaml", "extends: [./empty.yaml]")):
        assert "empty.yaml is empty; write {}" in refusal(user, path)
    user.motte("run", "-p", empty, "--", "true", status=125)
    user.motte("run", "-p", user.write("empty.yaml", "{}"), "--", "true")


def test_json_escapes_any_character(user):
    paths = ["/\U0001f3f0é\U0010ffff", "/\\ud83d\\ude00"]
    assert resolve(user, user.policy(filesystem={"read": paths})[1])["filesystem"]["read"] == paths


def test_a_policy_from_a_pipe(user):
    base = user.write("base.yaml", limits("cpu: 3"))
    assert resolve(user, "/dev/stdin", input=f"extends: [{base}]")["limits"] == {"cpu": 3}
    assert "give an absolute path" in refusal(user, "/dev/stdin", input="extends: [./base.yaml]")


def test_what_is_not_a_policy(user):
    assert "No such file" in refusal(user, "absent.yaml")
    assert "Is a directory" in refusal(user, ".")
    assert "larger than 256 KiB" in refusal(user, "/dev/zero")
    assert "either policy files or --schema" in refusal(user)


def test_missing_paths_are_noted(user):
    user.write("here")
    notes = user.motte("check", user.write("p.yaml", files("read: [here], write: [gone]"))).stderr
    assert f"{user.work}/gone" in notes and f"{user.work}/here" not in notes
    assert notes.endswith("p.yaml is valid\n")


def test_lists_add_up_maps_merge_and_a_later_scalar_wins(user):
    user.write("../team/base.yml", box("filesystem: {read: [a], home: kept}, "
                                       "limits: {cpu: 1, disk_mb: 1}, env: {set: {A: 1, B: 1}}"))
    user.write("../team/mine.yaml", box("filesystem: {read: [b, a]}, "
                                        "limits: {cpu: 2, memory_mb: 2}") + "\nextends: [base.yml]")
    user.write("last.yaml", box("filesystem: {home: fresh}, "
                                "limits: {memory_mb: 3}, env: {pass: [A]}"))
    policy = resolve(user, "../team/mine.yaml", "last.yaml")
    assert policy["filesystem"]["read"] == [f"{user.work}/a", f"{user.work}/b"]
    assert policy["filesystem"]["home"] == "fresh"
    assert policy["limits"] == {"cpu": 2, "memory_mb": 3, "disk_mb": 1}
    assert policy["env"] == {"pass": ["A"], "set": {"B": "[redacted]"}}


def test_extends_starts_beside_the_file_and_not_beside_a_link_to_it(user):
    user.write("base.yaml", limits("cpu: 1"))
    user.write("../team/base.yaml", limits("cpu: 2"))
    (user.work / "link.yaml").symlink_to(user.write("../team/p.yaml", "extends: [./base.yaml]"))
    assert resolve(user, "link.yaml")["limits"] == {"cpu": 2}


def test_errors_of_extends_name_the_file_at_fault(user):
    user.write("a.yaml", "extends: [b.yaml]")
    assert "a.yaml:1:11: cannot extend" in refusal(user, "a.yaml")
    os.mkfifo(user.work / "b.yaml")
    assert "name a regular file" in refusal(user, "a.yaml")
    (user.work / "b.yaml").unlink()
    user.write("b.yaml", "\nextends: [./a.yaml]")
    assert f"b.yaml:2:11: {user.work}/a.yaml would extend itself" in refusal(user, "a.yaml")


def test_extends_is_bounded(user):
    user.write("0.yaml", limits("cpu: 7"))
    for n in range(1, 10):
        user.write(f"{n}.yaml", f"extends: [{n - 1}.yaml]")
    assert resolve(user, "8.yaml")["limits"] == {"cpu": 7}
    assert "more than 8 files deep" in refusal(user, "9.yaml")
    assert resolve(user, user.write("wide.yaml", "extends: [%s]" % ("0.yaml, " * 63)))
    assert "at most 64 files" in refusal(user, "wide.yaml", "0.yaml")


def test_a_list_is_bounded_across_files(user):
    for name in "ab":
        user.write(name, files("read: [%s]" % ", ".join(f"/{name}{n}" for n in range(600))))
    assert len(resolve(user, "./a", "./a")["filesystem"]["read"]) == 600
    assert "adds up to more than 1024" in refusal(user, "./a", "./b")
