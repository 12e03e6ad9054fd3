serve_unit_sources = files(
  'config.c',
  'config_keys.c',
  'narrowing.c',
)
helpers += {'motte-serve': {
  'sources': [serve_unit_sources, files(
    'api.c',
    'commands.c',
    'file_call.c',
    'files.c',
    'launcher.c',
    'main.c',
    'message.c',
    'metrics.c',
    'peer.c',
    'process.c',
    'reply.c',
    'retention.c',
    'routes.c',
    'sandbox.c',
    'sandbox_call.c',
    'template.c',
    'upload.c',
  )],
  'dependencies': [core_libraries, zlib, llhttp],
}}
