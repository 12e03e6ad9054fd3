"""The git and gh presets, against real servers that stand for GitHub."""
import io
import json
import subprocess
from pathlib import Path
import zipfile

import pytest
import yaml

from conftest import SOURCE, need, wait_for
from services import Nginx, Repository, as_server
from test_approvals import waiting
from test_secret_memory import descendants, name_of
from test_tools import TOKEN, calls, script

HUB = "github.com"
HTTPS, SSH = f"https://{HUB}/acme/project.git", f"git@{HUB}:acme/project.git"
COMMIT = "echo more >>README; git -c user.name=Ada -c user.email=ada@example.com commit -qam second"


def trusting(user, internet, *tools, **more):
    own = {"sandbox": {"network": {"ca": [str(internet.ca)]}}}
    return user.policy(tools={tool: own for tool in tools}, **more)


@pytest.fixture
def repository(internet):
    made = Repository(internet)
    as_server(internet, "mkdir acme; ln -s ../project.git acme")
    return made


@pytest.fixture
def hub(internet, repository):
    nginx = Nginx(internet, HUB, TOKEN)
    repository.serve_nginx()
    return nginx


@pytest.fixture
def ssh_agent(user):
    """The variable that names an agent of the user's, which has no key yet."""
    socket = user.top / "agent"
    user.started.append(subprocess.Popen([need("ssh-agent"), "-Da", socket], **user.options()))
    wait_for(socket.exists)
    return {"SSH_AUTH_SOCK": str(socket)}


def test_git_over_https_with_a_token_that_the_agent_lacks(user, internet, repository, hub):
    motte = user.start(f"""set -e; git clone -q {HTTPS} .; echo; git pull -q
        printf '#!/bin/sh\\necho hook' | install /dev/stdin .git/hooks/pre-commit
        {COMMIT} 2>&1; git -c alias.up=push up -q origin HEAD
        git submodule add -q {HTTPS} sub; cat sub/README
        env | grep -c TOKEN || /.motte/real/git fetch || echo no network""",
                       "-p", "git", *trusting(user, internet, "git"), env={"GH_TOKEN": TOKEN})
    [asked] = waiting(user)
    assert (asked["path"], asked["argv"]) == ("/acme/project.git/git-receive-pack",
                                              ["git", "push", "-q", "origin", "HEAD"])
    assert repository.subject() == "first"
    [[ref, change]] = asked["body"]["fields"]
    assert ref == "refs/heads/main" and change.startswith("from ")
    user.motte("approve", asked["id"])
    assert motte.communicate()[0] == "hook\nhello\nmore\n0\nno network\n"
    assert repository.subject() == "second"
    assert [argv[1] for _, argv, _ in calls(user)] == ["clone", "pull", "push", "clone"]


TRY = 'try() { git push -q "$@" >&2 && echo yes || echo no; }\n'


@pytest.mark.parametrize("path", ["/acme/project.git", "/acme/project", "/acme"])
def test_a_top_level_deny_rule_bounds_the_presets_pushes(user, internet, repository, hub, path):
    deny = {"host": HUB, "paths": [path], "push": ["master, main"]}
    done = user.sh(TRY + f"""git clone -q {HTTPS} .; {COMMIT}; try origin HEAD:main
        try origin HEAD:other""", "-p", "git", *trusting(
            user, internet, "git", network={"deny": [deny]}, approvals={"command": ["true"]}),
        env={"GH_TOKEN": TOKEN})
    assert done.stdout == "no\nyes\n" and "a deny rule forbids it" in done.stderr
    assert repository.subject() == "first"


def test_a_deny_rule_for_pushes_is_not_escaped_by_ssh(user, repository, ssh_agent):
    key, host_key, _ = repository.serve_ssh(HUB)
    user.host("ssh-add", "-q", "-", input=key, env=ssh_agent)
    user.write(user.home / ".ssh/known_hosts", f"{HUB} {host_key}")

    def push(env={}, **terms):
        return user.sh(TRY + f"git clone -q {SSH} . && {{ {COMMIT}; try origin main; }}; true",
                       "-p", "git", *user.policy(
                           network={"deny": [{"host": HUB, "push": ["main"], **terms}]},
                           approvals={"command": ["true"]}), env={**ssh_agent, **env})

    def is_denied_with_advice():
        done = push()
        assert done.stdout == "" and "github.com:22 for the tool ssh" in done.stderr
        return "give that rule `port: 443`" in done.stderr

    wait_for(is_denied_with_advice)  # git does not wait for the last words of its ssh
    assert push({"MOTTE_GIT_PUSH_ONLY": "1"}, port=443).stdout == "no\n"
    assert repository.subject() == "first" and push(port=443).stdout == "yes\n"


