core_sources += files(
  'describe.c',
  'diff.c',
  'discard.c',
  'hunks.c',
  'last_diff.c',
  'patch.c',
  'summary.c',
)
