core_sources += files(
  'attempt.c', 'denials.c', 'phrase.c', 'phrase_header.c', 'words.c',
  'reader.c', 'record.c', 'redact.c', 'render.c', 'request.c', 'verify.c',
  'action.c', 'arriving.c', 'kept.c', 'secret_set.c', 'typing.c',
  # allowlists
  'mend.c', 'needs.c', 'recorded.c', 'rot.c', 'suggestion.c', 'tenancy.c', 'uses.c',
)
