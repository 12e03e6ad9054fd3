core_sources += custom_target(
  input: files(
    'bash_kernel.py',
    'cell.py',
    'charts.py',
    'context.py',
    'formats.py',
    'jupyter_kernel.py',
    'kernel.py',
    'launch.py',
    'python_kernel.py',
    'server.py',
  ),
  output: 'interpreter_sources.c', capture: true,
  command: [find_program(meson.project_source_root() / 'scripts/embed-interpreter.py'), '@INPUT@'],
)
