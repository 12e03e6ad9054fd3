# Each is a program of its own, so that only a run that needs its libraries loads them.
subdir('gateway')
subdir('data')
subdir('unpack')
subdir('kernel_unpack')
subdir('png')
subdir('probe_server')
