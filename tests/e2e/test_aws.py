"""A box signs with a placeholder, and the gateway signs again with an AWS key."""
import base64
import datetime
import gzip
import hashlib
import json
import time

import pytest
from botocore.auth import S3SigV4Auth, S3SigV4QueryAuth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from aws_servers import ID, SECRET, TOKEN, VARIABLES, Checked, profile
from conftest import SOAK, wait_for
from remote import Remote, attempts, request, response
from test_scratch import boundary_flags
from test_secrets import stored

S3, STS, OTHER = "s3.example.com", "sts.eu-west-1.amazonaws.com", "other.example.com"
PLACEHOLDER = "AKIAMOTTEPLACEHOLDER"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
JSON = {"Content-Type": "application/json"}
NO_METADATA = {"AWS_EC2_METADATA_DISABLED": "true"}


def signing(user, internet, network={}, **secret):
    secret = {"aws": ["s3", "sts", "lambda", "dynamodb"], "hosts": [S3, STS], **secret}
    return user.policy(
        env={"set": NO_METADATA}, credentials={"secrets": {"cloud": secret}},
        network={"allow": [S3, STS, {"host": OTHER, "paths": ["/**"]}], "ca": [str(internet.ca)],
                 **network})


def serve(internet, routes=None, token=True):
    checked = Checked(routes, token)
    checked.requests = internet.web(S3, STS, OTHER, routes=checked).requests
    return checked


def signed(path="/", method="GET", headers={}, body=b"", *, host=S3, service="s3", key=PLACEHOLDER,
           region="eu-west-1", signer=None):
    """The arguments of Remote.ask for a request that botocore has signed."""
    made = AWSRequest(method, f"https://{host}{path}", headers, body)
    signer = signer or (S3SigV4Auth if service == "s3" else SigV4Auth)
    signer(Credentials(key, "any"), service, region).add_auth(made)
    return host, made.url.removeprefix(f"https://{host}"), method, dict(made.headers), body


CLIENT = f"""
import io, urllib.request, ssl, os, botocore.config, botocore.session
def client(name, **config):
    return botocore.session.get_session().create_client(
        name, "eu-west-1", endpoint_url="https://{S3}", config=botocore.config.Config(**config))
s3 = client("s3", signature_version="s3v4")
for key in ("plain", "a b+c/../%2F//ü?#&=;*", "x" * 900):
    s3.put_object(Bucket="b", Key=key, Body=io.BytesIO(b"data"), Metadata={{"note": "a   b"}})
s3.put_object(Bucket="b", Key="trailer", Body=b"x" * 3000000, ChecksumAlgorithm="CRC32")
client("s3", s3={{"payload_signing_enabled": True}}).put_object(Bucket="b", Key="k", Body=b"hashed")
s3.get_object(Bucket="b", Key="k", Range="bytes=1-2", ResponseContentType="a/b; c=ü +")
client("lambda").invoke(FunctionName="arn:aws:lambda:eu-west-1:1:function:f", Payload=b"x" * 900000)
url = s3.generate_presigned_url("put_object", {{"Bucket": "b", "Key": "pre signed"}})
client("dynamodb").put_item(TableName="links", Item={{
    "own": {{"S": url}}, "other": {{"S": url.replace("{PLACEHOLDER}", "SOMEONEELSES")}}}})
urllib.request.urlopen(urllib.request.Request(url, b"sent", method="PUT"),
                       context=ssl.create_default_context(cafile=os.environ["AWS_CA_BUNDLE"]))
"""


def test_an_sdk_signs_as_usual(user, internet):
    server = serve(internet)
    user.python(CLIENT, *signing(user, internet), env=VARIABLES)
    assert server.rejected == [] and len(server.requests) == 9
    assert {sent.headers.get("X-Amz-Content-Sha256", "")[:12] for sent in server.requests} >= {
        "", "UNSIGNED-PAY", "STREAMING-UN"}
    assert "%3A" in server.requests[6].path  # which is signed as %253A
    assert (server.requests[-1].path, server.requests[-1].body) == ("/b/pre%20signed", b"sent")
    assert {event["secret"] for event in attempts(user, "http") if "secret" in event} == {"cloud"}
    assert not any("laceholder" in str(sent.headers).lower() for sent in server.requests)


