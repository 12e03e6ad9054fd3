core_sources += files(
  'container.c',
  'image_root.c',
  'isolate.c',
  'live_change.c',
  'mounts.c',
  'nesting.c',
  'network.c',
  'overlay.c',
  'refusal.c',
  'whiteouts.c',
)
