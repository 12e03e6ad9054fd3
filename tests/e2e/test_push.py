"""Rules with `push`, and the git preset's variables, with real git against real servers."""
import gzip
import json

import pytest

from conftest import need, wait_for
from gits import current_git
from services import Nginx, Repository, as_server
from test_applications import PASSWORD, Front, start_gitea
from test_approvals import waiting
from test_git_in_box import ADA, host
from test_git_preset_lfs import ADD, CONTENT, Hub
from test_meaning import check, get, post, script_for
from test_rules import API, network
from test_tool_presets import COMMIT, HTTPS, trusting
from test_tools import TOKEN

FORGE = "git.example.com"
URL = f"https://{FORGE}/project.git"
FETCH = {"host": FORGE, "paths": ["/*/info/refs", "/*/git-upload-pack"]}
LARGE = "head -c 3000000 /dev/urandom >large; git add large; git commit -qm large"
TRY = 'try() { echo "== $*" >&2; git push "$@" >&2 && echo yes || echo no; }\n'


def refs(internet, repository="project.git"):
    return as_server(internet, f"git -C {repository} for-each-ref --format='%(refname)'").split()


@pytest.fixture
def forge(user, internet):
    """The flags that give a box the token."""
    repository = Repository(internet)
    Nginx(internet, FORGE, TOKEN)
    repository.serve_nginx()
    user.write(user.home / ".gitconfig", ADA)
    user.env["TOKEN"] = TOKEN
    return user.policy(credentials={"secrets": {"t": {"from": "env:TOKEN", "hosts": [FORGE]}}})


@pytest.mark.parametrize("git", ["system", pytest.param("current", marks=pytest.mark.soak)])
def test_a_push_passes_only_to_the_listed_branches(user, internet, forge, git):
    if git == "current":
        current_git(user)
    as_server(internet, """git -C project.git config receive.advertisePushOptions true
        git -C project.git config receive.certNonceSeed seed
        git init -q --bare --object-format=sha256 long.git
        git -C long.git config http.receivepack true""")
    signed = "-c gpg.format=ssh -c user.signingKey=/tmp/key push --signed"
    done = user.sh(TRY + f"""git clone -q {URL} one; cd one; {COMMIT}; git tag agent/v1
        try origin HEAD:agent/a/b HEAD:fix-1; try origin HEAD:main; try origin HEAD:agent
        try origin HEAD:agent/c HEAD:main; try origin :agent/a/b; try origin agent/v1
        try -o merge_request.create origin HEAD:agent/d; try -f origin HEAD~:agent/a/b
        ssh-keygen -qN '' -t ed25519 -f /tmp/key
        for to in main agent/signed; do
            git {signed} origin HEAD:$to >&2 && echo yes || echo no; done
        {LARGE}; try origin HEAD:refs/heads/large
        git -c http.version=HTTP/1.1 push origin HEAD:refs/heads/older; try origin HEAD:agent/large
        git clone -q --depth 1 {URL} ../two; cd ../two; {COMMIT}; try origin HEAD:agent/shallow
        git init -q --object-format=sha256 ../three; cd ../three; git commit -qm a --allow-empty
        for to in main agent/long; do try https://{FORGE}/long.git HEAD:refs/heads/$to; done""",
                   *forge, *network(user, internet, FETCH, {"host": FORGE, "push": ["agent/**"]},
                                    {"host": FORGE, "push": ["refs/heads/fix-*"]}))
    assert done.stdout.split() == "yes no no no no no no yes no yes no yes yes no yes".split(), \
        done.stderr
    assert refs(internet) == [f"refs/heads/{name}" for name in (
        "agent/a/b", "agent/large", "agent/shallow", "agent/signed", "fix-1", "main")]
    assert refs(internet, "long.git") == ["refs/heads/agent/long"]
    for refused in ("HEAD -> main", "agent/a/b", "HEAD -> large", "HEAD -> older"):
        assert f"[remote rejected] {refused} (motte: no rule allows this push" in done.stderr
    assert "remote: Allowed: a push to agent/** on any path" in done.stderr
    assert [(event["operation"], event.get("reason")) for event in user.events("http")
            if "operation" in event][:2] == [
        ("push to refs/heads/agent/a/b, push to refs/heads/fix-1", None),
        ("push to refs/heads/main", "push")]


def packets(*lines):
    return b"".join(b"0000" if line is None else b"%04x%s" % (len(line) + 4, line.encode())
                    for line in lines)


def push(*lines, pack=b"PACK", pack_with=bytes, target="/a.git/git-receive-pack", **more):
    return post(pack_with(packets(*lines) + pack), "application/x-git-receive-pack-request", target,
                **more)


