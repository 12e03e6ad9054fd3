/* A Dockerfile as a list of instructions, before any variable is filled in. This is pure. */
#pragma once

#include "lib/base/strv.h"

enum { DOCKERFILE_BYTES_MAX = 1 << 20, INSTRUCTIONS_MAX = 2048, HEREDOCS_MAX = 64 };

// clang-format off
#define KEYWORDS(X) \
    X(ADD) X(ARG) X(CMD) X(COPY) X(ENTRYPOINT) X(ENV) X(EXPOSE) X(FROM) X(HEALTHCHECK) X(LABEL) \
    X(MAINTAINER) X(ONBUILD) X(RUN) X(SHELL) X(STOPSIGNAL) X(USER) X(VOLUME) X(WORKDIR)
// clang-format on

#define KEYWORD_VALUE(name) KEYWORD_##name,
enum keyword { KEYWORDS(KEYWORD_VALUE) KEYWORD_COUNT };

struct heredoc {
    char *word; /* that opens it, such as <<-"EOF" */
    char *name, *text;
    bool is_quoted; /* so that its variables are left alone */
};

struct instruction {
    enum keyword keyword;
    size_t line;
    char *source;      /* all of it on one line, without its heredocs */
    struct strv flags; /* those that come first, without their dashes */
    const char *text;  /* the rest of `source` */
    bool is_list;      /* the text is a JSON list of strings */
    struct strv words; /* the items of that list, or else the text's words with their quotes */
    struct {
        struct heredoc *items;
        size_t count;
    } heredocs;
};

struct dockerfile {
    char escape;
    struct instruction *items;
    size_t count;
};

#define AUTO_DOCKERFILE SCOPED(dockerfile_free)

/* An error starts with `name` and a line number. The caller frees `file` in either case. */
int dockerfile_parse(const char *name, const char *text, size_t length, struct dockerfile *file);
void dockerfile_free(struct dockerfile *file);

/* The instruction from `start` in its source on, with its heredocs, as a new string. */
char *instruction_text(const struct instruction *instruction, const char *start);
