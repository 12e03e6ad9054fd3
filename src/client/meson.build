core_sources += files(
  'action.c',
  'call.c',
  'call_run.c',
  'client.c',
  'daemon.c',
  'connector.c',
  'live_screen.c',
  'notes.c',
  'owned_box.c',
  'snapshot.c',
  'suspension.c',
)
