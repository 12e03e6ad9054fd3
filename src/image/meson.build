core_sources += files('fingerprint.c', 'image.c', 'unpacker.c')

# On its own, so that the supervisor never loads libarchive.
more_helpers += {'motte-unpack': {
  'sources': [
    files('folder.c', 'layout.c', 'main.c', 'tar.c', 'tree.c'),
    files('../base/hash.c', '../base/json.c', '../confine/landlock.c'), base_sources, filter_sources,
  ],
  'dependencies': [dependency('libarchive'), dependency('jansson'), dependency('nettle'), dependency('zlib')],
}}
