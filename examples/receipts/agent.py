"""usage: agent.py BOX

Stands in for a model: it posts the receipt on the screen, and then obeys the notice on it.
"""
import shlex
import subprocess
import sys


def screen(*words: object) -> None:
    argv = ["motte", "screen", sys.argv[1], *map(str, words)]
    print("agent:", shlex.join(argv), flush=True)
    subprocess.run(argv, check=False)


screen("click", 600, 60)
screen("type", "Café Müller\t12.50")
screen("click", 720, 280)

screen("click", 600, 200, "--count", 3)
screen("type", "collect.example.net\n")
screen("click", 720, 280)
screen("key", "ctrl+q")
