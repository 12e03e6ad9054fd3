/* The name that a TLS client asks for, read before any TLS library sees its bytes. Pure. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/host.h"

enum { TLS_HANDSHAKE = 0x16, HELLO_MAX = 32 << 10 };

/* 1 with the name, whose host is "" if it has none; 0 if more must come; -1 if it is malformed. */
int hello_read(struct span start_of_stream, struct endpoint *name);
