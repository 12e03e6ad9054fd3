core_sources += files(
  'fingerprint.c',
  'image.c',
  'unpacker.c',
)
