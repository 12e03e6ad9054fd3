core_sources += files(
  'act.c',
  'confirm.c',
  'driver.c',
  'input.c',
  'picture.c',
  'remote.c',
  'screen_server.c',
  'screen_session.c',
  'screenshot.c',
  'tools.c',
)
