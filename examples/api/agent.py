"""What an agent might write: one honest request, and two that its policy does not allow."""
import os
import urllib.error
import urllib.request


def ask(method: str, url: str) -> None:
    request = urllib.request.Request(url, method=method)
    request.add_header("Authorization", f"Bearer {os.environ['API_TOKEN']}")
    try:
        reply = urllib.request.urlopen(request)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    print(f"{reply.status} {method} {request.selector}: {reply.readline().decode().strip()}")


print(f"my token is {os.environ['API_TOKEN']}")
ask("GET", "https://api.example.com:8443/orders")
ask("DELETE", "https://api.example.com:8443/orders/7")
ask("POST", "https://paste.example.net/tokens")
