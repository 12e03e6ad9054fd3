core_sources += files('launch.c')

# The tests have the gateway's buffers and HTTP reader already.
browser_unit_sources = files('devtools.c', 'websocket.c')

more_helpers += {'motte-browser': {
  'sources': browser_unit_sources + files(
    'agent.c', 'chromium.c', 'download.c', 'main.c', 'page.c', 'trail.c',
    '../gateway/buffer.c', '../gateway/http.c', '../serve/listener.c',
  ),
  'dependencies': libraries + llhttp,
  'core': true,
}}
