"""A Tk program that prints a line of JSON for each thing that is done to it."""
import json
import os
import threading
import tkinter as tk
import urllib.request
from tkinter import simpledialog


def tell(*words):
    print(json.dumps(words), flush=True)


def held(event):
    return [name for bit, name in ((4, "ctrl"), (8, "alt"), (1, "shift")) if event.state & bit]


def pressed(event):
    if event.keysym in ("Return", "KP_Enter", "Escape") or event.state & 12 and event.char:
        tell("key", "+".join([*held(event), event.keysym]))


def send(path, patience_s=60):
    """Posts the text as a password, in the background."""
    def work(body):
        try:
            urllib.request.urlopen(f"https://api.example.com{path}", body, patience_s).close()
            tell("sent", path)
        except OSError:
            tell("not sent", path)

    threading.Thread(target=work, args=[f"password={text.get('1.0', 'end-1c')}".encode()]).start()


def open_window(kind, geometry):
    other = tk.Toplevel(background="#00ff00")
    other.attributes("-type", kind)
    other.geometry(geometry)
    tk.Frame(other, background="#ffff00").place(relx=1, rely=1, anchor="se", width=9, height=9)
    other.bind("<F2>", lambda _: tell("other window"))


def follow_files():
    """A test changes the screen by making a file, since it can give no input meanwhile."""
    global ticks
    ticks += 1
    if os.path.exists("/tmp/clock"):
        clock["text"] = f"{ticks:05}"
    if os.path.exists("/tmp/swap") and os.remove("/tmp/swap") is None:
        post["text"] = "Delete"
        window.update()
        tell("swapped")
    window.after(30, follow_files)


ticks = 0
window = tk.Tk()
window.geometry("400x300+0+0")
window["background"] = "#123456"
text = tk.Text()
text.place(x=0, y=0, width=400, height=100)
text.focus_set()
pad = tk.Frame(background="#ffffff")
pad.place(x=0, y=110, width=280, height=150)
post = tk.Label(text="Post")
post.place(x=300, y=200, width=80, height=40)
clock = tk.Label()
clock.place(x=0, y=270, width=100, height=25)
text.bind("<Motion>", lambda event: tell("over", event.x_root, event.y_root, *held(event)))
window.bind("<Button>", lambda event: tell("down", event.num, event.x_root, event.y_root,
                                           *held(event)))
window.bind("<ButtonRelease-1>", lambda event: tell("up", event.x_root, event.y_root, *held(event)))
pad.bind("<Double-1>", lambda _: tell("double"))
pad.bind("<B1-Motion>", lambda _: tell("dragging"))
window.bind("<Key>", pressed)
window.bind("<F2>", lambda _: tell("text", text.get("1.0", "end-1c")))
window.bind("<F3>", lambda _: tell("answer", simpledialog.askstring("A dialog", "Name?")))
window.bind("<F4>", lambda _: os._exit(7))
window.bind("<F5>", lambda _: send("/pay"))
window.bind("<F6>", lambda _: send("/hasty", 2))
window.bind("<F7>", lambda _: open_window("dialog", "900x700"))
window.bind("<F8>", lambda _: open_window("normal", "100x100+250+150"))
follow_files()
window.mainloop()
