#include "lib/proto/image_index.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#if defined(__x86_64__)
#define HAS(feature) __builtin_cpu_supports(feature)

static int rank_variant(const char *variant)
{
    bool v2 = HAS("ssse3") && HAS("sse4.2") && HAS("popcnt");
    bool v3 = v2 && HAS("avx2") && HAS("bmi") && HAS("bmi2") && HAS("fma");
    bool v4 = v3 && HAS("avx512bw") && HAS("avx512cd") && HAS("avx512dq") && HAS("avx512vl");
    int level = strlen(variant) == 2 && *variant == 'v' ? variant[1] - '0' : 0;

    return level >= 1 && level <= 1 + v2 + v3 + v4 ? level : 0;
}
#elif defined(__aarch64__)

static int rank_variant(const char *variant)
{
    return text_is(variant, "v8") || text_is(variant, "v8.0");
}
#elif defined(__riscv)

static int rank_variant(const char *variant)
{
    return text_is(variant, "rva20u64");
}
#endif

bool image_index_knows(const json_t *descriptor)
{
    static const char *const types[] = {
        "",
        "application/vnd.oci.image.index.v1+json",
        "application/vnd.oci.image.manifest.v1+json",
        "application/vnd.docker.distribution.manifest.list.v2+json",
        "application/vnd.docker.distribution.manifest.v2+json",
    };

    for (size_t i = 0; i < COUNT(types); i++)
        if (text_is(json_word(descriptor, "mediaType"), types[i]))
            return true;
    return false;
}

bool image_config_is_artifact(const json_t *descriptor)
{
    const char *type = json_word(descriptor, "mediaType");

    return *type && !text_is(type, "application/vnd.oci.image.config.v1+json") &&
           !text_is(type, "application/vnd.docker.container.image.v1+json");
}

int image_platform_rank(const json_t *platform, struct strv *others)
{
    enum { OTHERS_MAX = 32 };
    const char *os = json_word(platform, "os"), *variant = json_word(platform, "variant");
    const char *architecture = json_word(platform, "architecture");
    AUTO_FREE char *name =
        xformat("%.16s/%.16s%s%.16s", os, architecture, *variant ? "/" : "", variant);
    int rank = !text_is(os, "linux") || !text_is(architecture, IMAGE_ARCHITECTURE) ? 0
               : *variant ? rank_variant(variant)
                          : 1;

    /* Signatures and attestations are for "unknown". */
    if (!rank && *os && !text_is(os, "unknown") && others->count < OTHERS_MAX)
        strv_add_once(others, name);
    return rank;
}

int image_platform_refuse(const struct strv *others)
{
    AUTO_FREE char *names = strv_join(others, ", ");

    return fail("it has no image for linux/" IMAGE_ARCHITECTURE "%s%.200s",
                *names ? ", only for " : "", names);
}
