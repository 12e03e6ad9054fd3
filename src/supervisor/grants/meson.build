core_sources += files(
  'access.c',
  'enforcer.c',
  'grants.c',
  'path.c',
)
