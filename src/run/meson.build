core_sources += files(
  'advice.c', 'conclude.c', 'environment.c', 'image.c', 'launch.c', 'plan.c', 'recover.c', 'session.c',
  'file_events.c', 'git.c', 'lifts.c', 'supervise.c',
  # tools
  'advice_tool.c', 'calls.c', 'deputy.c', 'kit.c', 'liaison.c', 'ssh_agent.c',
  # oversight
  'actions.c', 'approvals.c', 'approver.c', 'control.c', 'desk.c', 'screenshot.c', 'oversight.c', 'prompt.c', 'widen.c',
  'widen_network.c', 'widen_path.c',
  # logins in a kept home
  'home_files.c', 'home_login.c',
  # data
  'data.c', 'databases.c',
  # the network
  'briefing.c', 'credentials.c', 'gateway.c', 'keystore.c', 'logins.c', 'publish.c', 'source.c', 'trust.c',
)
