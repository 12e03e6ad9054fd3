/* Part of the build: compiles the tables of syscalls.c, and prints them as C. */
#include "lib/base/strv.h"
#include "lib/os/syscalls.h"

#include <err.h>
#include <stdio.h>

enum { AS_BINARY_TREE = 2 };

static void add_rule(scmp_filter_ctx filter, const struct syscall_rule *rule)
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

        if (number >= 0 &&
            seccomp_rule_add_exact_array(filter, rule->action, number, count, conditions) < 0)
            errx(1, "libseccomp refuses the rule for %s", name);
    }
}

static void print_program(int number, const struct filter_table *table)
{
    scmp_filter_ctx filter = seccomp_init(table->otherwise);
    FILE *program = tmpfile();

    if (!filter || !program ||
        seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) < 0 ||
        seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, AS_BINARY_TREE) < 0)
        errx(1, "cannot start filter %d", number);
    for (const struct syscall_rule *const *part = table->parts; *part; part++)
        for (const struct syscall_rule *rule = *part; rule->names; rule++)
            add_rule(filter, rule);
    if (seccomp_export_bpf(filter, fileno(program)) < 0)
        errx(1, "cannot compile filter %d", number);

    rewind(program);
    printf("static struct sock_filter program%d[] = {\n", number);
    for (struct sock_filter step; fread(&step, sizeof step, 1, program) == 1;)
        printf("    {%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
    puts("};");
    fclose(program);
    seccomp_release(filter);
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