@pytest.mark.parametrize("version, boundary", [
    ("--http1.1", "container"), ("--http2", "container"), ("--http2", "process"),
    *[("--http2", "gvisor"), ("--http2", "microvm")] * SOAK])
def test_one_flag_is_enough_and_no_header_of_a_connection_counts(user, internet, version, boundary):
    server = serve(internet)
    user.sh(f"head -c 2000000 /dev/zero | curl -sSf {version} -T - https://{S3}/b/k -H "
            f"'Authorization: AWS4-HMAC-SHA256 Credential={PLACEHOLDER}/20200101/r/s3/aws4_request,"
            "SignedHeaders=accept-encoding;connection;expect;host;te;transfer-encoding;x-own,"
            "Signature=0' -H 'Accept-Encoding: br' -H 'TE: trailers' -H 'X-Own: 1' "
            "-H 'Expect: 100-continue' -H 'X-Amz-Date: 20990101T000000Z'",
            *user.policy(network={"ca": [str(internet.ca)]}),
            *boundary_flags(user, boundary), "--secret", f"AWS_ACCESS_KEY_ID@{S3}=aws:s3",
            env=VARIABLES)
    sent, = server.requests
    assert len(sent.body) == 2000000 and not sent.headers["X-Amz-Date"].startswith("2099")
    assert "x-amz-security-token;x-own," in sent.headers["Authorization"]


def test_no_key_and_no_signature_gets_into_the_box(user, internet):
    def error(it):  # as S3 writes SignatureDoesNotMatch
        header = it.headers["Authorization"]
        body = "|".join([it.canonical, it.canonical.encode().hex(" "), header, SECRET,
                         base64.b64encode(header.encode()).decode()]).encode()
        zipped = it.path == "/gzip"
        it.reply(gzip.compress(body) if zipped else body, 403,
                 {"X-Echo": header, **({"Content-Encoding": "gzip"} if zipped else {})})

    server = serve(internet, {"/": error, "/gzip": error})
    user.write(".env", f"KEY={SECRET}\nOTHER={TOKEN}\n")
    flags = [*signing(user, internet), "--env", "AWS_SECRET_ACCESS_KEY"]
    box = Remote(user, *flags, env=VARIABLES)
    for path in ("/", "/gzip"):
        answer = box.ask(*signed(path))
        body = (gzip.decompress(answer.body) if path == "/gzip" else answer.body).decode()
        seen = body + answer.getheader("X-Echo") + str(base64.b64decode(
            body.rpartition("|")[2].replace("*", "A")))
        signature = server.requests[-1].headers["Authorization"][-64:]
        assert f"x-amz-security-token:{'*' * len(TOKEN)}" in seen and "Signature=****" in seen
        assert [text for text in (signature, SECRET, TOKEN[:30], TOKEN[:30].encode().hex(" "))
                if text in seen] == []
    box.end()
    seen = user.sh("cat .env /proc/*/environ; env", *flags, env=VARIABLES).stdout
    assert "OTHER=mottePlaceholder" in seen and f"AWS_ACCESS_KEY_ID={PLACEHOLDER}" in seen
    assert [text for text in (SECRET, TOKEN[:30]) if text in seen or text.encode() in stored(user)
            ] == []
    assert "its value is in the command" in user.sh(
        f"echo {TOKEN}", *flags, env=VARIABLES, status=125).stderr
    user.write("notes.txt", f"the token is {TOKEN}")
    assert "notes.txt" in user.sh("true", *flags, env=VARIABLES, status=125).stderr


def chunked(*pieces):
    return b"".join(b"%x;chunk-signature=%b\r\n%b\r\n" % (len(piece), b"0" * 64, piece)
                    for piece in pieces)


