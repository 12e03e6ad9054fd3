core_sources += files(
  'clean_cache.c',
  'mask.c',
  'recognise.c',
  'scan.c',
  'spans.c',
)
