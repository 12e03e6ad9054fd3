helpers += {'motte-png': {
  'sources': files('main.c'),
  'dependencies': [dependency('libpng')],
}}
