base_sources = files(
  'alloc.c',
  'channel.c',
  'clock.c',
  'error.c',
  'fs.c',
  'path.c',
  'say.c',
  'strv.c',
  'text.c',
)
core_sources += base_sources + files(
  'child.c',
  'endings.c',
  'glob.c',
  'hash.c',
  'json.c',
  'spellings.c',
)
