"""`motte image build`: Dockerfiles, their cache, and what they cannot reach."""
import gzip
import hashlib
import json
import os
import re
import subprocess
import threading

import pytest

import microvm
from conftest import need, wait_for
from images import entry, folder, link, system, tar

APPLETS = "sleep echo sort mv gzip wget test true false chmod date printf tr pwd ln cp"
PASSWD = "root:x:0:0:root:/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n"


def root_tar():
    return tar(*system(), *(link(f"usr/bin/{name}", "busybox") for name in APPLETS.split()),
               folder("root", 0o700), folder("tmp", 0o1777), folder("home/app"),
               entry("etc/passwd", PASSWD), entry("etc/group", "root:x:0:\napp:x:1000:\n"))


def build(user, dockerfile, *flags, name="app", **options):
    if dockerfile is not None:
        user.write("Dockerfile", dockerfile)
    return user.motte("image", "build", "-t", name, *flags, ".", **options)


def inside(user, script, name="app:latest"):
    return user.sh(script, "--image", name, "--inputs", "none").stdout


def names(user):
    return [row["name"] for row in json.loads(user.motte("image", "list", "--json").stdout)]


def listing(user, path):
    return inside(user, f"cd {path} && find . ! -type d | sort").split()


@pytest.fixture
def base(user):
    user.write(user.top / "base/root.tar.gz", gzip.compress(root_tar(), 1))
    user.write(user.top / "base/Dockerfile", "FROM scratch\nADD root.tar.gz /\n")
    user.motte("image", "build", "-t", "base", user.top / "base")


def test_an_ordinary_dockerfile(user, base):
    user.write("src/main.txt", "main")
    user.write("src/deep/tool", "#!/bin/sh\necho tool", 0o755)
    user.write("one file.txt", "one")
    (user.work / "src/link").symlink_to("main.txt")
    done = build(user, r'''# syntax=example.com/dockerfile:1
ARG BASE=base
FROM ${BASE} AS tools
ARG VERSION=1.2.3 EMPTY
ENV MAJOR=${VERSION%%.*} WORDS="a  b" \
    # a comment between continued lines
    CHOSEN=${EMPTY:-fallback}
ENV OLD the old $MAJOR form
WORKDIR /build
workdir out
COPY src src/
COPY ["one file.txt", "./"]
RUN src/deep/tool > made && echo "$VERSION $(id -u) $HOME $(pwd)" >> made \
 && echo kept > /tmp/kept && echo kept > ~/kept

FROM base AS unused
RUN false

FROM tools
COPY --from=tools --chmod=700 --chown=app /build/out/made /opt/renamed
USER app
RUN ["sh", "-c", "echo $(id -un) $HOME $(cat /tmp/kept /root/kept) > /opt/user"]
EXPOSE 80
CMD ["serve"]
''', "--build-arg", "VERSION=4.5", "--build-arg", "TYPO=1")
    assert inside(user, 'cd /build/out; cat /opt/*; stat -c %a /opt/renamed; readlink src/link; '
                        'cat one*; echo "|$MAJOR|$WORDS|$CHOSEN|$OLD|$VERSION|"').splitlines() == [
        "tool", "4.5 0 /root /build/out", "app /home/app kept kept", "700", "main.txt",
        "one|4|a  b|fallback|the old 4 form||"]
    assert done.stdout.startswith("sha256:") and "has no ARG TYPO" in done.stderr
    assert "RUN false" not in done.stderr


def test_heredocs_and_shells(user, base):
    build(user, """FROM base
ARG WHO=world
RUN <<EOF
echo "one $WHO" > /a
echo two >> /a
EOF
RUN cat <<-'END' > /b && cat << SECOND > /c
\t$WHO
\tEND
$WHO $((1 << 2))
SECOND
RUN <<EOF
#!/bin/sh -e
echo script > /d
EOF
COPY <<EOF /e
"$WHO" \\$WHO
EOF
COPY <<"f" <<g /texts/
$WHO
f
$WHO
g
SHELL ["/usr/bin/env", "FROM_SHELL=yes", "sh", "-c"]
RUN echo $FROM_SHELL > /h
""")
    assert inside(user, "cat /a /b /c /d /e /texts/f /texts/g /h").splitlines() == [
        "one world", "two", "$WHO", "world 4", "script", '"world" $WHO', "$WHO", "world", "yes"]


