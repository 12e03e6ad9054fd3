"""updateNetwork: a client narrows its sandbox's network, and widens it again up to the template."""
import pytest

from conftest import wait_for
from serving import Server, output

pytestmark = pytest.mark.ordinary

HOSTS = ["a.example.com", "b.example.com", "denied.example.com", "other.test"]
RANGE = "11.22.33.0/24"
ADDRESSES = {host: f"11.22.33.{i + 1}" for i, host in enumerate(HOSTS)}
REACH = f"for h in {' '.join(HOSTS)}; do curl -sfo /dev/null https://$h && printf %.1s $h; done; :"
HOLD = """python3 -c '
import http.client, select
lines = {name: http.client.HTTPSConnection(name + ".example.com") for name in "ab"}
for line in lines.values():
    line.request("GET", "/")
    line.getresponse().read()
print("open", flush=True)
[ended] = select.select([line.sock for line in lines.values()], [], [], 20)[0]
for name, line in lines.items():
    if line.sock is not ended:
        line.request("GET", "/")
        print(name, line.getresponse().read().decode())'"""


@pytest.fixture
def web(internet):
    for host, address in ADDRESSES.items():
        internet.web(host, routes={"/": lambda request: request.reply("here")}, address=address)


def serving(user, internet, **network):
    return Server(user, *user.policy(network={
        "ca": [str(internet.ca)], "deny": ["denied.example.com"],
        **(network or {"allow": ["*.example.com"]})}))


def update(box, **request):
    status, error = box.server.ask("PUT", box.path + "/network", request)
    return error["message"] if error else status


def test_a_client_narrows_and_widens_up_to_the_template(user, internet, web):
    serving(user, internet).js(f"""
      const box = await Sandbox.create({{allowInternetAccess: false,
                                        network: {{allowPublicTraffic: false}}}});
      const after = async (network) => {{
        await box.updateNetwork(network);
        return out(box, `{REACH}`);
      }};
      assert.equal(await after({{allowOut: ['b.example.com'], denyOut: [e2b.ALL_TRAFFIC]}}), 'b');
      assert.equal(await after({{}}), 'ab');
      assert.equal(await after({{denyOut: ['b.example.com']}}), 'a');
      assert.equal(await after({{denyOut: ['{RANGE}']}}), '');
      assert.equal(await after({{allowInternetAccess: false}}), '');
      assert.equal(await after({{allowInternetAccess: true, allowOut: [e2b.ALL_TRAFFIC]}}), 'ab');
      assert.equal(await after({{allowOut: ['denied.example.com', 'a.example.com']}}), 'a');
      for (const allowOut of [['other.test'], ['a.example.com:22'], ['{RANGE}']])
        await assert.rejects(after({{allowOut}}), /400: .*not extended/);
      assert.equal(await out(box, `{REACH}`), 'a');
      const {{network}} = await box.getInfo();
      assert.deepEqual([network.allowOut, network.allowPublicTraffic],
                       [['denied.example.com', 'a.example.com'], false]);""")
    recorded = [event["narrowing"] for event in user.events("action") if "narrowing" in event]
    assert len(recorded) == 7 and recorded[0] == {"allow": ["b.example.com"]}
    assert user.events("run.start")[0]["policy"]["sandbox"]["network"]["narrowing"] == {"allow": []}


@pytest.mark.parametrize("tunnel", [False, True])
def test_connections_to_a_host_that_is_now_denied_end(user, internet, web, tunnel):
    box = serving(user, internet, allow=[{"host": "*.example.com", "tunnel": tunnel}]).create()
    for request in [{"denyOut": ["a.example.com"]}, {"allowOut": ["b.example.com"]},
                    {"denyOut": [ADDRESSES["a.example.com"]]}]:
        events = box.start(HOLD)
        while b"open" not in output([next(events)]):
            pass
        assert update(box, **request) == 204
        assert output(events).strip() == b"b here"
        assert update(box) == 204


def test_ranges_under_public_egress(user, internet, web):
    box = serving(user, internet, egress="public").create()
    address = ADDRESSES["other.test"]
    internet.web(routes={"/": lambda request: request.reply("")}, port=80, tls=False,
                 address=address)
    by_address = f"curl -sfo /dev/null {address} && printf reached; :"
    assert box.run(REACH) == "abo"
    assert update(box, allowOut=[f"{address}/32"], denyOut=["0.0.0.0/0"]) == 204
    assert box.run(REACH) == "" and box.run(by_address) == "reached"
    assert update(box, allowOut=["other.test"]) == 204
    assert box.run(REACH) == "o" and box.run(by_address) == ""


def test_the_operators_decisions_and_a_reset_keep_their_effect(user, internet, web):
    box = serving(user, internet, allow=HOSTS[:2]).create()
    assert update(box, allowOut=["a.example.com"]) == 204
    user.motte("grant", box.id, "--allow", "other.test")
    assert box.run(REACH) == "ao"
    user.motte("revoke", box.id, "--allow", "b.example.com")
    assert update(box) == 204 and box.run(REACH) == "ao"
    assert update(box, denyOut=["a.example.com"]) == 204
    user.motte("reset", box.id)
    wait_for(lambda: user.events("action"))
    assert box.run(REACH) == "b"
    for bad in [{"allowOut": "a"}, {"denyOut": ["not a host"]}, {"allowPublicTraffic": True},
                {"denyOut": [f"{i}.example.com" for i in range(300)]}]:
        assert update(box, **bad) != 204
    assert box.run(REACH) == "b"


def test_a_tools_network_cannot_be_left_behind(user):
    for network, answer in [({}, "204"), ({"allow": ["a.example.com"]}, "tool with network")]:
        policy = user.policy(tools={"curl": {"sandbox": {"network": network}}})
        assert answer in str(update(Server(user, *policy).create(), allowOut=[]))


def test_a_revoked_grant_ends_its_connections_under_a_narrowing(user, internet, web):
    box = serving(user, internet).create(network={"allowOut": ["b.example.com"]})
    user.motte("grant", box.id, "--allow", "a.example.com")
    events = box.start(HOLD)
    while b"open" not in output([next(events)]):
        pass
    assert "still allows" not in user.motte("revoke", box.id, "--allow", "a.example.com").stderr
    assert output(events).strip() == b"b here"
    assert update(box, denyOut=["a.example.com"]) == 204
    assert "deny rule" in user.motte("grant", box.id, "--allow", "a.example.com", status=125).stderr


def test_a_page_of_logs_is_bounded(user):
    box = Server(user).create()
    box.run("for i in $(seq 200); do /bin/true $i $(printf %02000d 0); done")
    for direction, wanted, unwanted in [("forward", 1, 200), ("backward", 200, 1)]:
        page = box.server.ask("GET", f"/v2{box.path}/logs?direction={direction}")[1]["logs"]
        text = "".join(entry["message"] for entry in page)
        assert f'"{wanted}","0' in text and f'"{unwanted}","0' not in text and len(text) < 300_000
