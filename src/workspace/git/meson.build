core_sources += files(
  'alternates.c',
  'commit.c',
  'config.c',
  'folder.c',
  'gitlink.c',
  'installation.c',
  'listing.c',
  'objects.c',
  'program.c',
  'refs.c',
  'settings.c',
  'tracked.c',
)
