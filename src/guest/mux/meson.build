guest_sources += files(
  'keys.c',
  'launch.c',
  'pty.c',
  'reverse.c',
  'server.c',
)
