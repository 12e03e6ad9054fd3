core_sources += files(
  'copy.c',
  'index.c',
  'lower.c',
  'mirror.c',
  'progress.c',
  'scan.c',
  'writer.c',
)
