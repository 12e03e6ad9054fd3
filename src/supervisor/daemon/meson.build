core_sources += files(
  'daemon.c',
  'run.c',
)
