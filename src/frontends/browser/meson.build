core_sources += files('launch.c')

browser_unit_sources = files('admission.c', 'devtools.c')
browser_page_sources = files('input_record.c', 'page.c')
helpers += {'motte-browser': {
  'sources': [browser_unit_sources, browser_page_sources, files(
    'agent.c',
    'chromium.c',
    'download.c',
    'main.c',
  )],
  'dependencies': [core_libraries, llhttp],
}}
