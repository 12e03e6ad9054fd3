/* One table says which requests there are, and what each must show before its body is read. */
#pragma once

#include "frontends/serve/peer.h"

#define ACCESS_TOKEN_FIELD "X-Access-Token"
#define TRAFFIC_TOKEN_FIELD "E2b-Traffic-Access-Token"

/* With the head: finds the route, the tenant and the box, or fails. */
int routes_admit(struct peer *peer);

/* For a route's own check. Both count the request toward its tenant's limit, or fail. */
int routes_check_key(struct peer *peer);
int routes_set_tenant(struct peer *peer, struct tenant *tenant);

size_t routes_requests_max(void); /* for each tenant */

/* Whether Host is the loopback, an address or in the server's domain, and so no other site's name.
 */
bool routes_host_is_ours(const struct peer *peer);

size_t routes_body_limit(const struct peer *peer); /* 0 if the handler reads the body itself */
int routes_check_size(struct peer *peer, uint64_t size);

/* Whether it has shown a key, and not the token of a sandbox. */
bool routes_is_for_api(const struct peer *peer);

/* With the body. */
int routes_handle(struct peer *peer);

void routes_resume(struct peer *peer); /* the client was behind, and has read some */
void routes_release(struct peer *peer);
