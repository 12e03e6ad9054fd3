core_sources += files(
  'actions.c',
  'advice.c',
  'box.c',
  'conclude.c',
  'control.c',
  'copy_up.c',
  'events.c',
  'notices.c',
  'pause.c',
  'programs_seen.c',
  'recent_programs.c',
  'root_advice.c',
  'supervisor.c',
  'toolchain.c',
  'workspace_server.c',
)

subdir('secrets')
subdir('plan')
subdir('network')
subdir('approvals')
subdir('grants')
subdir('tools')
subdir('daemon')
