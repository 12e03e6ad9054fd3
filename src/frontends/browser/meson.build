core_sources += files('launch.c')

browser_unit_sources = files('admission.c', 'devtools.c')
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
