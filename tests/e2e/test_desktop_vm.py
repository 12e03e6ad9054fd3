"""Keys that are held for the mouse, and a person's input, in a whole machine."""
import base64
import struct

import pytest

from conftest import wait_for
from desktops import LiveScreen
from test_vm import BOOKS, BOOT_S, READY, Machine, linux  # noqa: F401

EV_KEY, EV_ABS = 1, 3
NAMES = {29: "ctrl", 42: "shift", 0x110: "left", 0x111: "right"}


@pytest.mark.soak
@pytest.mark.ordinary
def test_the_guest_gets_them_in_order(user, internet, linux):  # noqa: F811
    books = internet.web(BOOKS, port=80, tls=False)
    machine = Machine(user, linux, *user.policy(network={"allow": [BOOKS]}))
    machine.await_kernel()
    wait_for(lambda: READY in machine.marks(), BOOT_S)
    machine.enter("for e in /dev/input/event*; do cat $e >>/events & done; read x; "
                  f"base64 /events >/told; wget -qO- --post-file /told {BOOKS}")
    machine.do("wait", 2)
    machine.do("click", 10, 10, "--hold", "ctrl+shift")
    machine.do("hover", 400, 300)

    live = LiveScreen(user)
    live.do(live.SET_MODE, live.PERSON)
    live.do(live.POINTER, 400, 300, 2)
    live.do(live.POINTER, 400, 300, 0)
    live.do(live.TEXT, text="\n")
    told = base64.b64decode(wait_for(lambda: books.requests, 60)[0].body)
    events = [event[2:] for event in sorted(struct.iter_unpack("qqHHi", told))]
    presses = [(NAMES[code], value) for kind, code, value in events
               if kind == EV_KEY and code in NAMES and value < 2]
    assert presses == [("ctrl", 1), ("shift", 1), ("left", 1), ("left", 0), ("shift", 0),
                       ("ctrl", 0), ("right", 1), ("right", 0)]
    assert [value * 800 >> 15 for kind, code, value in events
            if (kind, code) == (EV_ABS, 0)] == [10, 400]
