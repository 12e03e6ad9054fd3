"""`setup`: what is built once on an image, and what the task then does not get."""
import json
import subprocess

import pytest

import debian
from debian import debian_root, repository  # noqa: F401
from test_build import base, root_tar  # noqa: F401


@pytest.fixture
def image(user):
    return str(user.write(user.top / "root.tar", root_tar()))


def with_setup(user, image, sandbox=(), **setup):
    return user.policy(filesystem={"image": image}, setup=setup, **dict(sandbox))


def test_it_runs_once_and_each_task_starts_fresh(user, image):
    flags = with_setup(user, image, {"root": True}, args={"WORD": "golden"},
                       run=["echo working; echo $WORD > note", "echo $(id -u) $(cat note) > /made"])
    first = user.sh("cat /made; sudo rm /made", *flags)
    assert first.stdout == "0 golden\n"
    assert "setup 1 of 2: echo working" in first.stderr and "  | working\n" in first.stderr

    second = user.sh("cat /made; test ! -e /motte-setup", *flags)
    assert second.stdout == "0 golden\n" and "setup" not in second.stderr
    start = user.events("run.start")[0]
    assert start["layers"]["image"]["kind"] == "setup" and start["layers"]["image"]["base"]
    assert start["policy"]["sandbox"]["setup"]["args"] == {"WORD": "[redacted]"}
    assert len(user.runs()) == 2

    other = user.home / "other"
    other.mkdir()
    assert "setup" not in user.sh("cat /made", *flags, cwd=other).stderr
    user.box(*flags)
    assert user.exec("cat /made").stdout == "0 golden\n"


def test_its_hosts_and_the_tasks_grants_are_apart(user, image, internet):
    internet.web("packages.example.com", "api.example.com", port=80, tls=False)
    granted = user.write(user.home / "granted", "granted")
    user.write("file", "workspace")
    look = ("for host in packages api; do wget -qO /dev/null http://$host.example.com/ && "
            f"echo $host; done; cat {granted} {user.work}/file; echo $PLAIN ${{TOKEN:+token}}")
    flags = with_setup(user, image, {
        "network": {"allow": ["api.example.com"]}, "env": {"set": {"PLAIN": "plain"}},
        "credentials": {"secrets": {"api": {"from": "env:TOKEN", "hosts": ["api.example.com"]}}},
    }, allow=["packages.example.com"], run=[f"set +e; ({look}) > /seen"])
    done = user.sh(f"cat /seen; echo then; {look}", *flags, "--read", granted,
                   env={"TOKEN": "made-up-0123456789abcdef"})
    assert done.stdout.split() == ["packages", "then", "api", "grantedworkspaceplain", "token"]
    assert "succeeded, but was denied api.example.com" in done.stderr


def test_a_step_that_was_denied_runs_again_under_other_rules(user, image, internet):
    def ran(*allow):
        flags = with_setup(user, image, allow=allow, run=[
            "echo first", "echo second; wget -qO /list http://packages.example.com/ || true"])
        done = user.sh("cat /list || true", *flags)
        return done.stdout, [step for step in ("first", "second") if f"| {step}" in done.stderr]

    internet.web("packages.example.com", port=80, tls=False)
    assert ran() == ("", ["first", "second"])
    assert ran() == ("", [])
    assert ran("packages.example.com") == ("ok\n", ["second"])
    assert ran("packages.example.com", "other.example.com") == ("ok\n", [])


def test_it_runs_again_when_its_files_change(user, image):
    def installed():
        done = user.sh("cat /installed; ls", *flags)
        return done.stdout.split(), "| installing" in done.stderr

    user.write("requirements.txt", "one\n")
    user.write("other")
    flags = with_setup(user, image, files=["req*.txt"],
                       run=["echo installing; cat * > /installed; touch dropped"])
    assert installed() == (["one", "other", "requirements.txt"], True)
    user.write("other", "changed")
    assert installed() == (["one", "other", "requirements.txt"], False)
    user.write("requirements.txt", "two\n")
    assert installed() == (["two", "other", "requirements.txt"], True)
    user.sh(f"test ! -e {user.work}/dropped", *flags, "--inputs", "none")


