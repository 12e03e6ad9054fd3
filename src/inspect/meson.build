core_sources += files(
  'checkpoints.c', 'format.c',
  'machine.c',
  'traits.c',
)

subdir('suggest')
subdir('explain')
subdir('selftest')
subdir('report')