def streamed(payload, body=b""):
    host, path, method, headers, _ = signed("/b/k", "PUT")
    return host, path, method, {**headers, "X-Amz-Content-SHA256": payload}, body


def test_each_chunk_is_signed_and_passed_on_before_the_next_arrives(user, internet):
    arrived = []

    def take(peer):
        while data := peer.recv(1 << 16):
            arrived.append(data)
            if b"first\r\n" in b"".join(arrived[-2:]):
                peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    internet.name(S3)
    internet.tcp(take, 443, tls=[S3])
    box = Remote(user, *signing(user, internet), env=VARIABLES)
    whole = request(*streamed("STREAMING-AWS4-HMAC-SHA256-PAYLOAD", chunked(b"first", b"2nd", b"")))
    with box.tls(S3) as line:
        line.sendall(whole[:whole.index(b"2nd")])
        assert response(line).status == 200
    head, _, body = b"".join(arrived).decode().partition("\r\n\r\n")
    stamp, seed = (head.partition(mark)[2].partition("\r")[0]
                   for mark in ("X-Amz-Date: ", " Signature="))
    made = AWSRequest()
    made.context["timestamp"] = stamp
    expected = SigV4Auth(Credentials(ID, SECRET), "s3", "eu-west-1").signature("\n".join([
        "AWS4-HMAC-SHA256-PAYLOAD", stamp, f"{stamp[:8]}/eu-west-1/s3/aws4_request", seed,
        hashlib.sha256().hexdigest(), hashlib.sha256(b"first").hexdigest()]), made)
    assert body == f"5;chunk-signature={expected}\r\nfirst\r\n"


def test_what_must_not_be_signed_is_refused_by_name(user, internet):
    server = serve(internet)
    box = Remote(user, *signing(user, internet), env=VARIABLES)

    def sts(action, **more):
        return signed("/", "POST", FORM, b"Pad=" + b"x" * 100000 + b"&Action=" + action,
                      **{"host": STS, "service": "sts", **more})

    def header(value):
        return S3, "/", "GET", {"Authorization": value}

    for allowed in (signed("/?Action=DeleteQueue", "POST"), signed(), sts(b"GetCallerIdentity"),
                    signed(signer=S3SigV4QueryAuth),
                    streamed("STREAMING-AWS4-HMAC-SHA256-PAYLOAD", chunked(b"a", b""))):
        assert box.ask(*allowed).status == 200
    for asked, reason, why in [
            (signed(key="SOMEONEELSES"), "foreign_credential", "Authorization"),
            (signed(key="SOMEONEELSES", signer=S3SigV4QueryAuth), "foreign_credential", "query"),
            (signed("/?a=1;x-amz-%63redential=SOMEONEELSES"), "foreign_credential", "query"),
            ((S3, "/?AWSAccessKeyId=SOMEONEELSES"), "foreign_credential", "query"),
            ((S3, "/x", "POST", FORM, b"AWSAccessKeyId=THEIRS"), "foreign_credential", "form"),
            (signed("/", "POST", FORM, b"AWSAccessKeyId=THEIRS"), "foreign_credential", "form"),
            ((S3, "/", "POST", JSON, b"AWSAccessKeyId=THEIRS"), "foreign_credential", "form"),
            (signed("/", "POST", JSON, b"Action=AssumeRole"), "new_credential", "AssumeRole"),
            (signed("/b", "POST", {"Content-Type": "multipart/form-data; boundary=b"}, b"--b--"),
             "foreign_credential", "form"),
            (signed(headers={"X-Amz-Security-Token": "theirs"}), "foreign_credential", "Token"),
            (signed(service="iam"), "misplaced_placeholder", "service iam"),
            (sts(b"GetCallerIdentity", region="us-east-1"), "misplaced_placeholder", "region us-"),
            (signed(host=OTHER), "misplaced_placeholder", "Authorization"),
            ((*signed(), 80), "plain_text", "TLS"),
            (sts(b"AssumeRole"), "new_credential", "AssumeRole"),
            (signed("/?Action=GetSessionToken"), "new_credential", "GetSessionToken"),
            (signed("/?X-Amz-Target=V1.GetAuthorizationToken", "POST"), "new_credential", "GetAu"),
            (signed("/?Action=DeleteQueue"), "ambiguous", "as a POST"),
            (signed("/?Operation=DeleteQueue"), "ambiguous", "as a POST"),
            (signed(headers={"X-Amz-Target": "V1.DeleteQueue"}), "ambiguous", "as a POST"),
            (header(f"AWS {PLACEHOLDER}:c2ln"), "unsupported", "Version 4"),
            (header(f"AWS4-ECDSA-P256-SHA256 Credential={PLACEHOLDER}/20300101/s3/aws4_request"),
             "unsupported", "SigV4a"),
            (streamed("STREAMING-AWS4-HMAC-SHA256-EVENTS"), "unsupported", "event stream"),
            (streamed("STREAMING-AWS4-HMAC-SHA256-PAYLOAD", b"1\r\na\r\n"), "malformed", "chunk"),
            (signed("/", "POST", {}, bytes(33 << 20), service="lambda"),
             "unsupported", "32 MiB")]:
        answer = box.ask(*asked)
        assert (answer.denied, why in answer.body.decode()) == (reason, True), answer.body
    assert len(server.requests) == 5 and server.rejected == []
    box.end()
    advice = " ".join(user.motte("suggest", "last").stdout.replace("#", "").split())
    assert "outside the box" in advice and "unless the host has a secret" in advice


