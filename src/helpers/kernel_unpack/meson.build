helpers += {'motte-microvm-unpack': {
  'sources': files('main.c'),
  'dependencies': [libarchive],
}}
