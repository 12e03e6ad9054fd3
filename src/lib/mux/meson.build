lib_sources += files(
  'client.c',
  'connections.c',
  'request.c',
  'streams.c',
  'transport.c',
)
