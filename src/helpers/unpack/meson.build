helpers += {'motte-unpack': {
  'sources': files(
    'check.c',
    'folder.c',
    'layout.c',
    'main.c',
    'tar.c',
    'tree.c',
  ),
  'dependencies': [libarchive, jansson, nettle, zlib],
}}

helpers += {'motte-copy': {
  'sources': files('copy.c', 'tar.c', 'tree.c'),
  'dependencies': [libarchive, jansson, nettle],
}}
