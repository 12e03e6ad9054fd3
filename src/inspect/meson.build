core_sources += files(
  'machine.c',
  'prose.c',
  'traits.c',
)

subdir('suggest')
subdir('explain')
subdir('selftest')
subdir('report')
