core_sources += files(
  'conflicts.c',
  'denied.c',
  'hint.c',
  'shared_hosts.c',
  'stale_rules.c',
  'suggestion.c',
  'uses.c',
)
