core_sources += files(
  'grants.c',
  'network.c',
  'path.c',
)
