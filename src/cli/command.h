/* A subcommand as a table entry. Parsing and --help both read these tables. */
#pragma once

#include "state/run.h"

struct flag {
    const char *name;  /* without the dashes */
    char letter;       /* or 0 */
    const char *value; /* the value's name in help, or NULL for a switch */
    const char *help;
    const char *key; /* the policy key that it sets, if any */
};

struct given_flag {
    const struct flag *flag;
    const char *value; /* "" for a switch */
};

struct arguments {
    struct given_flag *flags; /* in the order given */
    size_t flag_count;
    char **words; /* the rest, NULL-ended */
    size_t word_count;
};

struct command {
    const char *name;
    const char *usage; /* what follows the name */
    const char *summary;
    const char *details;      /* for --help: more words, and examples */
    const struct flag *flags; /* ends in an entry with no name; or NULL */
    size_t min_words, max_words;
    bool runs_program;     /* the first word ends motte's own flags */
    bool names_box;        /* or then the second */
    bool needs_running;    /* its RUN must still be going */
    bool takes_checkpoint; /* its RUN may be RUN@NAME */
    /* Returns the exit status, or -1 with an error for main to print. */
    int (*main)(const struct arguments *arguments);
};

extern const struct flag common_flags[];

/* The last value given for a flag, or NULL. */
const char *flag_value(const struct arguments *arguments, const char *name);

/* Parses the arguments after the command's name, and runs it. Returns the exit status. */
int command_main(const struct command *command, int argc, char **argv);

/* The working directory as a new string, or NULL with an error. */
char *current_workspace(void);

/* Opens the state folder and the run that the user calls `name`, recovered if it was killed. */
int open_named_run(const char *name, struct state *state, struct run *run);

/* The same, where `name` may also be RUN@CHECKPOINT. */
int open_named_changes(const char *name, struct state *state, struct run *run);

/* Whether the user said `last`, and that run has nothing pending: they may mean an earlier one. */
bool is_idle_last(const char *name, const struct run *run);

/* If `name` is a long-lived box that was reset or started before, says which run is left out. */
void mention_earlier_run(const char *name, const struct state *state, const struct run *run);
