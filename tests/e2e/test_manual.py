"""The manual's shell examples, run as they are written among stand-ins for a user's own files."""
import contextlib
import os
import re
import sqlite3

import pytest

from conftest import MOTTE, SOURCE, need
from test_docs import PAGES
from test_wasm import RUNTIMES

pytestmark = pytest.mark.ordinary

# By how they start. These install things, need KVM, Docker, an image or a person, or take long.
LEFT_OUT = ("make ", "sudo useradd", "docker save", "motte prepare", "motte selftest",
            "motte desktop", "claude mcp add", "BROWSER=", "motte requests", "motte console",
            "motte serve --listen 0.0.0.0:",  # test_serve_ports.py has TLS
            "motte run --secret AWS_",  # test_aws_clients.py has that client
            "motte run --image", "motte image pull", "motte image build", "skopeo login",
            "motte verify last --signed-by")  # test_writes.py has a key

# These need several machines. tests/cluster runs examples of the first.
PAGES_LEFT_OUT = ("kubernetes", "router", "e2b-many-servers")

EXAMPLES = [pytest.param(page, block, id=f"{page.relative_to(SOURCE)}-{number}")
            for page in sorted(PAGES) if page.stem not in PAGES_LEFT_OUT
            for number, block in enumerate(re.findall(r"```sh\n(.*?)```", page.read_text(), re.S))
            if "motte" in block and not block.startswith(LEFT_OUT)]

FILES = {"analysis.py": "open('result.csv', 'w')", "crawl.py": "", "report.py": "", "sync.py": "",
         "sync": "#!/bin/sh", "../bin/claude": "#!/bin/sh\necho work >> notes.txt",
         "../bin/codex": "#!/bin/sh", "../bin/gemini": "#!/bin/sh",
         "Makefile": "all test:\n\ttrue\n", "package.json": '{"scripts": {"dev": "true"}}',
         "count.c": "int main(void) { return 0; }", "../data/words.txt": "", "../datasets/a": "",
         "../.aws/credentials": "[work]\naws_access_key_id = A\naws_secret_access_key = made-up",
         "policy.yaml": "sandbox: {}", "limits.yaml": "sandbox: {limits: {max_processes: 64}}"}

NEEDED = {"gh issue": "gh", "npm run": "npm", "gvisor": "runsc", "jq ": "jq", "clang": "clang"}


@pytest.fixture
def project(user, internet):
    for name, content in FILES.items():
        user.write(name, content, 0o755)
    with contextlib.closing(sqlite3.connect(user.work / "shop.db")) as shop:
        shop.execute("CREATE TABLE sales AS SELECT 'north' AS region, 3 AS total")
    user.host("sh", "-c", "git init -q; git remote add origin https://github.com/example/project")
    internet.web("api.github.com", routes={"/graphql": lambda it: it.reply(
        '{"data": {"repository": {"hasIssuesEnabled": true}}}')})
    user.env.update(dict.fromkeys(["GH_TOKEN", "API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"],
                                  "made-up-key"),
                    PATH=f"{os.path.dirname(MOTTE)}:{user.home}/bin:/usr/bin:/bin:{RUNTIMES}")
    return user


@pytest.mark.parametrize("page, block", EXAMPLES)
def test_an_example_runs(project, internet, page, block):
    for words, program in NEEDED.items():
        if words in block:
            need(program)
    if "--boundary wasm" in block and not (RUNTIMES / "wasmer").exists():
        pytest.skip("wasmer is not installed; see scripts/install-wasmer")
    if page.stem == "databases":
        project.write("policy.yaml", re.search(r"```yaml\n(.*?)```", page.read_text(), re.S)[1])
    if page.stem == "working-alongside" and not block.startswith("motte run"):
        project.start("echo work > notes.txt; echo; cat")
    elif block.startswith(("motte grant", "motte ps")):
        project.start("echo; cat")
    else:
        project.sh("true")

    roots = " ".join(project.policy(network={"ca": [str(internet.ca)]}))
    script = (block.replace("sudo apt install", ":").replace("GH_TOKEN=... ", "")
              .replace("_TOKEN=... ", "_TOKEN=made-up-key ")
              .replace("-- gh issue", f"{roots} -- gh issue"))
    if block.startswith("motte-ask"):
        project.sh("set -e; " + script, *project.policy(approvals={"command": ["true"]}))
    else:
        project.host("bash", "-ec", script, status=int("--threat" in block))


def test_the_tutorial_prints_what_it_shows(project):
    """Compares stdout, where `...` stands for any text. motte's own messages go to stderr."""
    need("curl")
    page = (SOURCE / "docs/start/first-run.md").read_text()
    sessions = "".join(re.findall(r"```console\n(.*?)```", page, re.S))
    (setup, _), *steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", sessions, re.M)
    folder = project.host("bash", "-c", f"{setup} && pwd").stdout.strip()
    assert len(steps) > 10
    for command, shown in steps:
        printed = project.host("bash", "-c", command, cwd=folder, status=7 * ("curl" in command))
        expected = re.escape(re.sub(r"^motte: .*\n(  .*\n)*", "", shown, flags=re.M))
        assert re.fullmatch(expected.replace(re.escape("..."), ".*"), printed.stdout, re.S), command
