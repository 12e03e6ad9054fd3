guest_sources += files(
  'calls.c',
  'connections.c',
  'inner.c',
  'keys.c',
  'outer.c',
  'pty.c',
  'request.c',
  'streams.c',
  'transport.c',
)
