lib_sources += files(
  'ask.c',
  'copy_stream.c',
  'file_entry.c',
)
