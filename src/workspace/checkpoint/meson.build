core_sources += files(
  'applied.c',
  'base.c',
  'crossing.c',
  'derived.c',
  'finish.c',
  'history.c',
  'rewind.c',
  'summary.c',
  'thin.c',
)
