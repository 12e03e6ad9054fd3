route_unit_sources = files(
  'choice.c',
  'destination.c',
  'heads.c',
  'listing.c',
)
helpers += {'motte-route': {
  'sources': [route_unit_sources, files(
    'answer.c',
    'backends.c',
    'caller.c',
    'forwarding.c',
    'link.c',
    'main.c',
    'names.c',
    'routing.c',
    'status.c',
    'wire.c',
  )],
  'dependencies': [jansson, nettle, llhttp, openssl],
}}