def test_it_names_what_it_drops(user, image):
    user.write("package.json")
    flags = with_setup(user, image, files=["package.json"], run=["mkdir node_modules"])
    assert "the task will not have node_modules\n" in user.sh("true", *flags).stderr
    flags = with_setup(user, image, files=["package.json"], run=["mkdir /opt"])
    assert "will not have" not in user.sh("test -d /opt", *flags).stderr


def test_a_failure_is_shown_and_never_used(user, image):
    flags = with_setup(user, image, run=["echo once", "echo the reason\nfalse\ntouch /later"])
    for again in (False, True):
        done = user.sh("echo task", *flags, status=125)
        assert done.stdout == "" and "  | the reason\n" in done.stderr
        assert "setup 2 of 2" in done.stderr and ("| once" in done.stderr) != again
    assert user.runs() == []


def test_runs_that_start_together_share_one_setup(user, image):
    flags = with_setup(user, image, run=["echo working; cat /proc/sys/kernel/random/uuid > /made"])
    argv = [user.program, "run", *flags, "--", "cat", "/made"]
    started = [subprocess.Popen(argv, **user.options()) for _ in range(3)]
    outputs, errors = zip(*(process.communicate() for process in started))
    assert len(set(outputs)) == 1 and outputs[0] and "".join(errors).count("| working") == 1


def test_a_dockerfile_in_the_policy(user, base):  # noqa: F811
    user.write("tool", "from the context\n")
    user.write("docker/Dockerfile", "FROM base AS dev\nARG A\nENV B=$A\nCOPY tool /\n"
                                    "FROM base\nRUN false\n")
    user.write("policy.json", json.dumps({"sandbox": {"setup": {
        "dockerfile": "docker/Dockerfile", "context": ".", "target": "dev", "args": {"A": "a"},
        "run": ["echo $B >> /tool"]}}}))
    done = user.sh("cat /tool; echo RUN more >> docker/Dockerfile; echo x > tool",
                   "-p", "./policy.json")
    assert done.stdout == "from the context\na\n"
    user.motte("apply", "last", status=None)
    assert (user.work / "tool").read_text() == "x\n"
    assert "more" not in (user.work / "docker/Dockerfile").read_text()
    user.motte("apply", "last", "--sensitive")
    assert "more" in (user.work / "docker/Dockerfile").read_text()


def test_the_task_has_what_it_left_in_the_home(user, base):  # noqa: F811
    user.write("Dockerfile", "FROM base\nUSER app\n")
    flags = user.policy(setup={"dockerfile": str(user.work / "Dockerfile"),
                               "run": ["echo $HOME > ~/.note"]})
    assert user.sh("cat ~/.note", *flags).stdout == "/home/app\n"


def test_real_packages(user, debian_root, repository):  # noqa: F811
    flags = with_setup(user, str(debian_root), allow=[debian.ALLOW],
                       run=["apt-get update && apt-get install -y jq",
                            "useradd -m old && userdel -r old && test ! -e /home/old"])
    assert user.sh("echo '[7]' | jq '.[0]'", *flags).stdout == "7\n"


def test_apt_trusts_the_runs_certificates(user, debian_root, repository, internet):  # noqa: F811
    internet.web(debian.HOST, routes=repository.routes)
    source = debian.SOURCE_LINE.replace("http:", "https:")
    flags = with_setup(user, str(debian_root), {"network": {"ca": [str(internet.ca)]}},
                       allow=[{"host": debian.HOST, "methods": ["GET"]}],
                       run=[f"echo '{source}' > /etc/apt/sources.list",
                            "apt-get update --error-on=any"])
    user.sh("test ! -e /etc/ssl/certs/ca-certificates.crt", *flags)


@pytest.mark.parametrize("sandbox, message", [
    ({"setup": {"run": ["true"]}}, "the policy has none"),
    ({"setup": {"dockerfile": "D"}, "filesystem": {"image": "x"}}, "cannot also be an `image`"),
    ({"setup": {"dockerfile": "D", "files": ["a"]}}, "there are none"),
    ({"setup": {"files": ["../a"]}}, "not inside the workspace"),
    ({"setup": {"dockerfile": "D"}, "boundary": "process"}, "boundary process cannot"),
])
def test_mistakes_are_named(user, sandbox, message):
    assert message in user.sh("true", *user.policy(**sandbox), status=125).stderr
