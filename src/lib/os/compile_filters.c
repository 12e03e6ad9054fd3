/*
 * Part of the build: compiles the tables of syscalls.c, and prints them as C.
 *
 * The kernel compiles a filter again at each start, in a time that grows with its length.
 * libseccomp spends an instruction on each call, but most calls are plainly allowed, and lie in a
 * few ranges. So a program begins with a search among those ranges, and libseccomp's part decides
 * all other calls and architectures. tests/unit/test_filters.c compares the whole with its table.
 */
#include "lib/base/strv.h"
#include "lib/os/syscalls.h"

#include <err.h>
#include <stddef.h>
#include <stdio.h>

enum { AS_BINARY_TREE = 2, NUMBERS = 1024, JUMP_MAX = UINT8_MAX };

struct filter_draft {
    scmp_filter_ctx rest;
    bool is_allowed[NUMBERS];
    int starts[NUMBERS], count; /* of the ranges, which take turns at being allowed */
};

static void add_rule(struct filter_draft *draft, const struct syscall_rule *rule)
{
    AUTO_STRV struct strv names = {0};
    struct scmp_arg_cmp conditions[COUNT(rule->when)];
    unsigned count = 0;

    for (; count < COUNT(rule->when) && rule->when[count].mask; count++)
        conditions[count] = SCMP_CMP(rule->when[count].argument, SCMP_CMP_MASKED_EQ,
                                     rule->when[count].mask, rule->when[count].value);
    if (rule->when->is_not_zero)
        conditions[count++] = SCMP_CMP(rule->when->argument, SCMP_CMP_NE, 0, 0);
    strv_split(&names, rule->names, " ");
    STRV_FOREACH (name, &names) {
        int number = seccomp_syscall_resolve_name(name);

        if (number >= 0 && number < NUMBERS - 1 && rule->action == ALLOW && !count)
            draft->is_allowed[number] = true;
        else if (number >= 0 && seccomp_rule_add_exact_array(draft->rest, rule->action, number,
                                                             count, conditions) < 0)
            errx(1, "libseccomp refuses the rule for %s", name);
    }
}

static void print_step(struct sock_filter step)
{
    printf("    {%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
}

/* A search among n ranges has n - 1 steps. The last of all is followed by "allow", then the rest.
 */
static int place_of_search(const struct filter_draft *draft, int first, int end, int next_free)
{
    return end - first > 1 ? next_free : draft->count - draft->is_allowed[draft->starts[first]];
}

static void print_search(const struct filter_draft *draft, int first, int end, int place)
{
    int middle = (first + end) / 2;

    if (end - first < 2)
        return;

    int below = place_of_search(draft, first, middle, place + 1);
    int above = place_of_search(draft, middle, end, place + middle - first);
    print_step((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE, (unsigned)draft->starts[middle],
                                            (uint8_t)(above - place - 1),
                                            (uint8_t)(below - place - 1)));
    print_search(draft, first, middle, below);
    print_search(draft, middle, end, above);
}

static void print_ranges(struct filter_draft *draft)
{
    for (int number = 0; number < NUMBERS; number++)
        if (!number || draft->is_allowed[number] != draft->is_allowed[number - 1])
            draft->starts[draft->count++] = number;
    if (draft->count < 2)
        return;
    if (draft->count >= JUMP_MAX)
        errx(1, "a filter has too many ranges");
    print_step((struct sock_filter)BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, arch)));
    print_step((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, seccomp_arch_native(), 0,
                                            (uint8_t)(draft->count + 1)));
    print_step((struct sock_filter)BPF_STMT(BPF_LD | BPF_ABS, offsetof(struct seccomp_data, nr)));
    print_search(draft, 0, draft->count, 0);
    print_step((struct sock_filter)BPF_STMT(BPF_RET, ALLOW));
}

static void print_program(int number, const struct filter_table *table)
{
    struct filter_draft draft = {seccomp_init(table->otherwise)};
    FILE *rest = tmpfile();

    if (!draft.rest || !rest ||
        seccomp_attr_set(draft.rest, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) < 0 ||
        seccomp_attr_set(draft.rest, SCMP_FLTATR_CTL_OPTIMIZE, AS_BINARY_TREE) < 0)
        errx(1, "cannot start filter %d", number);
    for (const struct syscall_rule *const *part = table->parts; *part; part++)
        for (const struct syscall_rule *rule = *part; rule->names; rule++)
            add_rule(&draft, rule);
    if (seccomp_export_bpf(draft.rest, fileno(rest)) < 0)
        errx(1, "cannot compile filter %d", number);

    printf("static struct sock_filter program%d[] = {\n", number);
    print_ranges(&draft);
    rewind(rest);
    for (struct sock_filter step; fread(&step, sizeof step, 1, rest) == 1;)
        print_step(step);
    puts("};");
    fclose(rest);
    seccomp_release(draft.rest);
}

int main(void)
{
    /* What the build machine's kernel offers says nothing about the one that motte will run on. */
    if (seccomp_api_set(5) < 0)
        errx(1, "libseccomp 2.5 or later is needed");
    puts("#include \"lib/os/filter.h\"");
    for (int i = 0; i < FILTER_COUNT; i++)
        print_program(i, &filter_tables[i]);
    puts("const struct sock_fprog filter_programs[FILTER_COUNT] = {");
    for (int i = 0; i < FILTER_COUNT; i++)
        printf("    {sizeof program%d / sizeof *program%d, program%d},\n", i, i, i);
    puts("};");
    return fflush(stdout) != 0;
}