def test_a_dockerfile_as_windows_saves_it(user, base):
    user.write(".dockerignore", "\ufeffskipped\r\n")
    user.write("skipped")
    text = "# escape=`\nfrom base\nRUN echo a `\n  b > /a\nCOPY <<EOF /b\nc\nEOF\nCOPY . /c\n"
    build(user, "\ufeff" + text.replace("\n", "\r\n"))
    assert inside(user, "cat /a /b | tr '\\r' R; ls /c") == "a b\nc\nDockerfile\n"
    assert "save it as UTF-8" in build(user, text.encode("utf-16"), status=125).stderr


def test_what_copy_and_add_take(user, base):
    for path in ["a.log", "keep.log", "deep/b.log", "deep/b.txt", "cache/x", "cache/wanted",
                 "packages/p/package.json", "packages/q/package.json", "packages/q/index.js",
                 "overlay/bin/extra"]:
        user.write(path, path)
    user.write("files.tgz", gzip.compress(tar(entry("in/tar", "x"))))
    user.write(".dockerignore", "# comment\n**/*.log\n!keep.log\n/cache/\n!cache/wanted\n"
                                "packages/q/*.js\n[Dd]ockerfile\n.*\n")
    build(user, """FROM base
COPY --exclude=overlay --exclude=*.tgz . /r/all
COPY *.log missing* /r/logs/
COPY --parents packages/*/package.json /r/parents/
COPY --parents ./packages/./p /r/pivot/
COPY files.tgz /r/
ADD files.tgz deep/b.txt /r/added/
COPY overlay/ /
COPY --chmod=u=rwX,go=X,o-x deep /modes
COPY --chmod=+x keep.log /modes/
""")
    assert listing(user, "/r") == [
        "./added/b.txt", "./added/in/tar", "./all/cache/wanted", "./all/deep/b.txt",
        "./all/keep.log", "./all/packages/p/package.json", "./all/packages/q/package.json",
        "./files.tgz", "./logs/keep.log", "./parents/packages/p/package.json",
        "./parents/packages/q/package.json", "./pivot/p/package.json"]
    assert inside(user, "cd /modes; stat -c %a . *").split() == ["710", "600", "755"]
    assert inside(user, "readlink /bin; cat /usr/bin/extra") == "usr/bin\noverlay/bin/extra"


def test_mounts_last_only_for_their_step(user, base):
    user.write("lock", "locked\n")
    build(user, """FROM base AS other
RUN mkdir /out && echo other > /out/file
FROM base
WORKDIR /app
RUN mkdir /cache && echo before > /cache/old
RUN --mount=type=bind,source=lock,target=lock --mount=from=other,src=/out,dst=/mnt \\
    --mount=type=cache,target=/cache --mount=type=secret,id=token \\
    test ! -e /cache/old && cat lock /mnt/file > result && touch /cache/new
""")
    assert inside(user, "cat /app/result; ls /app /cache; test -e /mnt || echo gone").split() == [
        "locked", "other", "/app:", "result", "/cache:", "old", "gone"]


def test_deletions_and_triggers(user, base):
    build(user, "FROM base\nRUN mkdir -p /d/e && touch /d/e/f /d/g\nRUN gzip /d/g && rm -r /d/e\n"
                "ONBUILD RUN touch /d/triggered\n", name="middle")
    assert inside(user, "ls /d", "middle").split() == ["g.gz"]
    build(user, "FROM middle\n")
    assert listing(user, "/d") == ["./g.gz", "./triggered"]


