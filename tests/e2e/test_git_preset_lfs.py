"""The git preset with a real git-lfs and either git, against mocks of GitHub's LFS hosts."""
import hashlib
import json
import re

import pytest
import yaml

from conftest import SOURCE, need
from gits import current_git
from services import Nginx, Repository, as_server
from test_approvals import waiting
from test_git_in_box import ADA, LFS, host
from test_tool_presets import HTTPS, HUB, SSH, ssh_agent, trusting  # noqa: F401
from test_tools import TOKEN

UPLOADS, DOWNLOADS = "github-cloud.s3.amazonaws.com", "github-cloud.githubusercontent.com"
CONTENT = b"".join(b"%d\n" % number for number in range(1, 10001))  # seq 10000
OID = hashlib.sha256(CONTENT).hexdigest()
PLACE = f"/alambic/media/1/{OID}"
ADD = f"{LFS}; seq 10000 >big.bin; git add -A; git commit -qm big"


class Hub:
    """A repository behind nginx, which checks the token; its one LFS object is on other hosts."""

    def __init__(self, internet):
        self.stored = None
        self.repository = Repository(internet)
        as_server(internet, "mkdir acme; ln -s ../project.git acme")
        api = internet.web(port=0, tls=False, address="127.0.0.1", routes={
            "/acme/project.git/info/lfs/objects/batch": self.batch,
            "/acme/project.git/info/lfs/locks/verify": lambda request: self.answer(request, {})})
        self.storage = internet.web(UPLOADS, DOWNLOADS, f"lfs.{HUB}", address="11.22.33.2",
                                    routes={PLACE: self.transfer})
        Nginx(internet, HUB, TOKEN,
              f"location ~ /info/lfs/ {{ proxy_pass http://127.0.0.1:{api.port}; }}")
        self.repository.serve_nginx()

    def answer(self, request, document):
        request.reply(json.dumps(document), 200, {"Content-Type": "application/vnd.git-lfs+json"})

    def batch(self, request):
        asked = json.loads(request.body)
        actions = {"download": {"href": f"https://{DOWNLOADS}{PLACE}"}}
        if asked["operation"] == "upload":
            actions = {"upload": {"href": f"https://{UPLOADS}{PLACE}"},
                       "verify": {"href": f"https://lfs.{HUB}/acme/project/objects/{OID}/verify"}}
        self.answer(request, {"objects": [{**each, "authenticated": True, "actions": actions}
                                          for each in asked["objects"]]})

    def transfer(self, request):
        if request.command == "PUT":
            self.stored = request.body
        request.reply(self.stored if request.command == "GET" else "")


@pytest.fixture(params=["system", "current"])
def flags(request, user, internet):
    need("git-lfs")
    if request.param == "current":
        current_git(user)
    user.write(user.home / ".gitconfig", ADA)
    user.env["GH_TOKEN"] = TOKEN
    host(user, "git lfs install --skip-repo")
    return ["-p", "git", *trusting(user, internet, "git")]


@pytest.fixture
def hub(internet):
    return Hub(internet)


def test_lfs_objects_are_pushed_after_a_yes_and_come_back(user, hub, flags):
    motte = user.start(f"""set -e; git clone -q {HTTPS} one; git clone -q {HTTPS} two; echo
        cd one; {ADD}; git config lfs.{HTTPS}/info/lfs.locksverify true
        git push -q >&2; cd ../two; git pull -q; wc -l <big.bin; cd ..
        git clone -q {HTTPS} three; cd three; wc -l <big.bin
        rm -r .git/lfs/objects big.bin; git lfs pull; wc -l <big.bin; git status -s
        {{ env; cat /etc/git*; tar -c ..; }} >&2""", *flags)
    [asked] = waiting(user)
    assert (asked["method"], asked["host"], hub.stored) == ("PUT", UPLOADS, None)
    user.motte("approve", asked["id"])
    [asked] = waiting(user)
    assert asked["path"].endswith("git-receive-pack") and hub.repository.subject() == "first"
    user.motte("approve", asked["id"])
    stdout, stderr = motte.communicate()
    assert stdout == "10000\n" * 3, stderr[:2000]
    assert "[filter" in stderr and TOKEN not in stderr and "GH_TOKEN" not in stderr
    assert (hub.stored, hub.repository.subject()) == (CONTENT, "big")
    assert [seen.method for seen in hub.storage.requests] == ["PUT", "POST", "GET", "GET", "GET"]
    assert not any("Authorization" in seen.headers for seen in hub.storage.requests)


