core_sources += files(
  'copy.c',
  'index.c',
  'lower.c',
  'mirror.c',
  'scan.c',
)
