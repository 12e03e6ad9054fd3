"""Real programs, from their start to a saved file."""
import gzip
from xml.etree import ElementTree

import pytest

from conftest import need, wait_for
from desktops import Desktop, LiveScreen, Png
from test_approvals import waiting

pytestmark = pytest.mark.soak

SAVE_BUTTON = 973, 740  # in the corner of a dialog that fills the screen
EMPTY_CORNER = 1000, 740
GNUMERIC = {"": "http://www.gnumeric.org/v10.dtd"}


def start(user, program, **confirm):
    return Desktop(user, *user.policy(desktop={"width": 1024, "height": 768}),
                   program=["--", need(program)], **confirm)


def await_dialog(desktop, is_open):
    """Neither program's own window reaches that corner."""
    def has_happened():
        screen = Png(desktop.do("wait", 0.3, "-o", "-", errors=None).stdout)
        return (screen.at(*EMPTY_CORNER) != "000000") == is_open

    wait_for(has_happened, 60)


def save_as(desktop, name):
    await_dialog(desktop, True)
    desktop.do("type", name)
    desktop.do("click", *SAVE_BUTTON)
    await_dialog(desktop, False)
    desktop.do("key", "ctrl+q", status=None)  # the desktop may end before it answers
    assert desktop.process.wait(30) == 0
    desktop.user.motte("apply", "last")
    return desktop.user.work / name


def ask(desktop, key, answer, reason):
    desktop.do("key", key, "--no-wait", status=75)
    desktop.user.motte(answer, waiting(desktop.user)[0]["id"], "--reason", reason)
    assert (reason if answer == "deny" else "approved and done") in desktop.do(
        "wait", status=126 if answer == "deny" else 0).stderr


def test_gnumeric(user):
    desktop = start(user, "gnumeric", keys=["ctrl+s", "ctrl+p"])
    desktop.do("type", "Item\tCost\nCafé Müller\t12.5\nTrain\t40\nTotal\t=sum(B2:B3)\n")

    live = LiveScreen(user)
    live.do(live.SET_MODE, live.PERSON)
    live.do(live.TEXT, text="Checked by Ada\n")
    live.do(live.SET_MODE, live.AGENT)

    desktop.do("click", 95, 201)
    desktop.do("click", 176, 201, "--hold", "shift")
    desktop.do("click", 176, 255, "--hold", "ctrl")
    desktop.do("key", "ctrl+b")
    before = desktop.look()
    desktop.do("hover", 95, 48)
    wait_for(lambda: desktop.look().rows[70:105] != before.rows[70:105])  # the tooltip

    ask(desktop, "ctrl+p", "deny", "we do not print expenses")
    desktop.do("hover", 900, 400)
    ask(desktop, "ctrl+s", "approve", "the total is right")
    await_dialog(desktop, True)
    desktop.do("key", "ctrl+a")
    book = ElementTree.fromstring(gzip.decompress(save_as(desktop, "trip.gnumeric").read_bytes()))

    assert [cell.text for cell in book.iterfind(".//Cell", GNUMERIC)] == [
        "Item", "Cost", "Café Müller", "12.5", "Train", "40", "Total", "=sum(B2:B3)",
        "Checked by Ada"]
    bold = {(row, column) for region in book.iterfind(".//StyleRegion", GNUMERIC)
            if region.find(".//Font", GNUMERIC).get("Bold") == "1"
            for row in range(int(region.get("startRow")), int(region.get("endRow")) + 1)
            for column in range(int(region.get("startCol")), int(region.get("endCol")) + 1)}
    assert bold == {(0, 0), (0, 1), (3, 1)}


def test_mousepad(user):
    desktop = start(user, "mousepad")
    desktop.do("type", "Grüße\nfrom the box")
    desktop.do("key", "ctrl+s")
    assert save_as(desktop, "note.txt").read_text().strip() == "Grüße\nfrom the box"
