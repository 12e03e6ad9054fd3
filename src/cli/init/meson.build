init_sources = files(
  'dev_container.c',
  'dev_values.c',
  'draft.c',
  'findings.c',
  'project.c',
  'sandboxes.c',
  'setup_files.c',
)
