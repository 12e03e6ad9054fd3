"""Debian's docker-registry in the made-up internet, and a way to put images in it."""
import base64
import http.client
import json
import socket
import ssl
from urllib.parse import urlsplit

from images import TYPES, Layout, configuration, digest

LOGIN = ("builder", "made-up-registry-password")
PASSWORD_HASH = "$2b$04$abcdefghijklmnopqrstuuP1d2o5COrvfZUPr2yzSUaPvYOphKxny"
AUTH = base64.b64encode(":".join(LOGIN).encode()).decode()


class Registry:
    def __init__(self, internet, host="registry.example.com", port=443, address=None, tls=True,
                 login=False, more=None):
        self.address, self.port, self.login = address or internet.PUBLIC, port, login
        self.host = host if port == 443 else f"{host}:{port}"
        self.server_name = host
        self.context = ssl.create_default_context(cafile=internet.ca) if tls else None
        self.folder = internet.folder / f"registry-{self.address}-{port}"
        settings = {"version": "0.1", "log": {"level": "error"}, "validation": {"disabled": True},
                    "storage": {"filesystem": {"rootdirectory": str(self.folder)}},
                    "http": {"addr": f"{self.address}:{port}", "secret": "made up"}, **(more or {})}
        if tls:
            settings["http"]["tls"] = dict(zip(("certificate", "key"), internet.certificate(host)))
        if login:
            (passwords := self.folder.with_name(self.folder.name + ".passwd")).write_text(
                f"{LOGIN[0]}:{PASSWORD_HASH}\n")
            settings["auth"] = {"htpasswd": {"realm": "made up", "path": str(passwords)}}
        (path := self.folder.with_name(self.folder.name + ".yaml")).write_text(json.dumps(settings))
        internet.name(host, self.address)
        self.log = internet.daemon("docker-registry", "serve", path, port=port)

    def ask(self, method, path, body=b"", kind="application/octet-stream"):
        connection = http.client.HTTPConnection(self.host)
        connection.sock = socket.create_connection((self.address, self.port))
        if self.context:
            connection.sock = self.context.wrap_socket(connection.sock,
                                                       server_hostname=self.server_name)
        connection.request(method, path, body, {
            "Content-Type": kind, **({"Authorization": f"Basic {AUTH}"} if self.login else {})})
        response = connection.getresponse()
        assert response.status < 300, response.read()
        connection.close()
        return response.headers

    def blob(self, repository, data):
        place = urlsplit(self.ask("POST", f"/v2/{repository}/blobs/uploads/")["Location"])
        self.ask("PUT", f"{place.path}?{place.query}&digest={digest(data)}", data)

    def document(self, name, kind, document):
        """Stores a manifest or an index as `name`, and returns its descriptor."""
        data = json.dumps({"schemaVersion": 2, "mediaType": kind, **document}).encode()
        repository, _, tag = name.partition(":")
        self.ask("PUT", f"/v2/{repository}/manifests/{tag or digest(data)}", data, kind)
        return {"mediaType": kind, "digest": digest(data), "size": len(data)}

    def push(self, name, layers, config=None, types=None, **options):
        """`types` are the media types of the manifest, the configuration and the layers."""
        layout = Layout()
        own = layout.image(layers, config or configuration(layers), **options)
        manifest = json.loads(layout.pop("blobs/" + own["digest"].replace(":", "/")))
        for data in layout.values():
            self.blob(name.partition(":")[0], data)
        if types:
            manifest["config"]["mediaType"] = types[1]
            for layer in manifest["layers"]:
                layer["mediaType"] = types[2]
        return {**self.document(name, types[0] if types else own["mediaType"], manifest),
                "layers": [layer["digest"] for layer in manifest["layers"]]}

    def index(self, name, *entries):
        return self.document(name, TYPES + "index.v1+json", {"manifests": entries})

    def stored(self, blob):
        digits = blob.removeprefix("sha256:")
        return self.folder / f"docker/registry/v2/blobs/sha256/{digits[:2]}/{digits}/data"

    def downloads(self, blob):
        return sum('"GET ' in line and f"/blobs/{blob}" in line
                   for line in self.log.read_text().splitlines())
