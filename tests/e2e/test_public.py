"""`egress: public`, and rules for address ranges. tests/unit/test_ranges.c has the special ones."""
import json

import pytest

from conftest import need
from remote import Remote, attempts, denials, echo
from test_build import root_tar
from test_network import allowing, echoes, is_cut

SITE, API, OTHER = "www.example.com", "api.example.com", "other.example.net"
TOKEN = "made-up-token-3f9a61c07d2e"


def public(user, internet, *allow, **network):
    return allowing(user, internet, *allow, egress="public", **network)


def test_any_public_host_on_any_port(user, internet):
    site = internet.web(SITE, OTHER)
    internet.tcp(echo, 7000)
    internet.tcp(echo, 7001, internet.PUBLIC6)
    closed = Remote(user, *allowing(user, internet, API))
    assert closed.ask(SITE).denied == "unlisted" and is_cut(closed, SITE, 7000)
    assert "egress: public" not in closed.end()

    box = Remote(user, *allowing(user, internet), "--egress", "public")
    assert box.ask(SITE, "/page", "POST").status == 200
    assert box.ask(SITE, headers={"Host": OTHER}).denied == "mismatch" and len(site.requests) == 1
    for place in [(SITE, 7000), (internet.PUBLIC, 7000), (internet.PUBLIC6, 7001)]:
        assert echoes(box.dial(*place))
    assert "can send anything that it can read to any public host" in box.end()
    first = attempts(user, "http")[0]
    assert (first["path"], first["rule"], first["untrusted"]) == ("/page", "(public)", True)
    assert {event["port"] for event in attempts(user, "connect")} == {443, 7000, 7001}


def test_the_process_boundary_has_it_too(user, internet):
    internet.web(SITE)
    internet.web(OTHER, address=internet.PRIVATE)
    fetch = f"curl -s -o/dev/null -w '%{{http_code}} ' https://{SITE} -o/dev/null https://{OTHER}"
    assert user.sh(fetch, *public(user, internet), "--boundary", "process").stdout == "200 403 "


def test_inside_addresses_still_need_a_rule(user, internet):
    inside = [internet.PRIVATE, internet.OWN, internet.OWN6]
    servers = [internet.tcp(echo, 7000, address) for address in [*inside, "127.0.0.1"]]
    names = [f"inside{number}.example.com" for number in range(len(servers))]
    for name, address in zip(names, [*inside, "127.0.0.1"]):
        internet.name(name, address)
    hosts = [*names, *inside, "localhost", f"::ffff:{internet.PRIVATE}", "0x0a162101"]

    box = Remote(user, *public(user, internet))
    assert [host for host in hosts if not is_cut(box, host, 7000)] == []
    box.end()
    assert not any(server.connections for server in servers)
    assert {host for host, _, _ in denials(user, "connect")} == {*names, *inside}
    assert "allow this host with `private: true`" in " ".join(
        user.motte("suggest", "last").stdout.replace("#", " ").split())

    rules = [{"host": host, "port": 7000, "private": True}
             for host in [*names, *inside, "localhost"]]
    box = Remote(user, *public(user, internet, *rules))
    assert [host for host in hosts if is_cut(box, host, 7000)] == []


def test_the_upstream_proxy_is_out_of_reach_even_at_a_public_address(user, internet):
    proxy = internet.proxy(address="11.22.33.9")
    internet.name("alias.example.com", "11.22.33.9")
    internet.web(SITE)
    internet.tcp(echo, 3128)
    env = {"HTTPS_PROXY": proxy.url, "NO_PROXY": "11.22.33.0/24,alias.example.com"}
    box = Remote(user, *public(user, internet), env=env)
    assert box.ask(SITE).status == 200 and SITE in proxy.log
    hosts = ["proxy.example.com", "alias.example.com", "11.22.33.9"]
    assert all(is_cut(box, host, 3128) for host in hosts)
    assert echoes(box.dial(internet.PUBLIC, 3128))
    box.end()
    assert denials(user) == [(host, 3128, "proxy") for host in hosts]


@pytest.mark.parametrize("network", [
    dict(egress="public"), dict(allow=["*.example.com", "11.22.33.0/24", "2a0f::/16"])])
