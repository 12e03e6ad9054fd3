core_sources += files(
  'kernel.c',
  'kernel_source.c',
  'microvm.c',
  'prepare.c',
  'snapshot.c',
  'store.c',
)
