#include "policy/narrow.h"

#include "base/error.h"

int policy_narrow(struct policy *policy __attribute__((unused)), const json_t *narrowing)
{
    return json_object_size(narrowing) ? fail("this version cannot narrow a policy") : 0;
}
