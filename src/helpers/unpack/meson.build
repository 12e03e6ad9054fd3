helpers += {'motte-unpack': {
  'sources': files(
    'folder.c',
    'layout.c',
    'main.c',
    'tar.c',
    'tree.c',
  ),
  'dependencies': [libarchive, jansson, nettle, zlib],
}}
