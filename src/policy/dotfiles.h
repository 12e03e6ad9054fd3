/* `filesystem.dotfiles`: which of the user's own files a box gets. dotfiles/ brings them in. */
#pragma once

#include "lib/base/json.h"

/* A key path has the names of nested members, with dots between them. */
struct dotfile {
    char *path;             /* in the box's home */
    struct strv from;       /* in the user's, in order of preference; empty for the same path */
    struct strv omit;       /* key paths */
    struct strv servers;    /* key paths of tables of MCP servers */
    struct strv merge;      /* key paths; if there are any, the file is the box's own */
    json_t *defaults, *set; /* objects, or NULL */
    char *append;           /* or NULL */
};

struct dotfiles {
    struct dotfile *items;
    size_t count;
};

enum dotfile_syntax { DOTFILE_TEXT, DOTFILE_JSON, DOTFILE_TOML };

enum dotfile_syntax dotfile_syntax_of(const char *path);