def test_each_call_that_the_manual_lists_is_refused(user, internet):
    server = serve(internet)
    box = Remote(user, *signing(user, internet), env=VARIABLES)
    actions = """AssumeRoleWithSAML AssumeRoot GetSessionToken GetFederationToken CreateAccessKey
        GetServiceBearerToken GetWebIdentityToken GetDelegatedAccessToken GetAuthorizationToken
        CreateServiceSpecificCredential ResetServiceSpecificCredential GetCredentialsForIdentity
        GetOpenIdToken GetClusterCredentials GetCredentials CreateBucketAccessKey ListUsers"""
    paths = ["/v20180820/accessgrantsinstance/dataaccess", "/GetTemporaryGlueTableCredentials",
             "/clusters/c/assume-role-for-pod-identity",
             *(f"/?Action={action}" for action in actions.split())]
    assert [path for path in paths if box.ask(*signed(path, "POST")).denied != "new_credential"
            ] == [sent.path for sent in server.requests] == ["/?Action=ListUsers"]


def test_reads_and_writes_count_as_for_any_secret(user, internet):
    serve(internet)
    network = {"allow": [S3, STS, {"host": OTHER, "untrusted": True}], "after_untrusted": "deny"}
    box = Remote(user, *signing(user, internet, network, max_requests=2), env=VARIABLES)
    assert box.ask(*signed("/b/k", "PUT", body=b"x")).status == 200
    box.ask(OTHER)
    assert [box.ask(*asked).denied for asked in (signed("/b/k", "PUT"), signed(), signed())] == [
        "after_untrusted", None, "max_requests"]


def test_two_keys_are_told_apart_by_host_and_service(user, internet):
    server = serve(internet, token=False)
    server.keys["SECOND"] = "second-secret"
    user.write(user.home / ".aws/credentials", "\ufeff# mine\r\n" + (
        profile("other", "WRONG") + profile("default") + profile("two", "SECOND", "second-secret")
        ).replace("\n", "\r\n").replace("aws_access_key_id =", "AWS_ACCESS_KEY_ID="))
    secrets = {"one": {"aws": ["s3"], "hosts": [S3]},
               "two": {"aws": ["sqs"], "hosts": [S3], "from": "profile:two"}}
    flags = user.policy(network={"allow": [S3], "ca": [str(internet.ca)]},
                        credentials={"secrets": secrets})
    box = Remote(user, *flags)
    assert [box.ask(*signed(service=name)).status for name in ("s3", "sqs")] == [200, 200]
    assert [sent.headers["Authorization"].split("=")[1].split("/")[0]
            for sent in server.requests] == [ID, "SECOND"]
    assert "signed with 'two' for sqs" in " ".join(user.motte("explain", *flags).stdout.split())
    for config, shown in (("[default]\n", "./config\n"), (profile("profile more"), "")):
        user.write(user.home / ".aws/config", config)
        assert user.sh(f"cd {user.home}/.aws && find . -type f -size +0", *flags,
                       "--read", user.home / ".aws").stdout == shown


