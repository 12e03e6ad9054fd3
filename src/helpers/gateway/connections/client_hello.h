/* The name that a TLS client asks for, read before any TLS library sees its bytes. Pure. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/host.h"

enum { TLS_HANDSHAKE = 0x16, CLIENT_HELLO_MAX = 32 << 10 };

/*
 * Returns 1 with the name, whose host is "" if there is none; 0 if more bytes are needed; or -1 if
 * the ClientHello is malformed.
 */
int client_hello_read(struct span start_of_stream, struct endpoint *name);
