"""Mocks of the three providers' logins, each with a model that answers only the newest token."""
import json
import subprocess
import urllib.parse

from conftest import IS_ROOT, need
import models
from test_logins import JSON
from test_stored import key
from test_tokens import jwt

REAL = "made-up-real"  # in every token
EMAIL = "ada@example.com"


class Subscription:
    """The first token is about to expire, and the model refuses it, so a client must refresh."""

    def __init__(self, internet, commands=()):
        self.model = self.MODEL(list(commands))
        self.count = self.refreshes = 0
        self.access = self.refresh = self.client = None
        self.site = internet.web(*self.HOSTS, routes=self)

    def get(self, path, default=None):
        return self.route

    def route(self, it):
        path = it.path.partition("?")[0]
        if path == self.TOKEN_PATH:
            return self.issue(it)
        if self.MODEL_PATH in path:
            if not self.admits(it):
                return it.reply('{"error": {"message": "expired"}}', 401, JSON)
            return self.converse(it)
        it.reply(json.dumps(self.PAGES.get(path, {})), 200 if path in self.PAGES else 404, JSON)

    def admits(self, it):
        return self.count > 1 and it.headers["Authorization"] == f"Bearer {self.access}"

    def converse(self, it):
        self.model.answer(it)

    def issue(self, it):
        is_json = "json" in it.headers["Content-Type"]
        asked = json.loads(it.body) if is_json else dict(urllib.parse.parse_qsl(it.body.decode()))
        refreshes = asked["grant_type"] == "refresh_token"
        client = asked.get("client_id")
        self.client = self.client or client
        if refreshes and (asked["refresh_token"], client) != (self.refresh, self.client):
            return it.reply('{"error": "invalid_grant"}', 400, JSON)
        self.count += 1
        self.refreshes += refreshes
        tokens = self.tokens(refreshes)
        self.access = tokens["access_token"]
        self.refresh = tokens.get("refresh_token", self.refresh)
        lifetime = 8 * 3600 if refreshes else 60
        it.reply(json.dumps({"token_type": "Bearer", "expires_in": lifetime, **tokens}), 200, JSON)

    def token(self, kind):
        return f"{REAL}-{kind}-{self.count}"


class Claude(Subscription):
    HOSTS, MODEL = ["platform.claude.com", "api.anthropic.com"], models.Anthropic
    TOKEN_PATH, MODEL_PATH = "/v1/oauth/token", "/v1/messages"
    KEY = f"sk-ant-{REAL}-key"
    scope, plan = "user:inference user:profile", "claude_max"

    @property
    def PAGES(self):
        return {"/v1/oauth/hello": {}, "/api/hello": {}, "/api/oauth/claude_cli/roles": {},
                "/api/oauth/claude_cli/create_api_key": {"raw_key": self.KEY},
                "/api/oauth/profile": {
                    "account": {"uuid": "a1", "email": EMAIL},
                    "organization": {"uuid": "o1", "organization_type": self.plan}}}

    def admits(self, it):
        return super().admits(it) or it.headers["X-Api-Key"] == self.KEY

    def tokens(self, refreshes):
        return {"access_token": self.token("access"), "refresh_token": self.token("refresh"),
                "scope": self.scope, "account": {"uuid": "a1", "email_address": EMAIL},
                "organization": {"uuid": "o1"}}


