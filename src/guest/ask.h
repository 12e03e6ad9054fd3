/* motte-ask, which is this same program under another name: how an agent asks for more. */
#pragma once

/* Makes the socket on which the supervisor hears it. */
int desk_open(void);

int ask_main(int argc, char **argv);
