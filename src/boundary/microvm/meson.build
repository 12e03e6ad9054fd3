core_sources += files(
  'kernel.c',
  'microvm.c',
  'prepare.c',
  'snapshot.c',
  'store.c',
)
