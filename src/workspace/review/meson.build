core_sources += files(
  'describe.c',
  'diff.c',
  'diff_git.c',
  'discard.c',
  'hunks.c',
  'patch.c',
  'shown.c',
  'summary.c',
)
