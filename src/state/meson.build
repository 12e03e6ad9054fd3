core_sources += files(
  'box_snapshot.c',
  'control.c',
  'login.c',
  'long_lived_box.c',
  'run.c',
  'saved.c',
  'space.c',
  'state.c',
)
