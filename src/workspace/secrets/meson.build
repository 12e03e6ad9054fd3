core_sources += files(
  'checked.c',
  'mask.c',
  'recognise.c',
  'scan.c',
  'slots.c',
  'tracking.c',
)
