"""A certificate authority for test servers, whose work passes strict verification."""
import ipaddress
import subprocess


def alternative_name(name):
    try:
        return f"IP:{ipaddress.ip_address(name)}"
    except ValueError:
        return f"DNS:{name}"


class Authority:
    def __init__(self, folder):
        self.folder = folder
        self.issued = {}
        folder.chmod(0o755)  # root's servers run as another user
        self.path, self.key = self.make("ca", ["basicConstraints=critical,CA:TRUE",
                                               "keyUsage=critical,keyCertSign,cRLSign"])

    def make(self, stem, extensions, *signer):
        paths = [str(self.folder / f"{stem}.{kind}") for kind in ("pem", "key")]
        command = ["openssl", "req", "-config", "/dev/null", "-x509", "-days", "2", "-noenc",
                   "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj",
                   f"/CN=test {stem}", "-out", paths[0], "-keyout", paths[1], *signer]
        for extension in ["subjectKeyIdentifier=hash", *extensions]:
            command += ["-addext", extension]
        subprocess.run(command, check=True, capture_output=True)
        (self.folder / f"{stem}.key").chmod(0o644)
        return tuple(paths)

    def certificate(self, *names):
        """The paths of a server's certificate and key, for names, wildcards or addresses."""
        if names not in self.issued:
            self.issued[names] = self.make(f"server{len(self.issued)}", [
                "basicConstraints=critical,CA:FALSE", "keyUsage=critical,digitalSignature",
                "extendedKeyUsage=serverAuth", "authorityKeyIdentifier=keyid",
                "subjectAltName=" + ",".join(map(alternative_name, names))],
                "-CA", self.path, "-CAkey", self.key)
        return self.issued[names]
