core_sources += files(
  'credentials.c',
  'home_files.c',
  'home_login.c',
  'logins.c',
  'source.c',
)
