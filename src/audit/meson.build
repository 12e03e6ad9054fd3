core_sources += files('phrase.c', 'reader.c', 'record.c', 'redact.c', 'render.c', 'verify.c')
