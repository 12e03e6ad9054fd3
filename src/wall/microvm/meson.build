core_sources += files('kernel.c', 'machine.c', 'microvm.c', 'prepare.c', 'snapshot.c', 'store.c')

more_helpers += {
  'motte-microvm': {
    'sources': [
      files('launch_layout.c', 'launch_main.c', 'launch_news.c', 'launch_restore.c'),
      files('machine.c', '../../confine/landlock.c'), ferry_program_sources,
    ],
    'link_args': ['-static-pie'],
  },
  'motte-microvm-backlog.so': {'sources': files('backlog.c'), 'link_args': ['-shared']},
  'motte-microvm-init': {
    'sources': [
      files('guest_boot.c', 'guest_forward.c', 'guest_limits.c', 'guest_main.c', 'guest_root.c'),
      files('guest_usher.c', '../../box/memory.c', '../../box/observe.c'), ferry_program_sources,
    ],
    'link_args': ['-static-pie'],
  },
  'motte-microvm-unpack': {
    'sources': [files('unpack_main.c', '../../confine/landlock.c'), base_sources, filter_sources],
    'dependencies': [dependency('libarchive')],
  },
}
