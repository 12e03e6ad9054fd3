lib_sources += files(
  'machine.c',
)
