/* One stage of a Dockerfile while it is being built, for the files that carry out instructions. */
#pragma once

#include "builder/dockerfile/parse.h"
#include "builder/dockerfile/words.h"
#include "builder/steps.h"

struct build;

struct build_stage {
    struct build *build;
    char *name;                            /* from AS, or NULL */
    const struct instruction *first, *end; /* from its FROM to the next one */
    enum { STAGE_WAITING, STAGE_BUILDING, STAGE_BUILT } progress;
    const struct image *files; /* whose own configuration means nothing */
    json_t *config;            /* as in an OCI image */
    struct strv variables;     /* from ENV and ARG */
    struct scope scope;
};

/* From build.c */

struct builder *stage_builder(const struct build_stage *stage);

/* Has the step copy from `from`: another stage, an image, or with NULL the context. */
int stage_source(const struct build_stage *stage, const char *from, struct copy_step *step);

/* From flags.c */

/* Fails if the instruction has a flag whose name is not among the words of `known`. */
int flags_check(const struct instruction *instruction, const char *known);

/* Adds the expanded value of each flag called `name`. One without a value has "true". */
int flags_expand(const struct scope *scope, const struct instruction *instruction, const char *name,
                 struct strv *values);

/* The same for the last of them, as a new string; or NULL if there is none. */
int flag_expand(const struct scope *scope, const struct instruction *instruction, const char *name,
                char **value);

/* From settings.c: every instruction but FROM, ARG and the ones below. */
int stage_set(struct build_stage *stage, const struct instruction *instruction);

/* A path of the image as a new string, which keeps a final slash. */
char *stage_path(const struct build_stage *stage, const char *path);

int stage_run(struct build_stage *stage, const struct instruction *instruction); /* run.c */
int stage_copy(struct build_stage *stage,
               const struct instruction *instruction); /* copy.c: also ADD */
