cli_sources = files(
  'command.c',
  'main.c',
  # running
  'offer.c',
  'result.c',
  'run.c',
  'runs.c',
  # changes
  'apply.c',
  'diff.c',
  'discard.c',
  # the record
  'log.c',
  'verify.c',
  # policy
  'check.c',
  'suggest.c',
  # upkeep
  'gc.c',
  'homes.c',
  'doctor.c',
)
