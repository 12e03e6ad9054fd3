"""A mock of an AWS service, which checks signatures with botocore's signer."""
import hashlib
import re

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

ID, SECRET = "MADEUPKEYID000000001", "made/up+secret0key4f9c2e7ba1d8made/up+00"
TOKEN = "made/up+session0token" + "0123456789abcdefXYZ/" * 40 + "=="
VARIABLES = {"AWS_ACCESS_KEY_ID": ID, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_SESSION_TOKEN": TOKEN,
             "AWS_EC2_METADATA_DISABLED": "true"}
HEADER = re.compile(r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/([^/]+)/([^/]+)/aws4_request, "
                    r"SignedHeaders=(\S+), Signature=(\w+)")


def profile(name, key=ID, secret=SECRET):
    return f"[{name}]\naws_access_key_id = {key}\naws_secret_access_key = {secret}\n"


class Checked:
    """A table of routes that answers 403 to a request with a wrong signature."""

    def __init__(self, routes=None, token=True):
        self.routes, self.token = routes or {}, token
        self.keys = {ID: SECRET}
        self.scopes, self.rejected = [], []

    def is_valid(self, request):
        found = HEADER.fullmatch(request.headers.get("Authorization", ""))
        if not found or found[1] not in self.keys:
            return False
        key, region, service, names, signature = found.groups()
        self.scopes.append(f"{region}/{service}")
        copy = AWSRequest(request.command, f"https://{request.headers['Host']}{request.path}",
                          data=request.body)
        for name, value in request.headers.items():
            if name.lower() in names.split(";") or name.lower().startswith("x-amz-"):
                copy.headers[name] = value
        copy.context["timestamp"] = request.headers["X-Amz-Date"]
        signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(
            Credentials(key, self.keys[key]), service, region)
        request.canonical = signer.canonical_request(copy)
        payload = request.headers.get("X-Amz-Content-Sha256", "" if service == "s3" else "NONE")
        return (signature == signer.signature(signer.string_to_sign(copy, request.canonical), copy)
                and (payload.isupper() or payload == hashlib.sha256(request.body).hexdigest())
                and request.headers["X-Amz-Security-Token"] == (TOKEN if self.token else None))

    def get(self, path, default=None):
        def answer(request):
            if not self.is_valid(request):
                self.rejected.append(f"{request.requestline}\n{request.headers}")
                return request.reply("", 403)
            (self.routes.get(path.partition("?")[0]) or (lambda it: it.reply("")))(request)
        return answer
