core_sources += files(
  'gather.c',
  'page.c',
)
core_sources += custom_target(
  input: files('report.css', 'report.js'), output: 'report_texts.c', capture: true,
  command: [find_program(meson.project_source_root() / 'scripts/embed-texts'), '@INPUT@'],
)
