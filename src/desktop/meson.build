core_sources += files(
  # with no box
  'gesture.c',
  'picture.c',
  'portrait.c',
  # the process that owns the screen
  'act.c',
  'confirm.c',
  'driver.c',
  'operator.c',
  'station.c',
  # its clients
  'remote.c',
  'tools.c',
)

# Each on its own, so that nothing else loads libpng or Xlib.
more_helpers += {
  'motte-png': {'sources': [files('png_main.c'), base_sources], 'dependencies': [dependency('libpng')]},
  'motte-x11': {
    'sources': [files('x11_focus.c', 'x11_keys.c', 'x11_main.c'), base_sources],
    'dependencies': [dependency('x11'), dependency('xtst')],
  },
}
