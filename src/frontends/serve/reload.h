/*
 * Reading the configuration again. The frontend can open no file, and what it says must not decide
 * a template. So the reloader reads and checks the files, starts helpers that have the result
 * (helpers.h), and sends the frontend their channels and its own part of the configuration.
 */
#pragma once

/* Returns when the frontend has gone. */
void reloader_main(int channel);

/* The rest is for the frontend. The first takes the channel to the reloader. */
int reload_open(int channel);
void reload_request(void);
void reload_close(void);
