/* Gives up all that the gateway does not need, before it reads a byte from the box or the network.
 */
#pragma once

int confine_gateway(void);
