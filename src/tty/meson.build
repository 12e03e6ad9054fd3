tty_sources = files('job.c', 'pipes.c', 'relay.c', 'terminal.c')
core_sources += tty_sources
