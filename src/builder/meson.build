core_sources += files(
  'internal_box.c',
)