def test_a_key_that_a_login_tool_rewrites_is_read_again(user, internet):
    server = serve(internet, token=False)
    server.keys["SECOND"] = "second-secret"
    keys = user.write(user.home / ".aws/credentials", profile("default", "WRONG") + profile("saml"))
    box = Remote(user, *signing(user, internet, refresh_s=1),
                 env={"AWS_DEFAULT_PROFILE": "saml"})
    assert box.ask(*signed()).status == 200
    user.write(keys, profile("saml", "SECOND", "second-secret"))
    time.sleep(1)
    assert box.ask(*signed()).status == 200
    assert "=SECOND/" in server.requests[1].headers["Authorization"]


def process_output(key, seconds):
    end = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=seconds)
    return json.dumps({"Version": 1, "AccessKeyId": key, "SecretAccessKey": f"secret-of-{key}",
                       "SessionToken": TOKEN, "Expiration": end.isoformat()})


def test_the_source_of_a_copy_is_judged_as_a_read_and_recorded(user, internet):
    own, other, keyless = (f"{name}.{S3}" for name in ("own", "other", "keyless"))
    server = internet.web(S3, own, other, keyless, routes=Checked())
    box = Remote(user, *signing(user, internet, {"allow": [
        keyless, *({"host": host, "methods": ["PUT"]} for host in (S3, own)),
        {"host": S3, "paths": ["/b/open/**"]},
        *({"host": host, "paths": ["/open/**"]} for host in (own, other))]},
        hosts=[S3, own, other]), env=VARIABLES)
    cases = [(S3, "b/open/a", None), (S3, "/b%2Fopen%2Fa?versionId=1", None),
             (own, "own/open/a", None), (own, "other/open/a", None), (S3, "b/shut", "path"),
             (S3, "b/open/../shut", "ambiguous"), (own, "own/shut", "path"),
             (own, "other/shut", "path"), (own, "unlisted/open/a", "unlisted"),
             (own, "keyless/a", "misplaced_placeholder"), (own, "arn:aws:s3:r:1:a/b", "unreadable")]
    assert [box.ask(*signed("/c/k", "PUT", {"x-amz-copy-source": source}, host=host)).denied
            for host, source, _ in cases] == [reason for *_, reason in cases]
    assert box.ask(*signed("/c/k?x-amz-copy-source=b%2Fshut", "PUT")).denied == "path"
    box.end()
    assert len(server.requests) == 4
    assert [event["operation"] for event in attempts(user, "http")[:4]] == [
        *["source /b/open/a"] * 2, "source /open/a", f"source {other}/open/a"]


def test_an_sdk_shows_why_it_was_refused(user, internet):
    serve(internet)
    done = user.python(CLIENT.partition("for key")[0] + """
for call in (lambda: s3.delete_objects(Bucket="b", Delete={"Objects": [{"Key": "<a&b>"}]}),
             client("sts").get_session_token, client("ec2").describe_vpcs,
             client("lambda").list_functions):
    try:
        call()
    except botocore.exceptions.ClientError as error:
        print(str(error).splitlines()[0])
""", *signing(user, internet, {"allow": [STS, {"host": S3, "methods": ["POST"]}]}), env=VARIABLES)
    lines = done.stdout.splitlines()
    assert ["(AccessDenied)" in line and "motte: denied" in line for line in lines] == [True] * 4
    assert "[deletion /b/%3Ca%26b%3E]: no rule allows this method" in lines[0]


