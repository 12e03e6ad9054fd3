core_sources += files(
  'disk.c',
  'vm.c',
)
