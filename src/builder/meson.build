core_sources += files(
  'builder.c',
  'internal_box.c',
  'prepare.c',
  'pull.c',
  'pull_box.c',
  'pull_login.c',
  'pull_manifest.c',
  'screening.c',
  'setup.c',
  'step_box.c',
  'steps.c',
)

subdir('dockerfile')
