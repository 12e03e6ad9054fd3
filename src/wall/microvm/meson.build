core_sources += files('microvm.c')
