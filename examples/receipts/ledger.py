"""usage: ledger.py CERTIFICATE KEY BOOK

The program's one host. It adds each receipt to the file BOOK, and ends with its input.
"""
import json
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

certificate, key, book = sys.argv[1:]


class Ledger(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        receipt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with open(book, "a", encoding="utf-8") as lines:
            print(json.dumps(receipt, ensure_ascii=False), file=lines)
        self.send_response(201)
        self.end_headers()
        self.wfile.write(json.dumps({"number": Path(book).read_bytes().count(b"\n")}).encode())

    def log_message(self, *_: object) -> None:
        pass


tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
tls.load_cert_chain(certificate, key)
with HTTPServer(("127.0.0.1", 8443), Ledger) as ledger:
    ledger.socket = tls.wrap_socket(ledger.socket, server_side=True)
    threading.Thread(target=ledger.serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()