def test_only_what_has_changed_runs_again(user, base):
    def ran(*flags):
        output = build(user, None, *flags).stderr
        return [step for step in ("first", "second", "third") if f"| {step}" in output]

    user.write("input", "1")
    user.write(".dockerignore", "ignored\n")
    user.write("Dockerfile", "FROM base\nRUN echo first\nCOPY . /in/\nRUN echo second\n"
                             "ARG A=1\nRUN echo third\n")
    user.sh("echo pending > change")
    assert ran() == ["first", "second", "third"]
    assert "+pending" in user.motte("diff", "last").stdout and len(user.runs()) == 1
    runs = set(user.state.glob("runs/*"))
    user.write("ignored")
    assert ran() == [] and set(user.state.glob("runs/*")) == runs
    user.write("input", "1")
    assert ran() == []
    assert ran("--build-arg", "A=2") == ["third"]
    before = (user.work / "input").stat()
    os.utime(user.write("input", "2"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ran() == ["second", "third"] and inside(user, "cat /in/input") == "2"
    assert ran("--no-cache") == ["first", "second", "third"]


def test_steps_have_the_policys_network_and_a_record(user, base, internet):
    internet.web("files.example.com", port=80, tls=False,
                 routes={"/tool": lambda exchange: exchange.reply("content"),
                         "/large": lambda exchange: exchange.reply(bytes(3 << 20))})
    url, allow = "http://files.example.com/tool", ["--allow", "files.example.com"]
    checksum = "sha256:" + hashlib.sha256(b"content").hexdigest()
    for step in [f"RUN wget -qO /tool {url}", f"ADD --checksum={checksum} {url} /"]:
        error = build(user, f"FROM base\n{step}\n", status=125).stderr
        assert "Dockerfile:2: the step was denied files.example.com" in error and "--allow" in error
        run = re.search(r"`motte log (\w+)`", error)[1]
        assert "files.example.com" in user.motte("log", run).stdout
        build(user, None, *allow)
        assert inside(user, "cat /tool") == "content"
    large = "FROM base\nADD http://files.example.com/large /\n"
    build(user, large, *allow, *user.policy(limits={"disk_mb": 1}), status=125)
    assert [path for path in user.state.glob("images/**/large")] == []
    build(user, large, *allow)
    build(user, f"FROM base\nRUN --network=none wget -qO /tool {url}\n", *allow, status=125)
    assert checksum in build(user, f"FROM base\nADD --checksum=sha256:{'0' * 64} {url} /\n", *allow,
                             status=125).stderr


def test_hidden_files_and_secrets_stay_out(user, base):
    token, other = "made-up-" + "7f3a9c1e" * 4, "made-up-" + "5b2d8e4a" * 4
    user.write("private.txt", "private")
    user.write("notes.txt", f"the token is {token}\n")
    user.write(".env", f"API_TOKEN={other}\nPORT=80\n")
    dockerfile = "FROM base\nCOPY . /c\nRUN env > /c/variables\n"
    build(user, dockerfile, *user.policy(filesystem={"show": [".env"]}))
    seen = inside(user, "cat /c/* /c/.env")
    assert all(text in seen for text in ("private", token, other))

    policy = user.policy(filesystem={"hide": ["private.txt"]}, env={"pass": ["TOKEN"]},
                         network={"allow": ["api.example.com"]},
                         credentials={"secrets": {"api": {"from": "env:TOKEN",
                                                          "hosts": ["api.example.com"]}}})
    error = build(user, dockerfile, *policy, env={"TOKEN": token}, status=125).stderr
    assert "the value of the secret 'api' is in notes.txt" in error
    policy += ["--hide", "notes.txt"]
    build(user, dockerfile, *policy, env={"TOKEN": token})
    seen = inside(user, "cat /c/* /c/.env")
    assert "PORT=80" in seen and not any(text in seen for text in ("private", token, other))
    assert "hidden from boxes" in build(user, "FROM base\nCOPY private.txt /\n", *policy,
                                        env={"TOKEN": token}, status=125).stderr


@pytest.mark.parametrize("pattern", ["app/private", "/app/private", "./app/private", "private"])
def test_patterns_start_at_the_workspace(user, base, pattern):
    user.write("app/Dockerfile", "FROM base\nCOPY . /c\n")
    user.write("app/private")
    for flags, files in [([], ["./Dockerfile", "./private"]),
                         (["--hide", pattern], ["./Dockerfile"])]:
        done = user.motte("image", "build", "-t", "app", *flags, "app")
        assert listing(user, "/c") == files and "nothing was hidden" not in done.stderr
    assert "write app:latest for the image" in user.sh("true", "--image", "app", status=125).stderr
    assert "which the policy hides" in user.motte("image", "build", "-t", "app", "--hide", "app",
                                                  "app", status=125).stderr


def test_no_secret_of_any_box_enters_a_build(user, base):
    def refused(dockerfile, *flags):
        return build(user, None, "-f", user.write(user.top / "Dockerfile", dockerfile), *policy,
                     *flags, env={"TOKEN": token}, status=125).stderr

    token = "made-up-" + "3c9e1f7a" * 4
    policy = user.policy(tools={"deploy": {"program": "/usr/bin/true", "sandbox": {
        "network": {"allow": ["api.example.com"]},
        "credentials": {"secrets": {"api": {"from": "env:TOKEN", "hosts": ["api.example.com"]}}}}}})
    assert "secret 'api': its value is in the Dockerfile" in refused(f"FROM base\nRUN echo {token}")
    assert "or an argument" in refused("FROM base\nARG A\nRUN true", "--build-arg", f"A={token}")
    user.write("notes", token)
    assert "is in notes" in refused("FROM base\nCOPY notes /")
    assert "denied" in refused("FROM base\nARG A\nADD http://example.com/$A/file /",
                               "--hide", "notes", "--build-arg", "A=made-up-argument")
    assert user.host("grep", "-rle", token, "-e", "made-up-argument", user.state / "runs",
                     status=None).stdout == ""

    build(user, f"FROM base\nENV A={token}")
    flags = [*policy, "--image", "app", "--inputs", "none"]
    error = user.sh("true", *flags, env={"TOKEN": token}, status=125).stderr
    assert "the image's variables" in error
    user.sh("true", *flags, env={"TOKEN": token[::-1]})


def test_a_file_is_masked_once_git_no_longer_tracks_it(user, base):
    user.write(".env", "DB_PASSWORD=made-up-password\n")
    user.host("sh", "-c", "git init -q && git add .env")
    build(user, "FROM base\nCOPY .env /\n")
    assert "made-up-password" in inside(user, "cat /.env")
    user.host("git", "rm", "-q", "--cached", ".env")
    build(user, None)
    assert "DB_PASSWORD=motte-placeholder" in inside(user, "cat /.env")


def test_root_does_what_it_does_in_docker(user, base):
    user.write("tool")
    build(user, """FROM base
COPY tool /usr/local/bin/
RUN chmod +x /usr/local/bin/* && echo one > /fixed && chmod 440 /fixed && echo text > /etc/gitconfig
RUN echo two >> /fixed && mkdir -m 555 /d && touch /d/file && cat /etc/gitconfig >> /fixed
RUN env | grep SUDO >> /fixed; grep CapEff /proc/self/status >> /fixed
USER app
RUN ! echo three >> /fixed
""")
    assert inside(user, "cat /fixed").split() == ["one", "two", "text", "CapEff:", f"{2:016}"]


def test_a_step_that_only_sets_a_time_takes_effect(user, base):
    user.write("source")
    build(user, "FROM base\nCOPY source /\nRUN touch -d 2030-01-02 /source\n")
    assert inside(user, "stat -c %y /source").startswith("2030-01-02")


def test_a_repository_cannot_name_the_hosts_files(user, base):
    outside = user.write(user.home / "outside/file", "FROM base\n")
    (user.work / "out").symlink_to(outside.parent)
    user.write(user.work / str(outside)[1:], "inside")
    build(user, f"FROM base\nCOPY out/file /a\nCOPY ../../{outside} /b\n")
    assert inside(user, "cat /a /b") == "insideinside"
    build(user, "FROM base\nCOPY ../outside/file /\n", status=125)
    build(user, f"FROM {user.top}/base/root.tar.gz\n", status=125)
    user.write("Dockerfile", "FROM base\nCOPY outside /\n")
    assert "whole home folder" in user.motte("image", "build", "-t", "app", "-f", "Dockerfile",
                                             user.home, status=125).stderr

    (user.work / "Dockerfile").unlink()
    (user.work / "Dockerfile").symlink_to(outside)
    assert "is a link that leads out" in build(user, None, status=125).stderr
    assert "is a link that leads out" in user.motte("image", "build", "-t", "app", "-f", outside,
                                                    "out", status=125).stderr
    build(user, None, "-f", outside)


def test_a_failure_shows_its_output_as_text(user, base):
    error = build(user, "FROM base\n\nRUN printf 'why\\033[2J\\nmotte: built\\n'; exit 3\n", "-q",
                  status=125).stderr
    assert "  | why\\x1b[2J\n  | motte: built\n" in error and "\x1b" not in error
    assert "Dockerfile:3: the step failed with status 3" in error
    assert names(user) == ["base:latest"]
    assert build(user, "FROM base\nRUN echo fine\n", "-q").stderr == ""


def test_mistakes_are_named(user, base):
    user.write("file")
    for dockerfile, message in {
        "": "Dockerfile has no FROM",
        "RUN true": ":1: only ARG can come before",
        "FROM base\nRUN a\n  && b": ":3: this is not an instruction",
        "FROM base\nRUN <<EOF\ntrue": ":2: its heredoc never ends",
        "FROM base\nCOPY missing /": ":2: there is no missing to copy",
        "FROM base\nCOPY file": "needs a source and a destination",
        "FROM base\nCOPY --chmod=+y file /": "'+y' is not a mode",
        "FROM base\nCOPY <<usr /\nusr": "a file cannot replace the folder",
        "FROM base AS a\nCOPY --from=a /bin /x": "needs itself",
        "FROM base\nENV A=\"b": 'a " is not closed',
        "FROM base\nENV A=${B:?needed}": "B has no value: needed",
        "FROM base\nRUN --security=insecure true": "does not support --security",
        "FROM base\nRUN --network=host true": "only the policy can grant more",
        "FROM base\nRUN --mount=type=ssh,required true": "a build is given neither",
        "FROM base\nADD https://example.com/a.git /": "use RUN git clone",
        "FROM --platform=linux/s390x base": "not for linux/s390x",
        "FROM registry.example.com/other": "registry.example.com",
        "ARG A\nFROM $A": "give its ARG a value",
    }.items():
        assert message in build(user, dockerfile, status=125).stderr, dockerfile
    assert "no stage called 'b'" in build(user, "FROM base", "--target", "b", status=125).stderr


def test_a_killed_build_leaves_nothing_half_built(user, base, internet):
    go_on = threading.Event()
    internet.web("wait.example.com", port=80, tls=False,
                 routes={"/": lambda exchange: go_on.wait(60) and exchange.reply("whole")})
    allow = ["--allow", "wait.example.com"]
    user.write("Dockerfile", "FROM base\nRUN echo half > /file; echo started; "
                             "wget -qO /file http://wait.example.com/\n")
    process = subprocess.Popen([user.program, "image", "build", "-t", "app", *allow, "."],
                               **user.options())
    user.started.append(process)
    assert any(line == "  | started\n" for line in process.stderr)
    process.kill()
    process.wait()
    go_on.set()
    assert names(user) == ["base:latest"]
    assert "| started" in build(user, None, *allow).stderr and inside(user, "cat /file") == "whole"
    wait_for(lambda: user.motte("gc") and not list(user.state.glob("images/*/*/drafts/*")))


@pytest.mark.parametrize("boundary", ["gvisor", "microvm"])
def test_steps_run_behind_the_named_boundary(user, base, boundary):
    flags = microvm.make_ready(user) if boundary == "microvm" else ["--boundary", "gvisor"]
    if boundary == "gvisor":
        need("runsc")
    build(user, "FROM base\nRUN mkdir /new && cat /proc/version > /new/kernel && touch /top /tmp/t "
                "/root/r /etc/e && rm /etc/group\n"
                "FROM scratch\nCOPY --from=0 / /\nCOPY --from=0 / /seen\n", *flags)
    assert inside(user, "cat /new/kernel") not in ("", user.host("cat", "/proc/version").stdout)
    assert inside(user, "cd /seen; ls top tmp/t root/r etc").split() == [
        "root/r", "tmp/t", "top", "etc:", "e", "passwd"]
