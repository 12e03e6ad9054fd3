lib_sources += files(
  'machine.c',
  'monitor.c',
  'qemu.c',
  'scratch_disk.c',
)