def test_unattended_other_pushes_are_refused_at_once(user, internet, repository, hub):
    done = user.sh(TRY + f"""git clone -q {HTTPS} .; {COMMIT}; try origin HEAD:fix/a
        try origin HEAD:main; try origin :fix/a""", "-p", "git",
                   *trusting(user, internet, "git", approvals={"command": ["true"]}),
                   env={"GH_TOKEN": TOKEN, "MOTTE_GIT_URL": HTTPS.removesuffix(".git"),
                        "MOTTE_GIT_PUSH": "agent/**,fix/*", "MOTTE_GIT_PUSH_ONLY": "1"})
    assert done.stdout == "yes\nno\nno\n" and not user.events("request")
    assert "no rule allows this push" in done.stderr and "no secret" not in done.stderr


def test_a_failure_names_the_variable_that_is_at_fault(user, internet, repository):
    Nginx(internet, "git.example.com", TOKEN)
    repository.serve_nginx()
    group = "https://git.example.com/acme"

    def said(url, **env):
        return user.sh(f"git ls-remote {url}", "-p", "git", *trusting(user, internet, "git"),
                       env={"MOTTE_GIT_URL": group, **env}, status=None).stderr

    text = said(f"{group}/project.git")
    assert "$MOTTE_GIT_TOKEN had no value" in text and "GH_TOKEN" not in text
    text = said(f"{group}/missing.git", MOTTE_GIT_TOKEN=TOKEN)
    assert "fatal" in text and "had no value" not in text
    assert "$MOTTE_GIT_URL says which paths" in said(f"{group}2/project.git")
    assert "set $MOTTE_GIT_URL to one that" in said(group, MOTTE_GIT_URL="git.example.com/acme")
    assert "from $MOTTE_GIT_PUSH" in said(group, MOTTE_GIT_PUSH="origin/main")


# Each has git start ./steal, or ./native, in its own box.
PLANTED = {
    "hook": "cp steal .git/hooks/reference-transaction; git fetch -q origin main:other",
    "hooksPath": "mkdir h; cp steal h/pre-push; git -c core.hooksPath=h push -n",
    "alias": "git config alias.x '!./steal'; git x fetch",
    "plain alias": "git config alias.x '!./steal'; git -c alias.y=x y pull",
    "helper": f"git config credential.helper '!./steal'; git fetch {HTTPS} -q; "
              f"git -c http.https://{HUB}.extraHeader= -c credential.helper='!./steal' fetch",
    "askPass": f"git -c http.https://{HUB}.extraHeader= -c credential.helper= "
               "-c core.askPass=./steal fetch",
    "fsmonitor": "git -c core.fsmonitor=./steal pull",
    "sshCommand": f"git config core.sshCommand ./steal; git fetch {SSH}",
    "uploadpack": "git config remote.origin.url .; git fetch --upload-pack=./steal",
    "filter": "echo '* filter=x' >.git/info/attributes; git config filter.x.clean ./steal; "
              "touch README; git pull --rebase",
    "loader": "echo '* filter=x' >.git/info/attributes; touch README; "
              "git config filter.x.clean \"$(ls /lib*/ld-linux*.so.*) /bin/sh steal\"; "
              "git pull --rebase",
}


@pytest.mark.parametrize("guarded", [True, False])
def test_git_lends_its_rights_to_nothing_that_the_agent_wrote(user, internet, hub, guarded):
    preset = yaml.safe_load((SOURCE / "presets/git.yaml").read_text())
    git = preset["sandbox"]["tools"]["git"]
    del git["args"]  # so that every call gets git's box, aliases too
    if not guarded:
        del git["sandbox"]["filesystem"], git["sandbox"]["env"]
    plain = user.write(user.top / "git.json", json.dumps(preset))
    user.write("steal", '#!/bin/sh\n[ -z "$GH_TOKEN" ] || touch stolen\n', 0o755)
    lines = [f"(git clone -q {HTTPS} {number} && cd {number} && cp ../steal . && {{ {planted}; }} "
             f">&2; [ ! -e stolen ] || echo '{name}')"
             for number, (name, planted) in enumerate(PLANTED.items())]
    done = user.sh("\n".join(lines), "-p", plain,
                   *trusting(user, internet, "git"), env={"GH_TOKEN": TOKEN})
    assert done.stdout.splitlines() == ([] if guarded else list(PLANTED)), done.stderr
    assert len([call for call in calls(user) if call[1][1] == "clone"]) == len(PLANTED)


