core_sources += files(
  'access.c',
  'enforcer.c',
  'file_copies.c',
  'grants.c',
  'path.c',
)
