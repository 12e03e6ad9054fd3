core_sources += files(
  'commit.c',
  'config.c',
  'folder.c',
  'installation.c',
  'listing.c',
  'objects.c',
  'program.c',
  'refs.c',
  'settings.c',
)
