"""Real S3 clients in a box, against SeaweedFS, which checks signatures."""
import json
import os
import shlex
import signal
from pathlib import Path

import pytest

from aws_servers import ID, SECRET, profile
from conftest import need, wait_for
from internet import listening
from remote import attempts

pytestmark = pytest.mark.soak

PROGRAMS = Path(os.environ["MOTTE_TEST_RUNTIMES"], "s3/bin")
HOST = "s3.example.com"
PORT = 10000 + os.getpid() % 2000 * 4  # its sockets in /tmp are named after its four ports
URL = f"https://{HOST}:{PORT}"
SETTINGS = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1", "AWS_PAGER": ""}
KEY = {"AWS_ACCESS_KEY_ID": ID, "AWS_SECRET_ACCESS_KEY": SECRET}
AWS = f'aws() {{ /usr/bin/aws --endpoint-url {URL} "$@"; }}; set -ex; '
NAMES = ["a b+c", "ü/日本", "100%25 & more=?#", "semi;colon,(x)*!'$@:~"]


@pytest.fixture
def s3(user, internet):
    """Gives a function that runs a script in a box, which has the bucket `data`."""
    need("aws")
    if not (PROGRAMS / "weed").exists():
        pytest.skip("SeaweedFS is not installed; `make soak` does that")
    internet.name(HOST)
    (internet.folder / "s3.json").write_text(json.dumps({"identities": [{
        "name": "me", "credentials": [{"accessKey": ID, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"]}]}))
    for name, path in zip(("cert", "key"), internet.certificate(HOST)):
        (internet.folder / name).write_bytes(Path(path).read_bytes())
    internet.daemon(
        str(PROGRAMS / "weed"), "server", "-dir=.", f"-ip={internet.PUBLIC}", "-master.peers=none",
        "-master.telemetry=false", "-master.volumeSizeLimitMB=100", "-volume.max=50",
        "-volume.minFreeSpace=0", "-s3", "-s3.config=s3.json", f"-s3.port={PORT}",
        "-s3.cert.file=cert", "-s3.key.file=key", "-s3.localSocket=s3.sock",
        "-filer.localSocket=filer.sock", f"-master.port={PORT + 1}", f"-volume.port={PORT + 2}",
        f"-filer.port={PORT + 3}", stop=signal.SIGKILL)
    wait_for(lambda: listening(PORT), 120)

    def run(script, *flags, env=KEY, **options):
        policy = user.policy(
            env={"set": SETTINGS}, filesystem={"read": [str(PROGRAMS)]},
            network={"allow": [f"{HOST}:{PORT}"], "ca": [str(internet.ca)]},
            credentials={"secrets": {"s3": {"aws": ["s3"], "hosts": [HOST]}}})
        return user.sh(f"{AWS} PATH={PROGRAMS}:$PATH; cd /tmp; {script}", *policy, *flags,
                       env={**SETTINGS, **env}, **options)

    # It listens before it has a volume, and fails uploads that wait for one side by side.
    run("aws s3 mb s3://data; echo first > f; aws s3 cp f s3://data")
    yield run
    for number, part in enumerate(["s3", "master", "volume", "filer"], 10000 + PORT):
        Path(f"/tmp/seaweedfs-{part}-grpc-{number}.sock").unlink(missing_ok=True)


def test_the_aws_client(user, s3):
    files = "; ".join(f"echo {i} > {shlex.quote('up/' + name)}" for i, name in enumerate(NAMES))
    done = s3(f"""mkdir -p up/ü; {files}; head -c 40M /dev/urandom > up/large
        aws s3 sync --quiet up s3://data/in; aws s3 sync --quiet s3://data/in down; diff -r up down
        aws s3api get-object --bucket data --key in/large --range bytes=0-99 part >&2
        head -c 100 up/large | cmp - part
        aws s3api put-object --bucket data --key summed --body up/large --checksum-algorithm CRC32
        aws s3 cp --quiet s3://data/summed s3://data/copied
        curl -sSf "$(aws s3 presign s3://data/copied)" | cmp - up/large
        aws s3 rm s3://data/summed; aws s3 ls --recursive s3://data""")
    assert all(f"in/{name}\n" in done.stdout for name in NAMES)
    sent = [(event["method"], event["path"]) for event in attempts(user, "http")]
    assert sent.count(("PUT", "/data/in/large")) >= 5  # in parts
    wrong = {**KEY, "AWS_SECRET_ACCESS_KEY": "another-secret"}
    assert "SignatureDoesNotMatch" in s3("aws s3 ls s3://data", env=wrong, status=254).stderr


def test_the_aws_client_resolves_a_profile(user, s3):
    made = json.dumps({"Version": 1, "AccessKeyId": ID, "SecretAccessKey": SECRET})
    output = user.write(user.top / "key.json", made)
    user.write(user.home / ".aws/credentials", profile("default", "WRONG"))
    user.write(user.home / ".aws/config", f"[profile work]\ncredential_process = cat {output}\n")
    assert "data" in s3("aws s3 ls", env={"AWS_PROFILE": "work"}).stdout


def test_rclone(s3):
    s3(f"""head -c 20M /dev/urandom > large; unset AWS_CA_BUNDLE
        export RCLONE_S3_PROVIDER=SeaweedFS RCLONE_S3_ENV_AUTH=true RCLONE_S3_ENDPOINT={URL}
        rclone copyto --s3-upload-cutoff 6M large ':s3:data/a b'
        rclone cat ':s3:data/a b' | cmp - large""")


# mc signs chunks only where it sees no TLS, so this adds TLS for it inside the box.
RELAY = f"""
import re, socket, subprocess, sys, threading
def copy(source, to):
    while data := source.recv(1 << 16):
        for payload in re.findall(rb"Sha256: (STREAMING\\S+)", data):
            print(payload.decode(), flush=True)
        to.sendall(data.replace(b"Host: 127.0.0.1:9000", b"Host: {HOST}:{PORT}"))
def serve(listener):
    while True:
        near = listener.accept()[0]
        subprocess.Popen(["openssl", "s_client", "-quiet", "-verify_quiet", "{HOST}:{PORT}"],
                         stdin=(pair := socket.socketpair())[0], stdout=near)
        threading.Thread(target=copy, args=(near, pair[1]), daemon=True).start()
threading.Thread(target=serve, args=(socket.create_server(("", 9000)),), daemon=True).start()
sys.exit(subprocess.call(sys.argv[1:]))
"""


@pytest.mark.parametrize("option, payload", [
    ("--disable-multipart", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"),
    ("--checksum crc32c", "STREAMING-UNSIGNED-PAYLOAD-TRAILER")])
def test_mc_streams_chunks(user, s3, option, payload):
    relay = user.write("relay.py", RELAY)
    done = s3(f"""head -c 40M /dev/urandom > large
        export MC_HOST_s=http://$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY@127.0.0.1:9000
        python3 {relay} mc cp -q {option} large s/data/large
        aws s3 cp s3://data/large - | cmp - large""")
    assert {word for word in done.stdout.split() if word.startswith("STREAMING-")} == {payload}


def test_signed_chunks_with_a_trailer(user, s3):
    """None of these clients sends that form, so this is the example of the S3 API reference."""
    zeroes = "0" * 64
    body = user.write("body", "".join(f"{size:x};chunk-signature={zeroes}\r\n{'a' * size}\r\n"
                                      for size in (65536, 1024))
                      + f"0;chunk-signature={zeroes}\r\nx-amz-checksum-crc32c:sOO8/Q==\r\n"
                      f"x-amz-trailer-signature:{zeroes}\r\n\r\n")
    assert s3(f"""curl -sSf -T {body} {URL}/data/k -H 'Content-Encoding: aws-chunked' \\
        -H 'X-Amz-Content-Sha256: STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER' \\
        -H 'X-Amz-Decoded-Content-Length: 66560' -H 'X-Amz-Trailer: x-amz-checksum-crc32c' \\
        --aws-sigv4 aws:amz:us-east-1:s3 -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY
        aws s3 cp s3://data/k -""").stdout == "a" * 66560
