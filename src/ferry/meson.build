ferry_sources = []

# All that a wall's launcher or first process needs, to call ferry/ferry.h.
ferry_program_sources = [
  ferry_sources, base_sources, filter_sources, tty_sources, files('../guest/ask.c', '../guest/shim.c'),
]
