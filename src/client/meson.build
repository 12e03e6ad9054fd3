core_sources += files(
  'call.c',
  'client.c',
  'daemon.c',
  'denials.c',
  'owned_box.c',
  'tool_call.c',
)
