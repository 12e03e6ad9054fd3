core_sources += files(
  'cgroup.c',
  'cgroupfs.c',
  'disk_reserve.c',
  'quota.c',
  'systemd.c',
  'usage.c',
  'watchdog.c',
)
