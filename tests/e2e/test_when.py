"""`when`, by which a preset follows a base URL or a provider switch, or refuses to start."""
import json

import pytest

from test_presets import KEY, resolved

GATEWAY = "gateway.example.com"
URL = f"https://{GATEWAY}"


def when(user, *entries):
    return user.write(user.top / "when.json", json.dumps({"when": entries}))


@pytest.mark.parametrize("env, hosts", [
    ({}, ["other.example.com"]), ({"A": "0", "B": "False"}, ["other.example.com"]),
    ({"A": "1", "C": "1"}, []), ({"B": "x"}, ["x.example.com"])])
def test_each_entry_that_holds_applies(user, env, hosts):
    policy = when(user, {"if": ["A", "B"], "unless": ["C"],
                         "sandbox": {"network": {"allow": ["${B}.example.com"]}}},
                  {"unless": ["A", "B"], "sandbox": {"network": {"allow": ["other.example.com"]}}})
    assert resolved(user, policy, env=env)["network"]["allow"] == hosts


def test_nothing_is_filled_in_elsewhere(user):
    assert user.sh("echo $A", *user.policy(env={"set": {"A": "${HOME}"}})).stdout == "${HOME}\n"


@pytest.mark.parametrize("entry, why", [
    ({"refuse": "no"}, "needs an `if`"), ({"iff": ["A"]}, "did you mean 'if'"),
    ({"sandbox": {"netwrok": {}}}, "did you mean 'network'"),
    ({"sandbox": {"env": {"set": {"A": "${B}"}}}}, "needs $B"),
    ({"sandbox": {"env": {"set": {"A": "${HOME.port}"}}}}, "no part")])
def test_an_entry_that_cannot_be_meant_is_refused(user, entry, why):
    assert why in user.motte("check", when(user, entry), status=125).stderr


@pytest.mark.parametrize("preset, variable, key, header, usual", [
    ("claude", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "X-Api-Key", "api.anthropic.com"),
    ("claude", "ANTHROPIC_BASE_URL", "CLAUDE_CODE_OAUTH_TOKEN", "Authorization",
     "api.anthropic.com"),
    ("codex", "OPENAI_BASE_URL", "OPENAI_API_KEY", "Authorization", "api.openai.com"),
    ("opencode", "OPENAI_BASE_URL", "OPENAI_API_KEY", "Authorization", "api.openai.com"),
    ("gemini", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "X-Goog-Api-Key",
     "generativelanguage.googleapis.com")])
def test_a_key_goes_to_one_provider(user, internet, preset, variable, key, header, usual):
    site = internet.web(GATEWAY, usual)
    script = f'curl -s -H "{header}: ${key}" {URL}/v1/models https://{usual}/v1/models'
    for env in ({variable: URL}, {}):
        user.sh(script, "-p", preset, *user.policy(network={"ca": [internet.ca]}),
                env={key: KEY, **env}, status=None)
    assert [(seen.headers["Host"], seen.headers[header]) for seen in site.requests] == [
        (GATEWAY, KEY), (usual, KEY)]


@pytest.mark.parametrize("preset, variable, value, more, why", [
    ("claude", "CLAUDE_CODE_USE_VERTEX", "1", {}, "does not follow"),
    ("claude", "CLAUDE_CODE_USE_FOUNDRY", "true", {}, "does not follow"),
    ("claude", "CLAUDE_CODE_USE_BEDROCK", "1", {"AWS_BEARER_TOKEN_BEDROCK": KEY}, "$AWS_REGION"),
    ("claude", "ANTHROPIC_BASE_URL", URL, {}, "a kept login goes only to Anthropic"),
    ("codex", "OPENAI_BASE_URL", "http://localhost:4000", {"OPENAI_API_KEY": KEY}, "https URL"),
    ("opencode", "OPENAI_BASE_URL", f"https://me:{KEY}@{GATEWAY}", {}, "no password"),
    ("opencode", "ANTHROPIC_BASE_URL", "https://*.example.com", {}, "https URL"),
    ("gemini", "GOOGLE_GENAI_USE_VERTEXAI", "true", {}, "does not follow")])
def test_what_is_not_followed_is_refused(user, preset, variable, value, more, why):
    env = {variable: value, **more}
    refusal = user.sh("true", "-p", preset, env=env, status=125).stderr
    assert f"${variable} is set" in refusal and why in refusal and KEY not in refusal
    user.sh(f'test -n "${variable}" -a -z "$OPENAI_API_KEY"', "-p", preset,
            "--env", variable, env=env)


def test_bedrocks_key_follows_its_base_url(user):
    secrets = resolved(user, "claude", env={
        "CLAUDE_CODE_USE_BEDROCK": "1", "AWS_BEARER_TOKEN_BEDROCK": KEY,
        "ANTHROPIC_BEDROCK_BASE_URL": URL})["credentials"]["secrets"]
    assert secrets["bedrock"]["hosts"] == [f"{GATEWAY}:443"]


def test_a_policy_that_brokers_a_variable_itself_goes_on_doing_so(user):
    mine = user.policy(network={"allow": [GATEWAY]}, credentials={"secrets": {
        "mine": {"from": "env:ANTHROPIC_AUTH_TOKEN", "hosts": [GATEWAY]}}})
    secrets = resolved(user, "claude", mine[1])["credentials"]["secrets"]
    assert [secret["hosts"] for secret in secrets.values()
            if secret["env"] == "ANTHROPIC_AUTH_TOKEN"] == [[GATEWAY]]
