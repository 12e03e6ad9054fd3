core_sources += files(
  'environment.c',
  'git.c',
  'image.c',
  'mounts.c',
  'plan.c',
  'secrets.c',
  'terminfo.c',
  'tools.c',
)
