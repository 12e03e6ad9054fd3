core_sources += files(
  'gvisor.c',
)
