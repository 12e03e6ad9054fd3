core_sources += files(
  'hint.c',
  'needs.c',
  'shared_hosts.c',
  'stale_rules.c',
  'suggestion.c',
  'uses.c',
)
