link_sources = files(
  'calls.c', 'inner.c', 'keys.c', 'lanes.c', 'lines.c', 'link.c', 'order.c', 'outer.c', 'pty.c',
)
ferry_sources = link_sources + files('main.c', 'resident.c') # motte-guest's
link_needs = files('../guest/ask.c', '../guest/command.c', '../guest/shim.c')
core_sources += link_sources + link_needs + files('client.c', '../guest/entry.c', '../guest/parcel.c')

# All that a wall's launcher or first process needs, to call ferry/ferry.h.
ferry_program_sources = [link_sources, link_needs, base_sources, filter_sources, tty_sources]
