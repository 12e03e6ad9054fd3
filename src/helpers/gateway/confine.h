/* Drops all that the gateway does not need, before it reads any untrusted input. */
#pragma once

int confine_gateway(void);
