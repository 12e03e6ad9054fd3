core_sources += files(
  'control.c',
  'login.c',
  'long_lived_box.c',
  'run.c',
  'space.c',
  'state.c',
)
