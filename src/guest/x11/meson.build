helpers += {'motte-x11': {
  'sources': files(
    'focus.c',
    'keys.c',
    'main.c',
  ),
  'dependencies': [dependency('x11'), dependency('xtst')],
}}
