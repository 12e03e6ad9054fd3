core_sources += files('process.c')
