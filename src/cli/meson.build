cli_sources = files(
  'command.c',
  'complete.c',
  'main.c',
  'manual.c',
  # running
  'job.c',
  'offer.c',
  'policy_flags.c',
  'result.c',
  'run.c',
  'runs.c',
  # long-lived boxes
  'cp.c',
  'exec.c',
  'mcp.c',
  'ps.c',
  'serve.c',
  'start.c',
  'stop.c',
  # screens
  'browser.c',
  'desktop.c',
  'screen.c',
  # changes
  'apply.c',
  'diff.c',
  'discard.c',
  # oversight
  'attend.c',
  'grant.c',
  'requests.c',
  # the record
  'log.c',
  'report.c',
  'undo.c',
  'verify.c',
  # policy
  'check.c',
  'explain.c',
  'findings_project.c',
  'findings_user.c',
  'index_url.c',
  'init.c',
  'presets.c',
  'suggest.c',
  # upkeep
  'gc.c',
  'homes.c',
  'logins.c',
  'prepare.c',
  'selftest.c',
  'doctor.c',
)
