lib_sources += files(
  'clip.c',
  'message.c',
  'server.c',
  'tool.c',
  'worker.c',
)
