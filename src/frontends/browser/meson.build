core_sources += files('download_copy.c', 'launch.c')

browser_unit_sources = files('admission.c', 'devtools.c')
browser_page_sources = files(
  'command.c',
  'held.c',
  'input_record.c',
  'notice.c',
  'page.c',
  'page_write.c',
  'reattach.c',
  'session.c',
  'takeover.c',
)
helpers += {'motte-browser': {
  'sources': [browser_unit_sources, browser_page_sources, files(
    'agent.c',
    'chromium.c',
    'download.c',
    'live.c',
    'main.c',
    'person_input.c',
  )],
  'dependencies': [core_libraries, llhttp],
}}
