/* The judgement of `motte explain` on machines that the end-to-end tests cannot have. */
#include "inspect/explain/threat.h"
#include "inspect/format.h"
#include "lib/base/alloc.h"
#include "unit.h"

static char no_kvm[] = "no KVM", no_runsc[] = "no runsc";

static struct machine_facts good_machine(void)
{
    return (struct machine_facts){.home = "/home/ada",
                                  .workspace = "/project",
                                  .enforcers = {BY_CGROUP2, BY_CGROUP2, BY_CGROUP2}};
}

/* The edits and needs of a bounded policy, as one line. */
static char *advice(struct machine_facts machine, enum boundary_kind boundary, enum threat threat)
{
    struct policy policy = {boundary, .limits = {1, 60, 512, 64, 512}};
    json_auto_t *result = threat_judge(&machine, &policy, threat);
    AUTO_STRV struct strv steps = {0};
    const json_t *change, *edit;
    size_t i, j;

    json_array_foreach (json_object_get(result, "changes"), i, change) {
        json_array_foreach (json_object_get(change, "edits"), j, edit)
            strv_add(&steps, json_word(edit, "value"));
        if (json_object_get(change, "needs"))
            strv_add(&steps, json_word(change, "needs"));
    }
    assert_int_equal(json_is_true(json_object_get(result, "fits")), !steps.count);
    return strv_join(&steps, "; ");
}

TEST(tenants_need_hardware_and_a_cgroup)
{
    struct machine_facts machine = good_machine();

    assert_made(advice(machine, BOUNDARY_GVISOR, THREAT_MULTI_TENANT), "microvm");
    assert_made(advice(machine, BOUNDARY_MICROVM, THREAT_MULTI_TENANT), "");
    machine.emulate = true;
    assert_made(advice(machine, BOUNDARY_MICROVM, THREAT_MULTI_TENANT), "leave out --emulate");
    machine = good_machine();
    machine.unavailable[BOUNDARY_MICROVM] = no_kvm;
    assert_made(advice(machine, BOUNDARY_CONTAINER, THREAT_MULTI_TENANT), "microvm; no KVM");
    machine = good_machine();
    machine.enforcers[LIMIT_MEMORY] = BY_WATCHDOG;
    assert_made(advice(machine, BOUNDARY_MICROVM, THREAT_MULTI_TENANT),
                "run motte where it gets a cgroup; see `motte doctor`");
}

TEST(hostile_code_gets_the_lightest_available_boundary)
{
    struct machine_facts machine = good_machine();

    assert_made(advice(machine, BOUNDARY_CONTAINER, THREAT_UNTRUSTED_CODE), "gvisor");
    assert_made(advice(machine, BOUNDARY_WASM, THREAT_UNTRUSTED_CODE), "");
    machine.unavailable[BOUNDARY_GVISOR] = no_runsc;
    assert_made(advice(machine, BOUNDARY_CONTAINER, THREAT_UNTRUSTED_CODE), "microvm");
    machine.unavailable[BOUNDARY_MICROVM] = no_kvm;
    assert_made(advice(machine, BOUNDARY_CONTAINER, THREAT_UNTRUSTED_CODE), "gvisor; no runsc");
}

TEST(long_lists_are_counted)
{
    static const char *const listed[] = {"", "a", "a and b", "a, b and c", "a, b and 2 more"};
    AUTO_STRV struct strv items = {0};

    for (size_t i = 0; i < COUNT(listed); i++) {
        assert_made(format_list(&items, 2), listed[i]);
        strv_take(&items, xformat("%c", (int)('a' + i)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tenants_need_hardware_and_a_cgroup),
        cmocka_unit_test(hostile_code_gets_the_lightest_available_boundary),
        cmocka_unit_test(long_lists_are_counted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
