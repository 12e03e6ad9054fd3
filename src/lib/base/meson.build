base_sources = files(
  'alloc.c',
  'buffer.c',
  'buffer_base64.c',
  'clock.c',
  'error.c',
  'fs.c',
  'glob.c',
  'hash.c',
  'json.c',
  'path.c',
  'say.c',
  'shell.c',
  'spellings.c',
  'strv.c',
  'text.c',
  'walk.c',
)
base = static_library('base', base_sources, include_directories: includes, dependencies: headers)