def test_a_denied_address_stops_the_names_that_lead_there(user, internet, network):
    blocked = [internet.web(f"{name}.example.com", port=80, tls=False, address=address)
               for name, address in zip("abc", ["11.22.33.17", "11.22.33.2", internet.PUBLIC6])]
    internet.web(SITE, API, port=80, tls=False)
    internet.name("both.example.com", "11.22.33.17", internet.PUBLIC)
    deny = ["11.22.33.16/28", "11.22.33.2", "[2a0f:1122:33::/64]:80", "11.22.33.0/28:81", API]
    box = Remote(user, *user.policy(network={**network, "deny": deny}))
    for host in ["a.example.com", "b.example.com", "c.example.com", "11.22.33.17", API]:
        assert box.ask(host, port=80).denied == "deny_rule", host
    assert b"it leads to 11.22.33.17" in box.ask("a.example.com", port=80).body
    for host in [SITE, "both.example.com", internet.PUBLIC]:
        assert box.ask(host, port=80).status == 200, host
    assert not any(server.connections for server in blocked)
    box.end()
    assert {event["rule"] for event in attempts(user)
            if event["host"] == "a.example.com" and "reason" in event} == {"11.22.33.16/28"}


def test_it_widens_neither_a_narrow_rule_nor_the_reach_of_a_secret(user, internet):
    site = internet.web(SITE, API, OTHER)
    internet.tcp(echo, 22)
    rule = {"host": API, "methods": ["GET"], "paths": ["/user"]}
    secret = {"from": "env:TOKEN", "hosts": ["*.example.com"]}
    box = Remote(user, *public(user, internet, rule),
                 *user.policy(credentials={"secrets": {"token": secret}}), env={"TOKEN": TOKEN})
    bearer = {"Authorization": "Bearer " + box.env["TOKEN"]}
    assert box.ask(API, "/user", "POST", bearer).denied == "method"
    assert box.ask(API, "/admin").denied == "path"
    assert box.ask(SITE, headers=bearer).denied == "unlisted"
    assert box.ask(OTHER, headers=bearer).denied == "misplaced_placeholder"
    assert not site.requests
    assert box.ask(API, "/user", headers=bearer).status == box.ask(SITE).status == 200
    assert [it.headers["Authorization"] for it in site.requests] == [f"Bearer {TOKEN}", None]
    assert echoes(box.dial(API, 22))


def test_what_it_reads_is_untrusted(user, internet):
    internet.web(SITE, API)
    box = Remote(user, *public(user, internet, after_untrusted="deny"), "--secret", f"TOKEN@{API}",
                 env={"TOKEN": TOKEN})
    bearer = {"Authorization": "Bearer " + box.env["TOKEN"]}
    assert [box.ask(API, "/", "POST", bearer).status for _ in range(2)] == [200, 200]
    assert box.ask(SITE).status == 200
    assert box.ask(API, "/", "POST", bearer).denied == "after_untrusted"


def test_revoking_a_narrow_rule_does_not_open_its_host(user, internet):
    internet.web(SITE, API)
    user.box(*public(user, internet, {"host": API, "methods": ["GET"]}))
    fetch = f"curl -s -w '%{{http_code}} ' -o/dev/null https://{API} -o/dev/null https://{SITE}"
    assert user.exec(fetch).stdout == "200 200 "
    user.motte("revoke", "dev", "--allow", API)
    assert user.exec(fetch).stdout == "403 200 "


def test_narrowing_leaves_a_part_on_the_same_terms(user, internet):
    internet.web(SITE, API, OTHER)
    internet.web(port=80, tls=False, address=internet.OWN)
    narrowing = json.dumps({"allow": ["*.example.com", internet.OWN]})
    user.box(*public(user, internet, {"host": API, "methods": ["GET"]}), "--narrow", narrowing)
    places = [f"https://{SITE}", f"https://{API}", f"https://{OTHER}", f"http://{internet.OWN}"]
    fetch = "curl -s -XDELETE -w '%{http_code} '" + "".join(f" -o/dev/null {url}" for url in places)
    assert user.exec(fetch).stdout == "200 403 403 403 "


def test_a_tool_does_not_inherit_it(user, internet):
    internet.web(SITE)
    tool = {"sandbox": {"network": {"allow": [API], "ca": [str(internet.ca)]}}}
    fetch = f"curl -s -o/dev/null -w '%{{http_code}}' https://{SITE}"
    assert user.sh(fetch, *public(user, internet)).stdout == "200"
    flags = user.policy(tools={"curl": tool})
    assert user.sh(fetch, *public(user, internet), *flags).stdout == "403"


