core_sources += files(
  'action.c',
  'call.c',
  'call_run.c',
  'client.c',
  'daemon.c',
  'fd_broker.c',
  'notes.c',
  'owned_box.c',
)
