core_sources += files(
  'axes.c',
  'leak.c',
  'leaks_credentials.c',
  'leaks_data.c',
  'leaks_host.c',
  'leaks_network.c',
  'needs.c',
  'print.c',
  'profile.c',
  'subject.c',
  'threat.c',
)
