core_sources += files(
  'aws_formats.c',
  'aws_source.c',
  'credentials.c',
  'databases.c',
  'home_files.c',
  'home_login.c',
  'home_settings.c',
  'logins.c',
  'refresh.c',
  'source.c',
)