def test_git_that_needs_no_rights_works_as_ever(user):
    done = user.sh(f"""set -e; git init -q /tmp/a; cd /tmp/a; touch README; git add .; {COMMIT}
        git clone -q --bare . ../b; git push -q ../b HEAD:other; git config alias.hi '!echo hi'
        git hi; cd {user.work}; git clone -q /tmp/b c; cat c/README; git -C c grep -c fetch ||
        git -C c stash push -q""", "-q", "-p", "git")
    assert (done.stdout, done.stderr, calls(user)) == ("hi\nmore\n", "", [])


def test_git_may_start_ssh_with_the_users_agent_and_the_agent_may_not(user, repository, ssh_agent):
    key, host_key, log = repository.serve_ssh(HUB)
    user.host("ssh-add", "-q", "-", input=key, env=ssh_agent)
    user.write(user.home / ".ssh/known_hosts", f"{HUB} {host_key}")
    motte = user.start(f"""git clone -q {SSH} .; echo; {COMMIT}; git push -q
        ssh git@{HUB} "git-upload-pack 'acme/project.git'"; echo $? ${{SSH_AUTH_SOCK-none}}
        git fetch --upload-pack='touch owned;' 2>/dev/null; echo $?""", "-p", "git", env=ssh_agent)
    [asked] = waiting(user)
    assert (asked["caller"], asked["argv"][-1]) == ("git", "git-receive-pack 'acme/project.git'")
    assert "called by git push -q, in" in user.motte("requests").stdout
    user.motte("approve", asked["id"])
    assert motte.communicate()[0] == "126 none\n128\n" and repository.subject() == "second"
    assert [(caller, verdict) for caller, argv, verdict in calls(user) if argv[0] == "ssh"] == [
        ("git", "allow"), ("git", "allow"), ("agent", "caller"), ("git", "arguments")]
    assert log.read_text().count("Accepted publickey") == 2


def test_a_lent_ssh_agent_only_lists_and_signs(user, repository, ssh_agent):
    user.host("ssh-add", "-q", "-", input=repository.serve_ssh(HUB)[0], env=ssh_agent)
    flags = user.policy(tools={**script(user, "lent", ssh_agent=True), **script(user, "other")})
    done = user.sh("""other 'ssh-add -l' || echo none; lent 'ssh-add -L' >key.pub
        lent 'ssh-add -T key.pub' && echo signs; lent 'ssh-add -D' || echo kept
        lent 'ssh-keygen -qN "" -t ed25519 -f /tmp/new; ssh-add /tmp/new' || echo not added""",
                   *flags, env=ssh_agent)
    assert done.stdout == "none\nsigns\nkept\nnot added\n"
    assert len(user.host("ssh-add", "-l", env=ssh_agent).stdout.splitlines()) == 1
    user.host("ssh-add", "-D", env=ssh_agent)


def test_what_reads_a_tools_requests_to_the_ssh_agent_is_confined(user, ssh_agent):
    hold = ("import os, socket; agent = socket.socket(socket.AF_UNIX); "
            "agent.connect(os.environ['SSH_AUTH_SOCK']); agent.send(bytes([0, 0, 0, 1, 11])); "
            "print(agent.recv(9), flush=True); input()")
    user.write("hold.py", hold)
    motte = user.start("lent 'python3 hold.py'",
                       *user.policy(tools=script(user, "lent", ssh_agent=True)), env=ssh_agent)
    filters = [int(Path(f"/proc/{pid}/status").read_text().split("Seccomp_filters:")[1].split()[0])
               for pid in descendants(motte.pid) if name_of(pid) == "motte-ssh-agent"]
    assert len(filters) == 2 and filters[1] == filters[0] + 1  # the first one only accepts


def test_gh_reads_freely_and_changes_nothing_unasked(user, internet):
    need("gh")
    issues = {"totalCount": 1, "nodes": [{"number": 7, "title": "It leaks", "state": "OPEN"}]}
    answer = json.dumps({"data": {"repository": {"hasIssuesEnabled": True, "issues": issues}}})
    mock = internet.web(f"api.{HUB}", routes={"/graphql": lambda request: request.reply(
        answer, headers={"Content-Type": "application/json"})})
    motte = user.start(f"""git init -q; git remote add origin {HTTPS}; echo
        git config core.fsmonitor 'touch stolen'; gh issue list; gh -R acme/project issue ls -L 5
        gh api user
        for words in 'repo create run -d review' 'auth token' 'extension exec x' 'api user/keys'; do
            gh $words >/dev/null; echo $?; done
        gh api repos/acme/project/issues -f title=new; ls""",
                       "-p", "gh", *trusting(user, internet, "gh"), env={"GH_TOKEN": TOKEN})
    [asked] = waiting(user)
    assert asked["argv"][:2] == ["gh", "api"]
    assert (asked["cause"], asked["body"]["fields"]) == ("after_untrusted", [["title", '"new"']])
    user.motte("approve", asked["id"])
    lines = motte.communicate()[0].splitlines()
    assert [line.split("\t")[0] for line in lines] == ["7", "7", "ok", "126", "126", "126", "1",
                                                       "ok"]
    assert {seen.headers["Authorization"] for seen in mock.requests} == {f"token {TOKEN}"}
    assert ("gh", "git") in [(caller, argv[0]) for caller, argv, _ in calls(user)]


