core_sources += files(
  'config.c',
  'fingerprint.c',
  'gc.c',
  'image.c',
  'layer.c',
  'lookup.c',
  'source.c',
  'sources.c',
  'store.c',
  'unpacker.c',
)
