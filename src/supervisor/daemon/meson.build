core_sources += files(
  'daemon.c',
  'late_server.c',
  'relay.c',
  'run.c',
  'timers.c',
  'waiters.c',
)
