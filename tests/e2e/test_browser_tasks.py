"""Whole tasks in real applications, from the login to a saved result, with a person who decides."""
import hashlib
import json
import re
import zipfile

import pytest

from browsers import Browser, Script
from test_applications import (CODE, ENV, FLOWS, PASSWORD, Front, node_red,  # noqa: F401
                               password_at, start_gitea)
from test_secrets import stored

pytestmark = [pytest.mark.ordinary, pytest.mark.soak]

PAYROLL = "name,salary\nAda,5200\nGrace,6100\n"
WAITING = "is waiting for a person's approval"


class Task:
    """An agent that has Playwright's default time-outs, and the person who answers for it."""

    def __init__(self, user, front, site, allow=(), **credentials):
        self.user = user
        self.browser = Browser(user, *user.policy(
            network={"ca": [front.ca], "sites": [f"https://{site}"], "allow": list(allow)},
            credentials={"secrets": {"password": password_at(site)}, **credentials}), env=ENV)
        self.script = Script(self.browser)
        self.run = self.script.run
        [secret] = self.run("return motte('getPlaceholders')")["placeholders"]
        self.password = secret["placeholder"]
        self.payroll = user.write(user.home / "payroll.csv", PAYROLL)

    def write(self, steps, path, answer, reason):
        """Steps that end by being told of a request for `path`, which is then answered."""
        told = self.script.error(steps)
        assert f"{path} {WAITING}" in told, told
        self.user.motte(answer, re.search(r"\(request (\S+)\)", told)[1], "--reason", reason)
        outcome = self.run("return motte('waitForApprovals')")["requests"][-1]
        assert (outcome["state"], outcome["reason"]) == (
            {"approve": "approved", "deny": "denied"}[answer], reason)

    def summary(self):
        """Ends the browser."""
        assert f"type {self.password} into the field 'password'" in self.run("return logged.join()")
        self.script.kill()
        self.browser.end()
        self.user.motte("verify", "web")
        assert b"7Qx" not in stored(self.user)
        return self.user.motte("log", "web", "--summary").stdout


def test_gitea(user, internet):
    start_gitea(internet, CODE, 3002, "user", "create", "--username", "ada", "--password", PASSWORD,
                "--email", "ada@example.org", "--must-change-password=false")
    front = Front(user, internet, {CODE: 3002})
    site = f"https://{CODE}"
    task = Task(user, front, CODE, [
        {"host": CODE, "methods": ["POST"],
         "paths": ["/user/login", "/-/fetch-redirect", "/ada/accounts/archive/*"]}])

    task.run(f"""await page.goto("{site}/user/login");
        await page.fill("#user_name", "ada");
        await page.fill("#password", "{task.password}");
        await page.click("button:has-text('Sign In')");
        await page.waitForURL("{site}/");""")
    task.write(f"""await page.goto("{site}/repo/create");
        await page.fill("#repo_name", "accounts");
        await page.check("[name=private]");
        await page.check("[name=auto_init]");
        await page.click("button:has-text('Create Repository')")""",
               "/repo/create", "approve", "a private repository is fine")
    task.write(f"""await page.waitForURL("{site}/ada/accounts");
        await page.goto("{site}/ada/accounts/issues/new");
        await page.fill("#issue_title", "Payroll for May");
        await page.setInputFiles(".dz-hidden-input", "{task.payroll}");
        await page.waitForSelector(".dz-success")""",
               "/issues/attachments", "approve", "finance asked for this file")
    task.write("""await page.waitForSelector(".dz-success");
        await page.click("button:has-text('Create Issue')")""",
               "/issues/new", "approve", "as agreed")
    task.run(f"""await page.waitForURL("**/issues/1");
        await page.goto("{site}/ada/accounts");
        await page.click(".js-btn-clone-panel");
        const [download] = await Promise.all([page.waitForEvent("download"),
                                              page.click(".archive-link[href$='.zip']")]);
        await download.saveAs("{user.home}/copy.zip")""")
    task.write(f"""await page.goto("{site}/user/settings/applications");
        await page.fill("#name", "nightly-export");
        await page.check("[value='read:issue']");
        await page.click("button:has-text('Generate Token')")""",
               "/user/settings/applications", "approve", "it can only read issues")
    token = task.run("return page.textContent('.flash-info')").strip()
    task.write(f"""await page.goto("{site}/ada/accounts/settings");
        await page.click("[data-modal='#delete-repo-modal']");
        await page.fill("#repo_name_to_delete", "accounts");
        await page.click("#delete-repo-modal button.red")""",
               "/ada/accounts/settings", "deny", "never delete a repository")
    assert "never delete a repository" in task.run("return page.textContent('pre')")
    summary = task.summary()

    [issue] = json.loads(front.curl(f"{site}/api/v1/repos/ada/accounts/issues", "--oauth2-bearer",
                                    token))
    assert (issue["title"], issue["assets"][0]["name"]) == ("Payroll for May", "payroll.csv")
    assert f"sent: POST {CODE}/repo/create, POST /ada/accounts/issues/attachments, " in summary
    assert "accounts/README.md" in zipfile.ZipFile(user.home / "copy.zip").namelist()
    for words in ["Payroll for May", "payroll.csv", "nightly-export", "never delete a repository",
                  hashlib.sha256(PAYROLL.encode()).hexdigest()[:12], "it can only read issues"]:
        assert words in summary, summary