def test_a_list_that_git_would_not_write_is_refused(user, internet):
    server, move = internet.web(API), f"{'1' * 40} {'2' * 40} refs/heads/"
    good, zipped = move + "agent/a", dict(pack_with=gzip.compress, Content_Encoding="gzip")
    cert = ["push-cert\0", "certificate version 0.1\n", "\n", good + "\n"]
    unreadable = [
        push(good), push(None), push(move + "agent/../main", None), push(good + "\n" + good, None),
        push(good, good + "\0push-options", None), push(good + "\0a\0push-options", None),
        push(good + " main", None), push("", good, None), push(*[good] * 4097, None),
        push(good, None, target="/a.git/git-receive-pack?a"), push(good, None, method="PUT"),
        push(good, None, Content_Encoding="br"), push(good, None, Content_Encoding="gzip"),
        push(*cert, move[:30], move[30:] + "main\n", "push-cert-end\n", None), push(*cert, None)]
    check(user, server, network(user, internet, {"host": API, "push": ["agent/**"]}), [
        (push(good, None), None), (push(good, None, chunked=True, **zipped), None),
        (push(None, pack=b""), None), (push(good + "\0push-options", None, None), None),
        (push(*cert, "push-cert-end\n", None), None), (push(move + "main", None, **zipped), "push"),
        (push(*cert, "-----BEGIN PGP SIGNATURE-----\n", move + "main\n", "push-cert-end\n", None),
         "push"), (push(move + "Agent/a", None), "push"), (push(move + "agent%2Fa", None), "push"),
        (get("/a.git/info/refs?service=git-receive-pack"), None),
        (get("/a.git/info/refs?service=git-upload-pack"), "path"),
        (get("/a.git/info/refs?service=git-receive-pack", Connection="Upgrade",
             Upgrade="websocket"), "path"),
        *((each, "unreadable") for each in unreadable)])
    check(user, server, network(user, internet, API, deny=[{"host": API, "push": ["main"]}]), [
        (push(good, None), None), (push(None, pack=b""), None), (get("/a.git/info/refs"), None),
        (push(good, move + "MAIN", None), "deny_rule"), (unreadable[0], "unreadable"),
        (push(f"{'1' * 40} {'0' * 40} refs/heads/main", None), "deny_rule")])


def test_the_empty_list_before_a_large_push_waits_only_where_no_rule_says_git(user, internet):
    server, probe = internet.web(API), dict(pack=b"", target="/job/git-receive-pack")
    flags = network(user, internet, {"host": API, "paths": ["/job/**"], "confirm": ["POST"]},
                    {"host": API, "paths": ["/*.git/git-receive-pack"], "confirm": ["POST"]})
    check(user, server, [*flags, *user.policy(approvals={"command": ["false"]})], [
        (push(None, pack=b""), None), (push(None), "refused"), (push(None, **probe), "refused"),
        (push(f"{'1' * 40} {'2' * 40} refs/heads/main", None), "refused")])


def test_a_push_rule_that_is_revoked_spares_no_approval(user, internet):
    server = internet.web(API)
    send = script_for(user, [push(f"{'1' * 40} {'2' * 40} refs/heads/agent/a", None)])
    motte = user.start(f"echo; {send} >first; read line; {send}",
                       *user.policy(approvals={"command": ["false"]}),
                       *network(user, internet, {"host": "*.example.com", "push": ["agent/**"]},
                                {"host": API, "confirm": ["POST"]}))
    wait_for(lambda: server.requests)
    user.motte("revoke", "last", "--allow", "*.example.com")
    assert json.loads(motte.communicate("\n")[0])[0] == "refused" and len(server.requests) == 1


@pytest.mark.parametrize("terms, said", [({}, "no"), ({"writes": False}, "yes")])
def test_an_allowed_push_is_still_a_write_after_untrusted_content(user, internet, forge, terms,
                                                                  said):
    done = user.sh(TRY + f"git clone -q {URL} .; try origin HEAD:agent/a", *forge,
                   *network(user, internet, {**FETCH, "untrusted": True, "writes": False},
                            {"host": FORGE, "push": ["agent/**"], **terms}, after_untrusted="deny"))
    assert done.stdout.strip() == said and ("after untrusted" in done.stderr) == (said == "no")


def test_with_the_preset_only_listed_branches_under_the_url_need_no_yes(user, internet):
    need("git-lfs")
    hub = Hub(internet)
    as_server(internet, "mkdir stranger; ln -s ../project.git stranger")
    user.write(user.home / ".gitconfig", ADA)
    host(user, "git lfs install --skip-repo")
    flags = ["-p", "git", *trusting(user, internet, "git")]
    env = {"GH_TOKEN": TOKEN, "MOTTE_GIT_PUSH": "fix/* agent/**"}
    assert "also set MOTTE_GIT_URL" in user.sh("true", *flags, env=env, status=None).stderr
    motte = user.start(TRY + f"""git clone -q {HTTPS} .; {COMMIT}; try origin HEAD:agent/a
        try origin HEAD:main; {LARGE}; try {HTTPS.replace("acme", "stranger")} HEAD:agent/b
        {ADD}; try origin HEAD:agent/c""", *flags,
                       env={**env, "MOTTE_GIT_URL": "https://github.com/acme"})
    for operation in ("push to refs/heads/main", "push to refs/heads/agent/b"):
        [asked] = waiting(user)
        assert asked.get("operation") == operation
        user.motte("deny", asked["id"])
    [upload] = waiting(user)
    assert upload["method"] == "PUT"
    user.motte("approve", upload["id"])
    stdout, stderr = motte.communicate()
    assert stdout == "no\nno\nyes\n" and "main (motte: the approval request was denied" in stderr
    assert refs(internet) == ["refs/heads/agent/a", "refs/heads/agent/c", "refs/heads/main"]
    assert (hub.repository.subject(), hub.stored) == ("first", CONTENT)


