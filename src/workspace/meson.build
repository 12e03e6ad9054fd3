core_sources += files(
  'cache.c',
  'direct.c',
  'finalize.c',
  'gc.c',
  'hide.c',
  'home.c',
  'own_rights.c',
  'pending.c',
  'plan.c',
  'prepare.c',
  'seed.c',
  'store.c',
)

subdir('git')
subdir('mirror')
subdir('secrets')
subdir('changeset')
subdir('review')
subdir('apply')
subdir('checkpoint')
subdir('sync')