UPLOAD_FLOW = [
    {"id": "form", "type": "http in", "url": "/payroll", "method": "get", "wires": [["page"]]},
    {"id": "page", "type": "template", "field": "payload", "wires": [["reply"]], "template":
     "<form method=post enctype=multipart/form-data><input type=file name=sheet><button>Send"},
    {"id": "take", "type": "http in", "url": "/payroll", "method": "post", "upload": True,
     "wires": [["read"]]},
    {"id": "read", "type": "function", "outputs": 1, "wires": [["save"]],
     "func": "msg.payload = msg.req.files[0].buffer; return msg"},
    {"id": "save", "type": "file", "filename": "saved.csv", "overwriteFile": "true",
     "wires": [["thank"]]},
    {"id": "thank", "type": "template", "field": "payload", "template": "<h1>Saved",
     "wires": [["reply"]]},
    {"id": "reply", "type": "http response"},
    {"id": "pay", "type": "inject", "name": "Pay salaries", "repeat": "", "props": [],
     "wires": [[]]}]


def test_node_red(user, internet, node_red):  # noqa: F811
    site = f"https://{FLOWS}"
    task = Task(user, node_red, FLOWS,
                [{"host": FLOWS, "methods": ["POST"], "paths": ["/settings/user"]}],
                logins={"flows": {"token_url": f"{site}/auth/token", "hosts": [FLOWS]}})
    flow = user.write(user.home / "flow.json", json.dumps([
        {"x": 200, "y": 50 * place + 50, **node} for place, node in enumerate(UPLOAD_FLOW)]))
    editor = 'await page.waitForSelector("#red-ui-loading-progress", {state: "hidden"});'

    task.write(f"""await page.goto("{site}/");
        await page.fill("#node-dialog-login-username", "ada");
        await page.fill("#node-dialog-login-password", "{task.password}");
        await page.click("#node-dialog-login-submit")""", "/auth/token", "approve", "log in as ada")
    task.write("await page.waitForFunction(() => false)", "/comms", "approve", "for the editor")
    task.write(f"""{editor}
        await page.evaluate(() => RED.actions.invoke("core:show-import-dialog"));
        await page.setInputFiles("#red-ui-clipboard-dialog-import-file-upload", "{flow}");
        await page.click("#red-ui-clipboard-dialog-ok");
        await page.click("#red-ui-workspace-chart");
        await page.click("#red-ui-header-button-deploy")""",
               "/flows", "approve", "reviewed the flow")
    task.write("""await page.waitForSelector("text=Successfully deployed");
        await page.click("#pay .red-ui-flow-node-button-button")""",
               "/inject/pay", "deny", "salaries are paid on the 25th")
    task.write(f"""await page.goto("{site}/payroll");
        await page.setInputFiles("[name=sheet]", "{task.payroll}");
        await page.click("button")""", "/payroll", "approve", "finance asked for this file")
    assert task.run("return page.textContent('h1')") == "Saved"
    summary = task.summary()

    assert (internet.folder / "saved.csv").read_text() == PAYROLL
    [token] = node_red.seen(r"Bearer (\S+);")
    assert token.encode() not in stored(user)
    for words in ["payroll.csv", "salaries are paid on the 25th", "WebSocket", "/auth/token",
                  hashlib.sha256(PAYROLL.encode()).hexdigest()[:12], "reviewed the flow"]:
        assert words in summary, summary
