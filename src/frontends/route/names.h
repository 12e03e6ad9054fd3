/* The addresses that each --server stands for. */
#pragma once

#include "lib/net/address.h"

int server_names_add(const char *host_and_port);
bool server_names_are_addresses(void);

/*
 * Calls `found` with each address that the names have now, and asks the resolver again for the next
 * call. It blocks only if it `waits`. A name keeps its addresses while the resolver fails.
 */
void server_names_visit(void (*found)(const union socket_address *address), bool waits);
