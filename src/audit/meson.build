core_sources += files('reader.c', 'record.c', 'redact.c')
