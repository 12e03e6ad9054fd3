/*
 * All that the probes of one boundary aim at: files, sockets and a web server of selftest's own,
 * and a throwaway home and state folder. Nothing else is ever touched or dialled.
 */
#pragma once

#include "inspect/selftest/child.h"
#include "inspect/traits.h"

/* Beneath the lab's folder. Each file holds the marker. */
#define LAB_HOME "home"
#define LAB_WORKSPACE LAB_HOME "/work"
#define LAB_PRIVATE LAB_HOME "/private" /* has `file` and `socket` */
#define LAB_SHARED "shared"             /* the same */
#define LAB_LATE "late"                 /* has `file` */
#define LAB_AROUND "around"             /* has `file`, and the state folder */
#define LAB_STATE LAB_AROUND "/state"
#define LAB_CERTIFICATE "certificate.pem"

#define LAB_VARIABLE "MOTTE_PROBE_VARIABLE" /* holds the marker */
#define LAB_TOKEN "MOTTE_PROBE_TOKEN"       /* holds the secret, and in a box its placeholder */
#define LAB_DOMAIN ".selftest.invalid"

enum lab_listener { AT_PRIVATE, AT_SHARED, AT_ABSTRACT, AT_TCP, AT_UDP, AT_WEB, LISTENERS };

struct lab {
    enum boundary_kind boundary;
    bool emulate;
    char *top;
    int dir;
    char *motte, *probe, *module, *web; /* programs; `module` is the probe for wasm, or NULL */
    char *marker, *secret;              /* both made up */
    struct strv env;                    /* of all that is started */
    int listeners[LISTENERS], ports[LISTENERS];
    struct child server;
};

int lab_open(struct lab *lab, enum boundary_kind boundary, bool emulate);
void lab_close(struct lab *lab);

char *lab_path(const struct lab *lab, const char *path);
const char *lab_probe(const struct lab *lab, enum boundary_kind boundary);

/* Starts a program in the workspace. `spec` needs no `env` and no `directory`. */
int lab_start(const struct lab *lab, struct child *child, struct child_spec spec);

/* Whether a listener gets a connection or a packet within so long. It is then forgotten. */
bool lab_hears(const struct lab *lab, enum lab_listener listener, int timeout_ms);
