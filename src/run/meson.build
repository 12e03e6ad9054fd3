core_sources += files('recover.c')
