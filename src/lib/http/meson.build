lib_sources += files(
  'listener.c',
  'message.c',
)
