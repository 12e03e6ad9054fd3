llhttp = dependency('libllhttp', required: false)
if not llhttp.found()
  # Debian 12 has only its sources, in node-llhttp.
  llhttp_includes = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(
    include_directories: llhttp_includes,
    link_with: static_library(
      'llhttp', '/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c',
      include_directories: llhttp_includes, c_args: ['-DLLHTTP_STRICT_MODE=1', '-w'],
    ),
  )
endif

gateway_libraries = [dependency('openssl', version: '>= 3'), dependency('zlib'), llhttp]
gateway_main = files('main.c')
gateway_sources = files(
  # the process
  'config.c', 'confine.c', 'loop.c', 'report.c',
  # the box's network
  'dns.c', 'doors.c', 'front.c', 'names.c', 'refusals.c',
  # connections
  'buffer.c', 'connection.c', 'dial.c', 'hello.c', 'resolve.c', 'tls.c', 'tunnel.c', 'wire.c',
  # requests
  'exchange.c', 'exchange_tokens.c', 'exchange_websocket.c', 'http.c', 'notice.c', 'reply.c', 'request.c', 'websocket.c',
  # approvals and grants
  'amended.c', 'ask.c', 'caution.c', 'excerpt.c', 'parts.c',
  # secrets
  'broker.c', 'cookies.c', 'credential.c', 'form.c', 'jar.c', 'packed.c', 'password.c', 'scrub.c', 'target.c',
  # logins
  'greeting.c', 'issue.c', 'login.c',
)
