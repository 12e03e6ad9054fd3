guest_sources += files(
  'arrivals.c',
  'keys.c',
  'lasting.c',
  'launch.c',
  'pty.c',
  'reverse.c',
  'server.c',
)
