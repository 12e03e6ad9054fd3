core_sources += files(
  'confirm.c',
  'driver.c',
  'input.c',
  'picture.c',
  'remote.c',
  'screen_request.c',
  'screen_server.c',
  'screen_session.c',
  'screenshot.c',
  'tools.c',
)
