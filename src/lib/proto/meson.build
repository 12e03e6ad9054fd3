lib_sources += files(
  'ask.c',
  'aws_key.c',
  'copy_stream.c',
  'file_entry.c',
  'gateway_events.c',
  'image_index.c',
  'image_name.c',
)
