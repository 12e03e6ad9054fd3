core_sources += files(
  'format.c',
  'machine.c',
  'traits.c',
)

subdir('suggest')
subdir('explain')
subdir('selftest')
subdir('report')