@pytest.mark.parametrize("terms, status", [({}, "403"), ({"agent_only": True}, "200")])
def test_a_deny_rule_holds_in_a_tools_box(user, internet, terms, status):
    internet.web(SITE)
    tool = {"sandbox": {"network": {"allow": [SITE], "ca": [str(internet.ca)]}}}
    words = f"-s -o/dev/null -w '%{{http_code}} ' https://{SITE}"
    done = user.sh(f"fetch {words}; curl {words}",
                   *user.policy(tools={"fetch": {**tool, "program": need("curl")}}),
                   *public(user, internet, deny=[{"host": SITE, **terms}]))
    assert done.stdout.split() == [status, "403"]


def test_a_setup_step_does_not_inherit_it(user, internet):
    internet.web(SITE, API, port=80, tls=False)
    look = f"for host in {API} {SITE}; do wget -qO /dev/null http://$host/ && echo $host; done"
    flags = user.policy(filesystem={"image": str(user.write(user.top / "root.tar", root_tar()))},
                        setup={"allow": [API], "run": [f"set +e; ({look}) >/seen; true"]},
                        network={"egress": "public"})
    assert user.sh(f"cat /seen; echo then; {look}", *flags).stdout.split() == [
        API, "then", API, SITE]


def test_a_range_opens_addresses_and_no_names(user, internet):
    for address in [internet.PUBLIC, internet.PRIVATE, internet.OWN, internet.PUBLIC6]:
        internet.tcp(echo, 7000, address)
    internet.name(SITE)
    hosts = [internet.PUBLIC, internet.PRIVATE, internet.OWN, internet.PUBLIC6, SITE]

    def reached(*flags):
        box = Remote(user, *flags)
        return [host for host in hosts if not is_cut(box, host, 7000)]

    assert reached("--allow", "0.0.0.0/0:7000") == [internet.PUBLIC]
    assert reached("--allow", "10.22.0.0/16:7000", "--allow", "[::/0]:7000",
                   "--allow", "11.22.33.0/24") == [internet.PRIVATE, internet.PUBLIC6]
    assert reached(*allowing(user, internet, dict(host="0.0.0.0/0", port=7000,
                                                  private=True))) == hosts[:3]
    assert internet.lookups == []


def test_a_range_can_be_granted_and_revoked(user, internet):
    internet.web(port=7000, tls=False, address=internet.PRIVATE)
    fetch = f"curl -s http://{internet.PRIVATE}:7000 || echo no"
    user.box(*user.policy(network={"deny": ["10.99.0.0/16"]}))
    assert user.exec(fetch).stdout == "no\n"
    user.motte("grant", "dev", "--allow", "10.22.33.0/24:7000")
    assert user.exec(fetch).stdout == "ok\n"
    user.motte("revoke", "dev", "--allow", "10.22.33.0/24")
    assert user.exec(fetch).stdout == "no\n"
    assert "the deny rule 10.99.0.0/16" in user.motte("grant", "dev", "--allow", "10.99.1.0/24",
                                                      status=None).stderr


@pytest.mark.parametrize("rule, message", [
    ("10.1.2.3/16", "write 10.1.0.0/16"), ("10.0.0.0/33", "not an address range"),
    ("127.0.0.0/8", "cannot open loopback"), ("169.254.0.0/16", "cannot open link-local"),
    ({"host": "10.0.0.0/8", "address": "10.0.0.1"}, "cannot have an `address`"),
])
def test_a_bad_range_is_an_error(user, rule, message):
    assert message in user.sh("true", *user.policy(network={"allow": [rule]}), status=125).stderr


def test_a_range_is_no_host_for_a_secret(user):
    def run(host, status):
        return user.sh("true", "--allow", "10.22.0.0/16", "--secret", f"TOKEN@{host}",
                       env={"TOKEN": TOKEN}, status=status).stderr

    assert "cannot be a range" in run("10.22.33.0/24", 125)
    run("10.22.33.1", 0)


def test_explain_says_what_it_costs(user):
    def explain(*flags):
        return " ".join(user.motte("explain", *flags).stdout.split())

    said = explain("--egress", "public")
    assert "Any public host can be reached" in said and "can be sent to anyone" in said
    said = explain("--allow", "10.0.0.0/8")
    assert "Every server at those addresses" in said and "public host" not in said
