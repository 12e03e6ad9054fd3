# The tests have the gateway's loop, buffers and HTTP reader already.
serve_unit_sources = files('config.c', 'config_keys.c', 'form.c', 'narrowing.c', 'query.c')

more_helpers += {'motte-serve': {
  'sources': serve_unit_sources + files(
    # the processes
    'janitor.c', 'launcher.c', 'listener.c', 'main.c',
    # requests
    'message.c', 'metrics.c', 'peer.c', 'reply.c', 'routes.c',
    # boxes
    'api.c', 'call.c', 'sandbox.c', 'template.c',
    # what is done in them
    'commands.c', 'errand.c', 'files.c', 'process.c', 'upload.c',
    '../gateway/buffer.c', '../gateway/http.c', '../gateway/loop.c',
  ),
  'dependencies': libraries + [dependency('zlib'), llhttp],
  'core': true,
}}
