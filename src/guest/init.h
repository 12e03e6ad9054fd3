#pragma once

/* Only for process 1 of a container. */
__attribute__((noreturn)) void guest_main(void);
