core_sources += files('launch.c')

browser_unit_sources = files('devtools.c', 'websocket.c')
helpers += {'motte-browser': {
  'sources': [browser_unit_sources, files(
    'agent.c',
    'chromium.c',
    'download.c',
    'input_record.c',
    'main.c',
    'page.c',
  )],
  'dependencies': [core_libraries, llhttp],
}}
