/* A settings file as a JSON object, and back. Pure. Comments are lost, with any token in them. */
#pragma once

#include "policy/dotfiles.h"

/* JSON may have comments and trailing commas. NULL, with an error that quotes nothing. */
json_t *syntax_read(enum dotfile_syntax syntax, const char *text);

char *syntax_write(enum dotfile_syntax syntax, json_t *document);
