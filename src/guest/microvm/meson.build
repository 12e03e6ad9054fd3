microvm_fuzz_sources = files('launcher_memory.c', 'launcher_monitor.c', 'launcher_reports.c')
helpers += {'motte-microvm': {
  'sources': files(
    'launcher_main.c',
    'launcher_memory.c',
    'launcher_monitor.c',
    'launcher_ports.c',
    'launcher_reports.c',
    'launcher_restore.c',
    'launcher_root.c',
  ),
  'link_args': ['-static-pie'],
}}
helpers += {'motte-microvm-init': {
  'sources': files(
    'init_agent.c',
    'init_boot.c',
    'init_disk.c',
    'init_forward.c',
    'init_limits.c',
    'init_main.c',
    'init_root.c',
    'init_session.c',
    'init_view.c',
  ),
  'link_args': ['-static-pie'],
}}
helpers += {'motte-microvm-backlog.so': {
  'sources': files('backlog.c'),
  'link_args': ['-shared'],
}}
helpers += {'motte-microvm-root.so': {
  'sources': files('whole_root.c'),
  'link_args': ['-shared'],
}}
helpers += {'motte-microvm-sparse.so': {
  'sources': files('sparse_memory.c'),
  'link_args': ['-shared'],
}}
