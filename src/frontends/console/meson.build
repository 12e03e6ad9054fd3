core_sources += files(
  'answer.c',
  'approvals.c',
  'broker.c',
  'calls.c',
  'record_feed.c',
  'run_feed.c',
  'screen.c',
)

console_page = custom_target(
  input: files(
    'page/api.js',
    'page/changes.js',
    'page/dom.js',
    'page/icon.svg',
    'page/index.html',
    'page/main.js',
    'page/overview.js',
    'page/patch.js',
    'page/record.js',
    'page/requests.js',
    'page/run.js',
    'page/screen.js',
    'page/store.js',
    'page/style.css',
  ),
  output: 'console_page.c', capture: true,
  command: [find_program(meson.project_source_root() / 'scripts/embed-texts'), '@INPUT@'],
)
console_unit_sources = files('admission.c')
helpers += {'motte-console': {
  'sources': [console_unit_sources, console_page, files('page.c', 'server.c')],
  'dependencies': [jansson, nettle, llhttp],
}}