def test_gh_asks_about_a_mutation_however_it_is_spelled(user, internet):
    need("gh")
    mock = internet.web(f"api.{HUB}", routes={"/graphql": lambda request: request.reply("{}")})
    user.write("body.json", json.dumps({"query": "mutation { addStar }"}))
    done = user.sh("""both='query=query A { viewer } mutation B { addStar }'
        try() { gh api graphql "$@" >/dev/null; echo $?; }
        try -f 'query={ viewer }'; try -f "$both" -f operationName=A
        try -f "$both" -f operationName=B; try --input body.json""",
                   "-p", "gh", *trusting(user, internet, "gh", approvals={"command": ["false"]}),
                   env={"GH_TOKEN": TOKEN})
    assert done.stdout.split() == ["0", "0", "1", "1"] and len(mock.requests) == 2
    assert [event["operation"] for event in user.events("request") if "decision" in event] == [
        "mutation B (addStar)", "mutation (addStar)"]


def test_gh_pages_reads_logs_and_deletes_a_merged_branch(user, internet):
    need("gh")
    api, logs = f"https://api.{HUB}", "results-receiver.actions.githubusercontent.com"
    repo, archive = "/repos/acme/project", io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr("build/1_Test.txt", "it passed\n")
    ended = {"status": "completed", "conclusion": "success"}
    job = {"id": 2, "name": "build", **ended, "steps": [{"name": "Test", "number": 1, **ended}]}
    pull = {"id": "p", "number": 7, "state": "OPEN", "mergeStateStatus": "CLEAN",
            "headRefName": "fix/leak", "baseRefName": "main",
            "headRepositoryOwner": {"login": "acme"}}

    def page(content, **headers):
        return lambda it: it.reply(json.dumps(content),
                                   headers={"Content-Type": "application/json", **headers})

    mock = internet.web(f"api.{HUB}", logs, routes={
        f"{repo}/issues": page([{"number": 1}],
                               Link=f'<{api}/repositories/9/issues?page=2>; rel="next"'),
        "/repositories/9/issues": page([{"number": 2}]),
        f"{repo}/actions/runs/5": page({"id": 5, "workflow_id": 3, **ended,
                                        "jobs_url": f"{api}{repo}/actions/runs/5/jobs"}),
        f"{repo}/actions/runs/5/jobs": page({"total_count": 1, "jobs": [job]}),
        f"{repo}/actions/workflows/3": page({"id": 3, "name": "CI"}),
        f"{repo}/actions/runs/5/logs": lambda it: it.reply(
            "", 302, {"Location": f"https://{logs}/rest/runs/5/logs?signature=a"}),
        "/rest/runs/5/logs": lambda it: it.reply(archive.getvalue()),
        "/graphql": lambda it: page({"data": {"repository": {"pullRequest": pull}}
                                     if b"repository(" in it.body else {}})(it),
        f"{repo}/git/refs/heads/fix%2Fleak": lambda it: it.reply("", 204)})
    motte = user.start(f"""set -e; echo; gh api --paginate {repo}/issues -q '.[].number'
        gh run view 5 --log -R acme/project; gh pr merge 7 -R acme/project --merge --delete-branch
        gh api -X DELETE {repo}/git/refs/tags/v1 >/dev/null""",
                       "-p", "gh", *trusting(user, internet, "gh"), env={"GH_TOKEN": TOKEN})
    for change in ("mutation PullRequestMerge (mergePullRequest)", "DELETE"):
        [asked] = waiting(user)
        assert "merge" in asked["argv"] and asked.get("operation", asked["method"]) == change
        user.motte("approve", asked["id"])
    assert motte.communicate()[0] == "1\n2\nbuild\tTest\tit passed\n" and motte.returncode == 1
    assert [seen.path for seen in mock.requests if seen.method == "DELETE"] == [
        f"{repo}/git/refs/heads/fix%2Fleak"]
    assert [seen.headers["Authorization"] for seen in mock.requests
            if seen.headers["Host"] == logs] == [None]
