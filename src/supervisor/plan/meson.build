core_sources += files(
  'caches.c',
  'environment.c',
  'git.c',
  'image.c',
  'image_home.c',
  'mounts.c',
  'plan.c',
  'saved.c',
  'secrets.c',
  'terminfo.c',
  'tools.c',
)
