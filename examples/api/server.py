"""usage: server.py CERTIFICATE KEY

A made-up API that wants $API_TOKEN, and carelessly echoes it.
"""
import json
import os
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class Api(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        given = self.headers["Authorization"]
        known = given == f"Bearer {os.environ['API_TOKEN']}"
        self.send_response(200 if known else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"orders": 60 if known else None, "you_sent": given}).encode())

    def log_message(self, *_: object) -> None:
        pass


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(*sys.argv[1:])
server = HTTPServer(("127.0.0.1", 8443), Api)
server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print("ready")
sys.stdin.read()
