core_sources += files(
  # the protocol, for any tools
  'clip.c',
  'message.c',
  'rpc.c',
  'tool.c',
  'worker.c',
  # a session's box
  'chore.c',
  'hindrances.c',
  'lodging.c',
  'setting.c',
  'sortie.c',
  # the tools of `motte mcp`
  'sandbox.c',
  'tools_changes.c',
  'tools_files.c',
  'tools_read.c',
  'tools_run.c',
)
