core_sources += files('config.c', 'installation.c', 'program.c', 'settings.c')
