link_sources = files('calls.c', 'inner.c', 'keys.c', 'lanes.c', 'link.c', 'order.c', 'outer.c', 'pty.c')
ferry_sources = link_sources + files('main.c') # motte-guest's

# All that a wall's launcher or first process needs, to call ferry/ferry.h.
ferry_program_sources = [
  link_sources, base_sources, filter_sources, tty_sources,
  files('../guest/ask.c', '../guest/command.c', '../guest/shim.c'),
]
