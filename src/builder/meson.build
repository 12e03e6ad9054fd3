core_sources += files(
  'internal_box.c',
  'prepare.c',
  'pull.c',
  'pull_box.c',
  'pull_login.c',
  'pull_manifest.c',
)
