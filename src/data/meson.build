data_unit_sources = files(
  'fault.c', 'grouping.c', 'names.c', 'query.c', 'rows.c', 'statement.c', 'target.c',
)

# On its own, so that nothing else loads SQLite or libpq.
more_helpers += {'motte-data': {
  'sources': [
    data_unit_sources,
    files('answer.c', 'confine.c', 'main.c', 'postgres.c', 'source.c', 'sqlite.c', 'visit.c'),
    files('../gateway/buffer.c', '../gateway/http.c'),
  ],
  'dependencies': [dependency('sqlite3', version: '>= 3.30'), dependency('libpq'), llhttp, common_libraries],
  'core': true,
}}
