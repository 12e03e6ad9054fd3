helpers += {'motte-x11': {
  'sources': files(
    'keys.c',
    'main.c',
    'ping.c',
    'window_manager.c',
  ),
  'dependencies': [dependency('x11'), dependency('xtst')],
}}
