lib_sources += files(
  'address.c',
  'certificate.c',
  'decision.c',
  'host.c',
  'local_user.c',
  'meaning.c',
  'proxy.c',
  'reason.c',
  'rules.c',
  'token.c',
  'url.c',
  'url_path.c',
)
