core_sources += files(
  'box_call.c',
  'cell.c',
  'sandbox.c',
  'setting.c',
  'tools_changes.c',
  'tools_checkpoints.c',
  'tools_files.c',
  'tools_read.c',
  'tools_run.c',
)