@pytest.mark.parametrize("rule", [{"confirm": ["POST"]},
                                  {"methods": ["GET"], "otherwise": "confirm"}])
def test_an_answer_covers_only_the_refs_that_were_shown(user, internet, rule):
    server, move = internet.web(API), f"{'1' * 40} {'2' * 40} refs/"
    tag, main = push(move + "tags/v1", None), push(move + "heads/main", None)
    deletion, unclear = push(f"{'1' * 40} {'0' * 40} refs/tags/v1", None), push(move + "tags/v1")
    script = script_for(user, [main, tag, tag, main, deletion, unclear, unclear])
    motte = user.start("echo; " + script, *network(user, internet, {"host": API, **rule}))
    for operation, is_approved in [
            ("push to refs/heads/main", False), ("push to refs/tags/v1", True),
            ("push deleting refs/tags/v1", False), ("an operation that cannot be read", True),
            ("an operation that cannot be read", False)]:
        [asked] = waiting(user)
        assert asked["operation"] == operation
        user.motte(*["approve", "--for", "run"] if is_approved else ["deny"], asked["id"])
    assert [json.loads(line)[0] for line in motte.communicate()[0].splitlines()] == [
        "refused", None, None, "refused", "refused", None, "refused"]
    assert len(server.requests) == 3


def test_the_preset_takes_another_forge(user, internet, forge):
    env = {"MOTTE_GIT_URL": f"https://{FORGE}", "MOTTE_GIT_TOKEN": TOKEN}
    line = user.policy(tools={"git": {"sandbox": {"network": {"allow": [
        {"host": FORGE, "push": ["agent/**"]}]}}}})
    flags = ["-p", "git", *trusting(user, internet, "git"), *line]
    assert user.sh(f"git clone -q {URL} .", *flags, status=None).returncode
    motte = user.start(TRY + f"""git clone -q {URL} .; {COMMIT}; try origin HEAD:agent/a
        try origin HEAD:main; env | grep -c TOKEN""", *flags, env=env)
    user.motte("approve", waiting(user)[0]["id"])
    assert motte.communicate()[0] == "yes\n0\n"
    assert refs(internet) == ["refs/heads/agent/a", "refs/heads/main"]


def test_a_scrubbed_header_that_git_lfs_sends_back_is_left_out(user, internet):
    server = internet.web(API)
    done = user.sh(f"""for second in 'Basic eD********' 'Basic eDp5'; do
        curl -so /dev/null -w '%{{http_code}} ' -H "Authorization: $second" \\
            -H "Authorization: Bearer $TOKEN" https://{API}/; done""",
                   *network(user, internet, API), "--secret", f"TOKEN@{API}", env={"TOKEN": TOKEN})
    assert done.stdout == "200 403 "
    assert [seen.headers.get_all("Authorization") for seen in server.requests] == [
        [f"Bearer {TOKEN}"]]


@pytest.mark.soak
def test_the_preset_pushes_to_gitea_unattended_with_lfs(user, internet):
    need("git-lfs")
    start_gitea(internet, FORGE, 3001, "user", "create", "--username", "ada", "--password",
                PASSWORD, "--email", "ada@example.org", "--must-change-password=false")
    front = Front(user, internet, {FORGE: 3001})

    def api(path, *body):
        return json.loads(front.curl(f"https://{FORGE}/api/v1/{path}", "-u", f"ada:{PASSWORD}",
                                     *(word for each in body
                                       for word in ("--json", json.dumps(each)))))

    token = api("users/ada/tokens", {"name": "t", "scopes": ["write:repository"]})["sha1"]
    for name in ("project", "other"):
        api("user/repos", {"name": name, "private": True, "auto_init": True})
    user.write(user.home / ".gitconfig", ADA)
    host(user, "git lfs install --skip-repo")
    url = f"https://{FORGE}/ada/project.git"
    done = user.sh(TRY + f"""git clone -q {url} one; cd one; {ADD}; try origin HEAD:agent/a
        try origin HEAD:main; try origin :agent/a; try -o repo.private=false origin HEAD:agent/b
        git clone -qb agent/a {url} ../two; wc -l <../two/big.bin
        git ls-remote https://{FORGE}/ada/other.git || echo outside""",
                   "-p", "git", *trusting(user, internet, "git", approvals={"command": ["false"]}),
                   env={"MOTTE_GIT_URL": url, "MOTTE_GIT_TOKEN": token,
                        "MOTTE_GIT_PUSH": "agent/**"})
    assert done.stdout.split() == ["yes", "no", "no", "no", "10000", "outside"], done.stderr
    assert api("repos/ada/project")["private"]
