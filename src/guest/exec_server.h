/* The two ways to start an exec server. See lib/proto/exec_server.h. */
#pragma once

/* As the command of a long-lived box. Serves until the transport ends, and returns an exit status.
 */
int exec_server_main(void);

/*
 * Beside another command, as a child of the process that started that command. It takes
 * `transport`, and reports a failure only there. `enter_box` runs in the child, and must give it
 * all the confinement that the command got after its fork.
 */
void exec_server_start(int transport, int (*enter_box)(void *context), void *context);
