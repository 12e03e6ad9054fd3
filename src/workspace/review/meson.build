core_sources += files(
  'describe.c',
  'diff.c',
  'hunks.c',
  'last_diff.c',
  'patch.c',
  'summary.c',
)
