/* The compiled seccomp filters, run by an interpreter, so for any processor. */
#include "lib/base/alloc.h"
#include "lib/os/syscalls.h"
#include "unit.h"

#include <linux/seccomp.h>

static bool jumps(struct sock_filter step, uint32_t value)
{
    switch (BPF_OP(step.code)) {
    case BPF_JEQ:
        return value == step.k;
    case BPF_JGT:
        return value > step.k;
    case BPF_JGE:
        return value >= step.k;
    default:
        assert_int_equal(BPF_OP(step.code), BPF_JSET);
        return value & step.k;
    }
}

static uint32_t run_program(const struct sock_fprog *program, const struct seccomp_data *call)
{
    uint32_t value = 0;

    for (size_t at = 0;; at++) {
        assert_true(at < program->len);

        struct sock_filter step = program->filter[at];
        if (step.code == (BPF_RET | BPF_K))
            return step.k;
        if (step.code == (BPF_LD | BPF_W | BPF_ABS))
            memcpy(&value, (const char *)call + step.k, sizeof value);
        else if (step.code == (BPF_ALU | BPF_AND | BPF_K))
            value &= step.k;
        else if (step.code == (BPF_JMP | BPF_JA))
            at += step.k;
        else if (BPF_CLASS(step.code) == BPF_JMP && BPF_SRC(step.code) == BPF_K)
            at += jumps(step, value) ? step.jt : step.jf;
        else
            fail_msg("an unknown instruction, %#x", step.code);
    }
}

static bool applies(const struct syscall_rule *rule, const struct seccomp_data *call)
{
    for (size_t i = 0; i < COUNT(rule->when); i++) {
        uint64_t given = call->args[rule->when[i].argument];

        if (rule->when[i].is_not_zero ? !given
                                      : (given & rule->when[i].mask) != rule->when[i].value)
            return false;
    }
    return true;
}

enum { NUMBERS = 600, RULES_OF_A_CALL_MAX = 64, TRIES = 400 };

struct rules_of_call {
    const struct syscall_rule *items[RULES_OF_A_CALL_MAX];
    size_t count;
};

static void sort_rules(const struct filter_table *table, struct rules_of_call by_number[NUMBERS])
{
    for (const struct syscall_rule *const *part = table->parts; *part; part++)
        for (const struct syscall_rule *rule = *part; rule->names; rule++) {
            AUTO_STRV struct strv names = {0};

            strv_split(&names, rule->names, " ");
            STRV_FOREACH (name, &names) {
                int number = seccomp_syscall_resolve_name(name);

                assert_true(number < NUMBERS);
                if (number >= 0)
                    by_number[number].items[by_number[number].count++] = rule;
            }
        }
}

/* Random ones, which then meet a rule or miss it by one bit. */
static void choose_arguments(const struct rules_of_call *rules, struct seccomp_data *call)
{
    const struct syscall_rule *rule = rules->count ? rules->items[below(rules->count)] : NULL;

    for (size_t i = 0; i < COUNT(call->args); i++)
        call->args[i] = below(2) ? 0 : (uint64_t)mrand48() << 32 ^ (uint32_t)mrand48();
    for (size_t i = 0; rule && i < COUNT(rule->when); i++) {
        __u64 *given = &call->args[rule->when[i].argument];

        *given = (*given & ~rule->when[i].mask) | rule->when[i].value;
        *given ^= below(4) ? 0 : 1ULL << below(64);
    }
}

/* Where two rules apply, they must agree: a table gives no order. */
static void check_call(size_t filter, const struct rules_of_call *rules, struct seccomp_data call)
{
    uint32_t got = run_program(&filter_programs[filter], &call);
    bool any = false;

    for (size_t i = 0; i < rules->count; i++) {
        any |= applies(rules->items[i], &call);
        if (applies(rules->items[i], &call) && got != rules->items[i]->action)
            fail_msg("filter %zu gives call %d (%#llx, %#llx, %#llx) %#x, and a rule %#x", filter,
                     call.nr, call.args[0], call.args[1], call.args[2], got,
                     rules->items[i]->action);
    }
    if (!any && got != filter_tables[filter].otherwise)
        fail_msg("filter %zu gives call %d %#x, and no rule does", filter, call.nr, got);
}

TEST(each_compiled_filter_equals_its_table)
{
    for (size_t filter = 0; filter < FILTER_COUNT; filter++) {
        AUTO_FREE struct rules_of_call *by_number = xalloc(NUMBERS * sizeof *by_number);
        struct seccomp_data call = {.arch = seccomp_arch_native()};

        sort_rules(&filter_tables[filter], by_number);
        for (call.nr = 0; call.nr < NUMBERS; call.nr++)
            for (size_t i = 0; i < TRIES; i++) {
                choose_arguments(&by_number[call.nr], &call);
                check_call(filter, &by_number[call.nr], call);
            }
    }
}

TEST(another_abi_is_killed)
{
    const struct seccomp_data calls[] = {
        {0, SCMP_ARCH_X86},
        {0, SCMP_ARCH_ARM},
#ifdef __x86_64__
        {0x40000000 /* x32 */, SCMP_ARCH_X86_64},
        {0, SCMP_ARCH_AARCH64},
#else
        {0, SCMP_ARCH_X86_64},
#endif
    };

    for (size_t filter = 0; filter < FILTER_COUNT; filter++)
        for (size_t i = 0; i < COUNT(calls); i++)
            assert_int_equal(run_program(&filter_programs[filter], &calls[i]),
                             SCMP_ACT_KILL_PROCESS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_compiled_filter_equals_its_table),
        cmocka_unit_test(another_abi_is_killed),
    };

    seed_randomness();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
