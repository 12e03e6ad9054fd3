core_sources += files(
  'config.c',
  'gc.c',
  'image.c',
  'layer.c',
  'lookup.c',
  'source.c',
  'store.c',
  'unpacker.c',
)