class Codex(Subscription):
    HOSTS, MODEL = ["auth.openai.com", "chatgpt.com"], models.OpenAI
    TOKEN_PATH, MODEL_PATH = "/oauth/token", "/backend-api/codex/responses"
    CLAIMS = {"email": EMAIL, "https://api.openai.com/auth": {
        "chatgpt_account_id": "a1", "chatgpt_plan_type": "plus", "chatgpt_user_id": "u1"}}
    PAGES = {
        "/api/accounts/deviceauth/usercode": {
            "device_auth_id": "d1", "user_code": "ABCD-1234", "interval": "1"},
        "/api/accounts/deviceauth/token": {
            "authorization_code": "code", "code_challenge": "c", "code_verifier": "v"},
        "/backend-api/wham/accounts/check": {
            "accounts": [{"id": "a1", "name": "me", "structure": "personal", "plan_type": "plus",
                          "workspace_backend_origin": "https://chatgpt.com",
                          "account_routing_override": "NO_CONSTRAINT"}],
            "account_ordering": ["a1"], "default_account_id": "a1"}}

    def converse(self, it):
        if it.headers["Content-Encoding"] == "zstd":
            it.body = subprocess.check_output([need("zstd"), "-d"], input=it.body)
        super().converse(it)

    def tokens(self, refreshes):
        return {"access_token": jwt(self.CLAIMS, self.token("access")),
                "id_token": jwt(self.CLAIMS, self.token("id")),
                "refresh_token": self.token("refresh")}


class Gemini(Subscription):
    HOSTS = ["oauth2.googleapis.com", "cloudcode-pa.googleapis.com", "www.googleapis.com"]
    MODEL = models.CodeAssist
    TOKEN_PATH, MODEL_PATH = "/token", ":streamGenerateContent"
    PAGES = {"/tokeninfo": {"scope": "openid", "expires_in": 3600},
             "/oauth2/v2/userinfo": {"email": EMAIL},
             "/v1internal:listExperiments": {}, "/v1internal:retrieveUserQuota": {},
             "/v1internal:loadCodeAssist": {"currentTier": {"id": "standard-tier"},
                                            "cloudaicompanionProject": "p1"}}

    def tokens(self, refreshes):
        return {"access_token": self.token("access"), "scope": "openid",
                "id_token": jwt({"email": EMAIL}, self.token("id")),
                **({} if refreshes else {"refresh_token": self.token("refresh")})}


# What each agent left in its home after a login under motte 0.1.0. The access tokens have expired.
ACCESS, REFRESH = f"{REAL}-access-1", f"{REAL}-refresh-1"
OLD_FILES = {
    "claude": {
        ".claude/.credentials.json": {"claudeAiOauth": {
            "accessToken": ACCESS, "refreshToken": REFRESH, "expiresAt": 1700000000000,
            "scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}},
        ".claude.json": {"hasCompletedOnboarding": True, "numStartups": 3}},
    "codex": {".codex/auth.json": {
        "auth_mode": "chatgpt", "OPENAI_API_KEY": f"{REAL}-key",
        "last_refresh": "2023-11-14T22:13:20.044354462Z",
        "tokens": {"id_token": jwt(Codex.CLAIMS, f"{REAL}-id-1"), "refresh_token": REFRESH,
                   "access_token": jwt(Codex.CLAIMS, ACCESS), "account_id": "a1"}}},
    "gemini": {
        ".gemini/oauth_creds.json": {
            "token_type": "Bearer", "access_token": ACCESS, "scope": "openid",
            "id_token": jwt({"email": EMAIL}, f"{REAL}-id-1"), "refresh_token": REFRESH,
            "expiry_date": 1700000000000},
        ".gemini/settings.json": {"security": {"auth": {"selectedType": "oauth-personal"}}}}}


def old_home(user, agent):
    """Lays a home out as motte 0.1.0 did."""
    home = user.state / "workspaces" / key(user.work) / "homes" / agent
    user.state.mkdir(0o700, parents=True, exist_ok=True)
    for path, content in OLD_FILES[agent].items():
        user.write(home / path, json.dumps(content), 0o600)
    if IS_ROOT:  # whose box is another user, and owns its home
        user.motte("run", *user.policy(filesystem={"home": "probe"}), "--", "true")
        user.host("chown", "-R", f"--reference={home.parent / 'probe'}", home)
    return home


def holders(folder):
    """The files beneath a folder that hold a real token."""
    return [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()
            and REAL.encode() in path.read_bytes()]
