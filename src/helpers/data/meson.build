data_unit_sources = files(
  'fault.c',
  'query.c',
  'rows.c',
  'statement.c',
  'target.c',
)
helpers += {'motte-data': {
  'sources': [data_unit_sources, files(
    'answer.c',
    'confine.c',
    'connection.c',
    'main.c',
    'postgres.c',
    'source.c',
    'sqlite.c',
  )],
  'dependencies': [dependency('sqlite3', version: '>= 3.30'), dependency('libpq'), jansson, nettle, llhttp],
}}
