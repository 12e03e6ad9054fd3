core_sources += files(
  'child.c',
  'lab.c',
  'selftest.c',
  'setting.c',
  'subject.c',
  'table.c',
  'trial.c',
  'try_authority.c',
  'try_files.c',
  'try_limits.c',
  'try_network.c',
  'try_visibility.c',
)
