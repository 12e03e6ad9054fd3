core_sources += files(
  'into_box.c',
  'live.c',
  'request.c',
  'scan.c',
  'scan_box.c',
  'scan_host.c',
  'server.c',
  'sides.c',
  'watch.c',
  'withhold.c',
)
