#!/usr/bin/env python3
"""An approver program that asks in a chat channel, through its incoming webhook.

It posts the request with a link. The link leads to a form that this program serves until somebody
answers, or until motte ends the program. Slack, Mattermost and Rocket.Chat take such a message.
"""
import argparse
import hmac
import html
import json
import secrets
import sys
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

FORM_BYTES_MAX = 8192
PAGE = """<!doctype html>
<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>motte: a request waits</title>
<pre style="white-space: pre-wrap; overflow-wrap: anywhere">{request}</pre>
<form method="post">
<p><label>Your name <input name="name" required maxlength="25"></label>
<p><label>Reason <input name="reason" maxlength="125" size="40"></label>
<p><button name="answer" value="deny">Deny</button>
<button name="answer" value="allow">Allow once</button>
</form>
"""


def visible(text: str) -> str:
    """The box chose this text, so nothing in it may start a line or reorder the others."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def chat_message(request: dict[str, Any], link: str) -> str:
    """The body stays out of the channel. In a code block, nothing is a link or a mention."""
    action = html.escape(visible(request["text"][0][:500]), quote=False).replace("`", "'")
    return (f"Run {request['run']} waits {request['expires_s']} s for approval to:\n"
            f"```\n{action}\n```\nRead it and answer at {link}")


class Form(BaseHTTPRequestHandler):
    server: "FormServer"
    timeout = 10

    def reply(self, status: int, page: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Security-Policy",
                         "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
        self.send_header("Referrer-Policy", "no-referrer")
        self.end_headers()
        self.wfile.write(page.encode())

    def has_link(self) -> bool:
        found = hmac.compare_digest(self.path.encode(), self.server.secret_path.encode())
        if not found:
            self.reply(404, "No such request waits.")
        return found

    def do_GET(self) -> None:
        """Chat servers fetch links for their previews, so this decides nothing."""
        if self.has_link():
            self.reply(200, PAGE.format(request=html.escape(self.server.text)))

    def do_POST(self) -> None:
        if not self.has_link():
            return
        length = max(0, min(int(self.headers.get("Content-Length", 0)), FORM_BYTES_MAX))
        form = dict(urllib.parse.parse_qsl(self.rfile.read(length).decode()))
        if form.get("answer") not in ("allow", "deny") or not form.get("name"):
            self.reply(400, "Give your name and an answer.")
            return
        self.server.answers.append(form)
        self.reply(200, "Your answer was passed on.")
        self.server.shutdown()


class FormServer(ThreadingHTTPServer):
    def __init__(self, address: str, request: dict[str, Any]) -> None:
        super().__init__((address, 0), Form)
        self.secret_path = f"/{secrets.token_urlsafe(24)}"
        self.text = "\n".join(map(visible, request["text"]))
        self.answers: list[dict[str, str]] = []


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("webhook", type=Path, help="a file that holds the webhook's URL")
    parser.add_argument("--address", default="127.0.0.1",
                        help="the address of this machine at which people open the link")
    arguments = parser.parse_args()
    request = json.load(sys.stdin)
    server = FormServer(arguments.address, request)
    link = f"http://{arguments.address}:{server.server_port}{server.secret_path}"
    message = {"text": chat_message(request, link), "unfurl_links": False}
    try:
        urllib.request.urlopen(urllib.request.Request(
            arguments.webhook.read_text(encoding="utf-8-sig").strip(), json.dumps(message).encode(),
            {"Content-Type": "application/json"}), timeout=10)
    except (OSError, ValueError) as error:  # its text may have the webhook's URL, which is secret
        print(json.dumps({"reason": f"the chat could not be asked: {type(error).__name__}"}))
        return 1
    server.serve_forever(0.05)
    answer = server.answers[0]
    print(json.dumps({"name": answer["name"][:25], "reason": answer.get("reason", "")[:125]}))
    return 0 if answer["answer"] == "allow" else 1


if __name__ == "__main__":
    sys.exit(main())
