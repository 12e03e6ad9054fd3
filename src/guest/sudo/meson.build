guest_sources += files(
  'account.c',
  'client.c',
  'environment.c',
  'options.c',
  'server.c',
)
