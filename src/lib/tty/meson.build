lib_sources += files(
  'job.c',
  'pipes.c',
  'relay.c',
  'terminal.c',
)