def test_a_key_outlasts_a_failed_refresh_until_it_expires(user, internet):
    server = serve(internet)
    server.keys = {"FIRST": "secret-of-FIRST"}
    source = user.write(user.top / "bin/key", f"""#!/bin/sh
        mkdir $0.once 2> /dev/null || {{ echo "log in again; {SECRET}" >&2; exit 1; }}
        echo '{process_output("FIRST", 0).rpartition(" ")[0]}' "\\"$(date -Is -d 5sec)\\"}}"
        """, 0o755)
    box = Remote(user, *signing(user, internet, **{"from": [str(source)]}))
    answers = []
    wait_for(lambda: answers.append(box.ask(*signed())) or answers[-1].status != 200)
    assert time.time() >= int((user.top / "bin/key.once").stat().st_mtime) + 5
    assert answers[-1].status == 502 and b"log in again" not in answers[-1].body
    assert "it printed: log in again; ****" in box.end() and SECRET not in str(user.events())


def test_a_key_may_be_in_quotes(user, internet):
    serve(internet, token=False)
    user.write(user.home / ".aws/credentials", profile("default", f'"{ID}"', f"'{SECRET}'"))
    assert Remote(user, *signing(user, internet)).ask(*signed()).status == 200


def test_a_role_comes_from_the_client_and_is_read_again_before_it_expires(user, internet):
    server = serve(internet, {"/": lambda it: it.reply("secret-of-FIRST secret-of-SECOND")})
    server.keys = {key: f"secret-of-{key}" for key in ("FIRST", "SECOND")}
    user.write(user.home / ".aws/credentials", profile("role"))  # only what the role is taken with
    user.write(user.home / ".aws/config", "[profile role]\nrole_arn = arn\nsource_profile = role\n")
    later = user.write(user.top / "later", process_output("SECOND", 3600))
    user.write(user.top / "bin/aws", f"""#!/bin/sh
        test "$*" = "configure export-credentials --profile=role" || exit
        mkdir {later}.once || exec cat {later}
        echo '{process_output("FIRST", 0).rpartition(" ")[0]}' "\\"$(date -Is -d 3sec)\\"}}"
        """, 0o755)
    env = {"PATH": f"{user.top}/bin:/usr/bin:/bin", "AWS_PROFILE": "role"}
    box = Remote(user, *signing(user, internet), env=env)
    time.sleep(3)
    assert box.ask(*signed()).body == b"*************** ****************"
    assert "=SECOND/" in server.requests[0].headers["Authorization"]
    box.end()
    assert "the box could change" in user.sh("true", *signing(user, internet), "--write",
                                             user.home / ".aws", env=env, status=125).stderr
    later.unlink()
    assert "aws sso login" in user.sh("true", *signing(user, internet), env=env, status=125).stderr


@pytest.mark.parametrize("secret, env, why", [
    ({}, {}, "there is no profile 'default'"),
    ({}, {"AWS_ACCESS_KEY_ID": ID}, "$AWS_SECRET_ACCESS_KEY is not"),
    ({"from": "env:AWS_SECRET_ACCESS_KEY"}, VARIABLES, "the variable of the key's id"),
    ({"from": ["echo", SECRET]}, {}, "credential_process"),
    ({"from": ["echo", process_output(ID, -5)]}, {}, "has expired"),
    ({"hosts": ["*.amazonaws.com"]}, VARIABLES, "other AWS customers"),
    ({"hosts": ["*.execute-api.eu-west-1.amazonaws.com"]}, VARIABLES, "other AWS customers"),
    ({"hosts": ["*.s3.eu-west-1.amazonaws.com"]}, VARIABLES, None),
    ({"optional": True}, {}, None)])
def test_a_key_that_cannot_be_used_stops_the_run(user, secret, env, why):
    flags = user.policy(network={"allow": ["*.amazonaws.com"]}, credentials={
        "secrets": {"cloud": {"aws": ["s3"], "hosts": [STS], **secret}}})
    said = user.sh("true", *flags, env=env, status=125 if why else 0).stderr
    assert (why or "") in said and SECRET not in said
