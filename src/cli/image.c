/* motte image */
#include "supervisor/plan/image.h"
#include "builder/pull.h"
#include "cli/commands.h"
#include "cli/image_build.h"
#include "cli/policy_flags.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

enum { SHORT_DIGEST = sizeof "sha256:" - 1 + 12 };

struct image_job {
    const struct arguments *arguments;
    char *const *words; /* after the subcommand */
    const struct state *state;
    const struct image_store *store;
};

static int pull_images(const struct image_job *job)
{
    AUTO_POLICY struct policy policy = {0};
    AUTO_FREE char *workspace = NULL;

    if (policy_from_flags(job->arguments, LIFETIME_PER_TASK, &workspace, &policy) < 0)
        return -1;
    for (char *const *name = job->words; *name; name++) {
        AUTO_IMAGE struct image *image = NULL;

        if (image_pull(&(struct pull_request){job->state, job->store, *name, &policy, workspace,
                                              .is_explicit = true},
                       &image) < 0)
            return -1;
        puts(image->digest);
    }
    return 0;
}

static int describe_images(const struct image_store *store, json_t *rows)
{
    AUTO_STRV struct strv names = {0};

    if (image_list_names(store, &names) < 0)
        return -1;
    STRV_FOREACH (name, &names) {
        AUTO_IMAGE struct image *image = NULL;

        if (image_open(store, name, &image) < 0)
            return -1;
        if (image)
            json_array_append_new(rows,
                                  json_pack("{ss ss ss sI sI}", "name", name, "digest",
                                            image->digest, "kind", json_word(image->facts, "kind"),
                                            "layers", (json_int_t)image->layers.count, "bytes",
                                            (json_int_t)image->bytes));
    }
    return 0;
}

static int list_images(const struct image_job *job)
{
    json_auto_t *rows = json_array();
    const json_t *row;
    size_t i;

    if (describe_images(job->store, rows) < 0)
        return -1;
    if (flag_value(job->arguments, "json")) {
        json_print(stdout, rows);
        return 0;
    }
    if (json_array_size(rows))
        printf("%-*s  %-8s  %10s  %s\n", SHORT_DIGEST, "DIGEST", "KIND", "SIZE", "NAME");
    else
        say("there are no named images; get one with `motte image pull NAME`");
    json_array_foreach (rows, i, row)
        printf("%.*s  %-8s  %10s  %s\n", SHORT_DIGEST, json_word(row, "digest"),
               json_word(row, "kind"),
               text_size((uint64_t)json_integer_value(json_object_get(row, "bytes"))).text,
               json_word(row, "name"));
    return 0;
}

static int remove_images(const struct image_job *job)
{
    struct image_gc gc = {0};
    size_t count = 0;

    for (; job->words[count]; count++)
        if ((image_remove_name(job->store, job->words[count])
                 ?: fail("there is no image '%s'; `motte image list` shows the names",
                         job->words[count])) < 0)
            return -1;
    if (image_store_sweep(job->store, &gc) < 0)
        return -1;
    say("removed %zu name%s, and freed %s", count, plural(count), text_size(gc.bytes_freed).text);
    if (!gc.bytes_freed && !gc.in_use)
        say_detail("another name or the build cache has its files; `motte gc --older-than 0s` "
                   "empties that cache");
    if (gc.in_use)
        say_detail("what a running box uses is left for `motte gc`");
    return 0;
}

static int build_image(const struct image_job *job)
{
    return image_build(job->arguments, *job->words, job->state);
}

static const struct image_subcommand {
    const char *name;
    size_t min_words, max_words;
    int (*run)(const struct image_job *job);
} subcommands[] = {
    {"pull", 1, SIZE_MAX, pull_images},
    {"build", 1, 1, build_image},
    {"list", 0, 0, list_images},
    {"remove", 1, SIZE_MAX, remove_images},
};

static int image_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_IMAGE_STORE struct image_store store = IMAGE_STORE_CLOSED;
    size_t count = arguments->word_count - 1;

    for (const struct image_subcommand *sub = subcommands; sub < subcommands + COUNT(subcommands);
         sub++)
        if (text_is(sub->name, *arguments->words) && count >= sub->min_words &&
            count <= sub->max_words)
            return state_open(&state) < 0 || images_open_store(&state, &store) < 0
                       ? -1
                       : sub->run(
                             &(struct image_job){arguments, arguments->words + 1, &state, &store});
    return fail("the usage is `motte image %s`", image_command.usage);
}

// clang-format off
static const struct flag flags[] = {
    {"policy", 'p', "POLICY", "use the rules of this policy file or preset; may be repeated"},
    {"allow", 0, "HOST[:PORT]", "let the box connect to this host too", "network.allow"},
    {"tunnel", 0, "HOST[:PORT]", "like --allow, but do not inspect TLS", "network.allow.tunnel"},
    {"tag", 't', "NAME", "give the image that is built this name; may be repeated"},
    {"file", 'f', "FILE", "build this Dockerfile (default: the one in FOLDER)"},
    {"target", 0, "STAGE", "build this stage of the Dockerfile (default: the last one)"},
    {"build-arg", 0, "NAME=VALUE", "give this value to an ARG of the Dockerfile", "setup.args"},
    {"hide", 0, "PATTERN", "keep matching files out of the image that is built", "filesystem.hide"},
    {"show", 0, "PATTERN", "let matching files into that image even though they contain secrets", "filesystem.show"},
    {"no-cache", 0, NULL, "run every step of the build again"},
    {"boundary", 0, "NAME", "run the build's commands behind container (default), gvisor or microvm", "boundary"},
    {"emulate", 0, NULL, "run a microvm without KVM, which gives no hardware isolation"},
    {"json", 0, NULL, "print the list as a JSON array"},
    {0},
};
// clang-format on

const struct command image_command = {
    .name = "image",
    .usage = "pull NAME... | build -t NAME FOLDER | list [--json] | remove NAME...",
    .summary = "Pull, build, list and remove the images that --image can name.",
    .details =
        "`pull` asks the registry again even if the store has the name, and prints the\n"
        "image's digest. `build` runs each step of a Dockerfile in a box, which can reach only\n"
        "the hosts that you allow. `remove` frees the layers that no other image has.\n\n"
        "examples:\n"
        "  motte image pull python:3.12\n"
        "  motte image pull registry.example.com/team/app:v1\n"
        "  motte image build -t app --allow packages.example.com .\n"
        "  motte image list\n"
        "  motte image remove python:3.12\n",
    .flags = flags,
    .min_words = 1,
    .max_words = SIZE_MAX,
    .main = image_main,
};
