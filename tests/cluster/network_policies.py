"""Enforces a namespace's NetworkPolicies with nftables, as a cluster's network plugin would.

It knows IPv4, ports, ipBlock and a podSelector with matchLabels, and only the pods that exist when
it is called. It is no proof of how a real plugin reads them.
"""
from contextlib import contextmanager

from releases import BUILD, run


def listed(items):
    return "{ " + ", ".join(items) + " }"


def rules(policies, pods):
    def selected(selector):
        return listed(pod["status"]["podIP"] for pod in pods
                      if selector["matchLabels"].items() <= pod["metadata"]["labels"].items())

    def matches(peer, side):
        if "podSelector" in peer:
            return f"ip {side} {selected(peer['podSelector'])}"
        block = peer["ipBlock"]
        if ":" in block["cidr"]:
            return f"ip {side} 0.0.0.0"  # which no packet has
        return f"ip {side} {block['cidr']}" + "".join(
            f" ip {side} != {cidr}" for cidr in block.get("except", []))

    for direction, key, own, other in [("ingress", "from", "daddr", "saddr"),
                                       ("egress", "to", "saddr", "daddr")]:
        yield f"chain {direction}_rules {{\ntype filter hook forward priority 0;"
        yield "ct state established,related accept"
        for spec in (policy["spec"] for policy in policies):
            assert direction.title() in spec["policyTypes"]
            chosen = f"ip {own} {selected(spec['podSelector'])}"
            for rule in spec[direction]:
                for peer in [matches(peer, other) for peer in rule.get(key, [])] or [""]:
                    for port in [f"{port['protocol'].lower()} dport {port['port']}"
                                 for port in rule.get("ports", [])] or [""]:
                        yield f"{chosen} {peer} {port} accept"
            yield f"{chosen} reject"
        yield "}"


@contextmanager
def enforced(release):
    def on_nodes(script):
        for node in "node1", "node2":
            # The node's own nft, since an older one cannot read the rules of its kube-proxy.
            run("ip", "netns", "exec", node, "chroot", BUILD / "cluster/node", "nft", script)

    lines = rules(release.get("networkpolicies")["items"], release.get("pods")["items"])
    on_nodes("\n".join(["table inet policies {", *lines, "}\n"]))
    try:
        yield
    finally:
        on_nodes("delete table inet policies")
