guest_sources += files(
  'arrivals.c',
  'keys.c',
  'launch.c',
  'pty.c',
  'reverse.c',
  'server.c',
)
