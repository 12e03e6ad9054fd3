lib_sources += files(
  'job.c',
  'pipes.c',
  'relay.c',
  'screen.c',
  'status_line.c',
  'terminal.c',
)
