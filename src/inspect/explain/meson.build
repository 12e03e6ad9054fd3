core_sources += files(
  'axes.c',
  'box_info.c',
  'leak.c',
  'leaks_credentials.c',
  'leaks_data.c',
  'leaks_host.c',
  'leaks_network.c',
  'print.c',
  'profile.c',
  'requirements.c',
  'threat.c',
)
