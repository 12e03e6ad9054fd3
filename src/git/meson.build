core_sources += files('program.c', 'settings.c')
