core_sources += files(
  'build.c',
  'context.c',
  'copy.c',
  'flags.c',
  'parse.c',
  'run.c',
  'settings.c',
  'words.c',
)
