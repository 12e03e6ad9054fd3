/*
 * Running the user's git as a confined helper (lib/os/program.h). It has no network, runs no hook,
 * writes only where it is told to, and unless it is to run filters it cannot start a process.
 * So nothing that a repository names is ever run with the right to change that repository.
 */
#pragma once

#include "lib/base/strv.h"
#include "lib/os/program.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Where git works. All paths are absolute, and any member may be left out. */
struct git {
    const char *folder;          /* its git folder; without one, it looks around `work_tree` */
    const char *work_tree;       /* also its working directory */
    const char *objects;         /* where new objects go, in place of the folder's own */
    const char *borrowed[3];     /* further folders of objects to read */
    const char *index;           /* in place of the folder's own */
    const char *writable[2];     /* the folders in which it may change anything */
    const struct strv *settings; /* KEY=VALUE, which outrank all files */
    bool is_own;                 /* the folder is motte's, so the user's settings do not apply */
    bool runs_filters;
    int lock; /* a descriptor that it holds until it ends, or 0 */
};

struct git_call {
    const char *const *words;
    const struct strv *input; /* records for its stdin, or NULL */
    struct strv *output;      /* gains the records that it prints; or NULL */
    bool ends_in_nul;         /* each record does, and not in a newline */
    int input_fd, output_fd;  /* in place of those two, or 0 */
    bool allows_status_1;     /* status 1 is an answer, and is returned */
};

/* On failure, the error message quotes git's. */
int git_run(const struct git *git, const struct git_call *call);

/* The first line that git prints, as a new string. */
int git_line(const struct git *git, const char *const words[], char **line);

/* For output that is read as it comes, from helper->output. */
int git_start(const struct git *git, const struct git_call *call, struct helper *helper);
int git_finish(const struct git_call *call, struct helper *helper);

/* Lets git_program search PATH, except in `workspace`, where a box's files are applied. */
void git_search_path(const char *workspace);

/* The real path of the first git on PATH that is no script, or else of the system's; or NULL. */
const char *git_program(void);

/* Adds the variables that say where the user's own settings are. */
void git_add_environment(struct strv *env);

/* Adds those that put git in the place that `git` describes. */
void git_add_place(const struct git *git, struct strv *env);

/* The nearest folder at or above `path` that has a `.git`, as a new string; or NULL. */
char *git_top(const char *path);
