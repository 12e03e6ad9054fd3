helpers += {'motte-probe-web': {
  'sources': files('main.c'),
  'dependencies': [openssl],
}}
