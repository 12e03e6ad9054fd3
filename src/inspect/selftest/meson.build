core_sources += files(
  'cases_authority.c',
  'cases_files.c',
  'cases_limits.c',
  'cases_network.c',
  'cases_visibility.c',
  'child.c',
  'fixture.c',
  'scenarios.c',
  'selftest.c',
  'table.c',
  'test_box.c',
  'test_case.c',
)
