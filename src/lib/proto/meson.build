lib_sources += files(
  'copy_stream.c',
  'file_entry.c',
)
