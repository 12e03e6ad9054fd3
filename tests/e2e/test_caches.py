"""Caches that are kept between the runs of a workspace, and pnpm's store."""
import json
import os
from pathlib import Path

import pytest

from conftest import SOAK
from test_limits import limits_hit
from test_scratch import boundary_flags
from test_tools import API, FORUM, TOKEN, get, secret, web

COUNT = "echo >>~/.npm/runs; wc -l <~/.npm/runs"


def caching(user, *paths, **more):
    return user.policy(filesystem={"caches": paths or ["~/.npm"]}, **more)


def listed(user):
    return {row["path"]: row for row in json.loads(user.motte("caches", "--json").stdout)}


def states(user):
    return [cache["state"] for cache in user.events("run.start")[0]["layers"]["caches"]]


@pytest.mark.parametrize("boundary", ["container"] + ["gvisor", "microvm"] * SOAK)
def test_a_cache_is_kept_for_its_workspace_alone(user, boundary):
    own = user.write(user.home / ".npm/runs", "the host's\n" * 5)
    behind, flags = boundary_flags(user, boundary), caching(user, "~/.npm", "/var/cache/x")
    script = f"test ! -e ~/.other && touch ~/.other /var/cache/x/f && {COUNT}"
    assert user.sh(script, *behind, *flags).stdout == "1\n" and states(user) == ["new", "new"]
    assert user.sh(script, *behind, *flags).stdout == "2\n" and states(user) == ["kept", "kept"]
    user.sh("test ! -e ~/.npm", *behind)
    other = user.write("../other/file").parent
    assert user.sh(COUNT, *behind, *flags, cwd=other).stdout == "1\n"
    assert own.read_text() == "the host's\n" * 5


def test_the_preset_keeps_the_usual_ones(user):
    places = "~/.npm ~/.cache/pip /var/cache/apt/archives"
    user.sh(f"for d in {places}; do touch $d/f; chmod 0 $d; done", "-p", "caches")
    user.sh(f"for d in {places}; do rm $d/f || exit; done", "-p", "caches")
    assert user.runs()[0]["state"] == "ended" and "outside" not in user.motte("diff", "last").stdout


def test_a_second_run_at_once_gets_an_empty_folder(user):
    flags, npm = caching(user), str(user.home / ".npm")
    first = user.start(f"{COUNT}; cat", *flags)
    done = user.sh(f"{COUNT}; touch ~/.npm/second", *flags)
    assert done.stdout == "1\n" and "another run is using the cache" in done.stderr
    assert states(user) == ["in_use"] and listed(user)[npm]["in_use"]
    assert "in use" in user.motte("caches", "reset", status=125).stderr
    user.motte("gc", "--older-than", "0")
    first.kill()
    first.communicate()
    assert user.sh(f"test ! -e ~/.npm/second && {COUNT}", *flags).stdout == "2\n"


def test_they_are_listed_reset_and_aged_out(user):
    flags = caching(user, "~/.npm", "/a", "/b")
    user.sh("head -c 1M /dev/zero >/a/f; mkdir -m 0 /a/d; touch /b/f ~/.npm/f", *flags)
    assert listed(user)["/a"]["bytes"] >= 1 << 20 and "/a" in user.motte("caches").stdout
    user.motte("caches", "reset", "/a")
    assert "no cache for /a" in user.motte("caches", "reset", "/a", status=125).stderr
    os.utime(Path(listed(user)["/b"]["folder"]).with_name("path"), (1, 1))
    assert "1 kept cache" in user.motte("gc").stderr
    assert user.sh("find /a /b ~/.npm -name f", *flags).stdout == f"{user.home}/.npm/f\n"
    user.motte("caches", "reset")
    assert listed(user) == {}


def test_growth_counts_toward_the_disk_limit(user):
    fill = "for f in {}; do head -c 3M /dev/zero >~/.npm/$f; done; sleep {}"
    user.sh(fill.format("a b", 0), *caching(user))
    limited = caching(user, limits={"disk_mb": 4})
    user.sh(fill.format("c", 0.1), *limited)
    user.sh(fill.format("d e", 30), *limited, status=137)
    assert limits_hit(user) == ["disk"]


def test_a_cache_carries_the_mark_of_untrusted_content(user, internet):
    internet.web(API, FORUM)
    forum = {"host": FORUM, "untrusted": True, "methods": ["GET"]}
    reading = caching(user, **web(internet, forum))
    writing = caching(user, **web(internet, API, after_untrusted="deny"), **secret())

    def write():
        return user.sh(get(more="-d x"), *writing, env={"TOKEN": TOKEN})

    user.sh("true", *reading)
    assert write().stdout == "200\n"
    user.sh(f"curl -so ~/.npm/page https://{FORUM}", *reading)
    for _ in range(2):
        done = write()
        assert done.stdout == "403\n" and "may hold untrusted content" in done.stderr
    user.motte("caches", "reset")
    assert write().stdout == "200\n"
    killed = user.start("echo; cat", *reading)
    killed.kill()
    killed.communicate()
    assert write().stdout == "403\n"


def test_where_a_cache_cannot_be(user):
    for path in "~", "/", ".", "/proc/x":
        assert "cannot be a cache" in user.sh("true", *caching(user, path), status=125).stderr
    own = user.write(user.home / ".npm/own")
    done = user.sh("ls ~/.npm", *caching(user), "--read", own.parent)
    assert done.stdout == "own\n" and "is not kept, because the box has" in done.stderr
    assert "has no such folder" in user.sh("true", *caching(user, "target")).stderr
    user.write("target/old")
    user.sh("test ! -e target/old && touch target/new", *caching(user, "target"))
    user.sh("test -e target/new", *caching(user, "target"))
    for flags in [[*caching(user), "--boundary", "process"],
                  user.policy(tools={"true": {"sandbox": {"filesystem": {"caches": ["/a"]}}}})]:
        assert "filesystem.caches" in user.sh("true", *flags, status=125).stderr


@pytest.mark.parametrize("presets", [["-p", "node"]] + [["-p", "node", "-p", "caches"]] * SOAK)
def test_pnpm_works_on_a_node_modules_from_either_side(user, presets):
    found = list(Path(os.environ["MOTTE_TEST_CLIENTS"]).glob("@pnpm/exe.linux-*/pnpm"))
    if not found:
        pytest.skip("pnpm is not installed; `make e2e` installs it")
    user.env["PATH"] += f":{min(found, key=lambda path: 'musl' in str(path)).parent}"
    for name in "one", "two", "three":
        manifest = user.write(f"../{name}/package/package.json",
                              json.dumps({"name": name, "version": "1.0.0"}))
        user.host("tar", "czf", f"{name}.tgz", "-C", manifest.parents[1], "package")
    user.write("package.json", "{}")
    user.write("pnpm-workspace.yaml", "updateNotifier: false\n")

    user.host("pnpm", "add", "--offline", "./one.tgz")
    marker = user.write(user.home / ".local/share/pnpm/store/of-the-host")
    add = "pnpm add --offline ./two.tgz"
    user.sh(f"test ! -e {marker} && {add} && ls node_modules/one/package.json", *presets)
    assert "UNEXPECTED_STORE" in user.sh(f"env -u pnpm_config_store_dir {add} 2>&1", *presets,
                                         status=1).stdout
    user.host("rm", "-r", "node_modules")
    user.sh("pnpm install --offline", "--apply", *presets)
    user.host("pnpm", "add", "--offline", "./three.tgz")
    assert (user.work / "node_modules/one/package.json").exists()
