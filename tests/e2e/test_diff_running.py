"""`motte diff` of a run that is still going."""
import subprocess

import pytest

import microvm
from conftest import MOTTE, need

EDITS = "echo two >> a; rm gone; mv old new; mkdir d; echo x > d/.envrc; echo ready; read go"


def finish(process):
    process.communicate("\n")
    assert process.returncode == 0


@pytest.mark.parametrize("boundary", ["container", "process", "gvisor", "microvm"])
def test_it_shows_what_the_end_will(user, boundary):
    flags = microvm.make_ready(user) if boundary == "microvm" else ["--boundary", boundary]
    if boundary == "gvisor":
        need("runsc")
    for name in "a", "gone", "old", "same":
        user.write(name, f"text of {name}\n")
    process = user.start(EDITS, *flags)
    during = user.motte("diff", "last")
    assert "still running" in during.stderr
    for part in "+two", "-text of gone", "rename to new", "# sensitive":
        assert part in during.stdout
    listed = user.motte("diff", "last", "--stat").stdout
    finish(process)
    assert user.motte("diff", "last").stdout == during.stdout
    assert user.motte("diff", "last", "--stat").stdout == listed


def test_it_leaves_the_box_and_the_seal_alone(user):
    look = "stat -c '%a %h %z' a locked shut"
    process = user.start(f"echo early > a; echo s > locked; mkdir shut; chmod 0 locked shut; {look}"
                         f" > /tmp/before; echo; read go; {look} | cmp - /tmp/before &&"
                         " echo late > a")
    during = user.motte("diff", "last").stdout
    assert "+early" in during and "locked" in during
    assert not list(user.state.glob("runs/*/changeset"))
    finish(process)
    after = user.motte("diff", "last").stdout
    assert "+late" in after and "+s" in after and "early" not in after


def test_a_box_that_keeps_changing_its_files(user):
    secret = user.write("../private/key", "made-up secret\n")
    user.write("churn.py", f"""
import os, shutil
open("steady", "w").write("steady text\\n")
print(flush=True)
while True:
    for name, target in ("f", "{secret}"), ("d", "{secret.parent}"):
        os.symlink(target, "link")
        os.rename("link", name)
    os.unlink("d"); os.mkdir("d"); open("d/key", "w").write("mine")
    open("draft", "w").write("text " * 999); os.rename("draft", "f")
    shutil.rmtree("d")
""")
    user.start("python3 churn.py")
    for _ in range(10):
        both = [subprocess.Popen([MOTTE, "diff", "last"], **user.options()) for _ in range(2)]
        for each in both:
            shown, said = each.communicate()
            assert each.returncode == 0, said
            assert "+steady text" in shown and "made-up secret" not in shown


def test_the_other_modes(user):
    process = user.start("echo x > new; echo; read go", "--inputs", "direct")
    assert "added" in user.motte("diff", "last", "--stat").stdout
    finish(process)
    user.start("echo; read go", "--inputs", "read_only")
    assert "no pending changes" in user.motte("diff", "last").stderr