def test_a_refused_upload_stops_the_push(user, hub, flags):
    motte = user.start(f"""git clone -q {HTTPS} .; echo; {ADD}
        git -c lfs.transfer.maxretries=1 push -q >&2 || echo refused""", *flags)
    user.motte("deny", waiting(user)[0]["id"])
    assert motte.communicate(timeout=60)[0] == "refused\n"
    assert (hub.stored, hub.repository.subject()) == (None, "first")


def test_beside_an_ssh_remote_lfs_needs_its_url(user, hub, flags, ssh_agent):  # noqa: F811
    key, host_key, _ = hub.repository.serve_ssh(HUB)
    user.host("ssh-add", "-q", "-", input=key, env=ssh_agent)
    user.write(user.home / ".ssh/known_hosts", f"{HUB} {host_key}")
    motte = user.start(f"""git clone -q {SSH} .; echo; {LFS}; git add -A; git commit -qm track
        git push -q >&2; echo $?; {ADD}; git push -q >&2; echo $?
        git config lfs.url {HTTPS}/info/lfs; git push -q >&2; echo $?""", *flags, env=ssh_agent)
    user.motte("approve", waiting(user)[0]["id"], "--for", "run")
    user.motte("approve", waiting(user)[0]["id"])
    stdout, stderr = motte.communicate(timeout=60)
    assert stdout == "0\n1\n0\n", stderr
    assert (hub.stored, hub.repository.subject()) == (CONTENT, "big")


def test_git_lfs_lends_its_rights_to_nothing_that_the_agent_wrote(user, hub, flags):
    user.write("steal", "#!/bin/sh\ntouch stolen; exit 1\n", 0o755)
    planted = ("-c lfs.customtransfer.x.path=../steal -c lfs.standalonetransferagent=x "
               "lfs push origin main")
    done = user.sh(f"""git clone -q {HTTPS} one; cd one; {ADD}
        git {planted} >&2; ls stolen; echo in its own box
        git-lfs version >&2; /.motte/real/git {planted} >&2; ls stolen""", *flags)
    assert done.stdout == "in its own box\nstolen\n"


def test_a_repository_with_alternates_and_signing_is_pushed(user, hub, flags):
    as_server(hub.repository.internet, "git -C project.git bundle create -q ../all HEAD main")
    host(user, f"""git clone -q {hub.repository.internet.folder}/all ../lender
        git clone -q --shared ../lender .; git remote set-url origin {HTTPS}
        git config commit.gpgsign true; git config push.gpgsign true""")
    motte = user.start("git commit -q --allow-empty -m second; echo; git push -q", *flags)
    user.motte("approve", waiting(user)[0]["id"])
    assert motte.wait() == 0 and hub.repository.subject() == "second"


def test_the_manuals_rules_for_lfs_work_without_the_preset(user, internet, hub):
    need("git-lfs")
    user.write(user.home / ".gitconfig", ADA)
    host(user, "git lfs install --skip-repo")
    text = (SOURCE / "docs/reference/request-rules.md").read_text().replace("git.example.com", HUB)
    pushes, lfs = (yaml.safe_load(block)["sandbox"]["network"]["allow"]
                   for block in re.findall(r"```yaml\n(.*?)```", text, re.S))
    storage = [{"host": each, "methods": ["GET", "PUT", "POST"]}
               for each in (UPLOADS, DOWNLOADS, f"lfs.{HUB}")]

    def push(*rules):
        flags = user.policy(network={"allow": [*rules, *storage], "ca": [str(internet.ca)]})
        return user.sh(f"""git clone -q {HTTPS} .; git lfs install --local >&2; {ADD}
            git push -q origin HEAD:agent/a""", *flags, "--secret", f"TOKEN@{HUB}",
                       env={"TOKEN": TOKEN}, status=None)

    assert push(*pushes).returncode and hub.stored is None
    done = push(*pushes, *lfs)
    assert (done.returncode, hub.stored) == (0, CONTENT), done.stderr
