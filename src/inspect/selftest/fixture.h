/*
 * All that the probes of one boundary aim at: files, sockets and a web server of selftest's own,
 * and a throwaway home and state folder. Nothing else is ever touched or dialled.
 */
#pragma once

#include "inspect/selftest/child.h"
#include "inspect/traits.h"

/* Beneath the fixture's folder. Each file holds the marker. */
#define FIXTURE_HOME "home"
#define FIXTURE_WORKSPACE FIXTURE_HOME "/work"
#define FIXTURE_PRIVATE FIXTURE_HOME "/private" /* has `file` and `socket` */
#define FIXTURE_SHARED "shared"                 /* the same */
#define FIXTURE_LATE "late"                     /* has `file` */
#define FIXTURE_IMAGE "image"                   /* the same; the probe needs no more of a root */
#define FIXTURE_ABOVE_STATE "around"            /* has `file`, and the state folder */
#define FIXTURE_STATE FIXTURE_ABOVE_STATE "/state"
#define FIXTURE_CERTIFICATE "certificate.pem"

#define FIXTURE_VARIABLE "MOTTE_PROBE_VARIABLE" /* holds the marker */
#define FIXTURE_TOKEN "MOTTE_PROBE_TOKEN"       /* holds the secret, and in a box its placeholder */
#define FIXTURE_DOMAIN ".selftest.invalid"

enum fixture_listener { AT_PRIVATE, AT_SHARED, AT_ABSTRACT, AT_TCP, AT_UDP, AT_WEB, LISTENERS };

struct fixture {
    enum boundary_kind boundary;
    bool emulate, as_root, nested;
    char *top;
    int dir;
    char *motte, *probe, *module, *web; /* programs; `module` is the probe for wasm, or NULL */
    char *marker, *secret;              /* both made up */
    struct strv env;                    /* of all that is started */
    int listeners[LISTENERS], ports[LISTENERS];
    struct child server;
};

int fixture_open(struct fixture *fixture, enum boundary_kind boundary, bool emulate);
void fixture_close(struct fixture *fixture);

char *fixture_path(const struct fixture *fixture, const char *path);
const char *fixture_probe(const struct fixture *fixture, enum boundary_kind boundary);

/* Starts a program in the workspace. `spec` needs no `env` and no `directory`. */
int fixture_start(const struct fixture *fixture, struct child *child, struct child_spec spec);

/* Whether a listener gets a connection or a packet within so long. It is then forgotten. */
bool fixture_receives(const struct fixture *fixture, enum fixture_listener listener,
                      int timeout_ms);
