/* What the data broker lets through. */
#include "inspect/explain/leak.h"
#include "lib/base/alloc.h"

static void find_views(const struct box_info *info, struct leak *leak)
{
    FOREACH (database, &info->box->data)
        STRV_FOREACH (view, &database->views)
            strv_take(&leak->subjects, xformat("%s/%s", database->name, view));
}

static void find_roles(const struct box_info *info, struct leak *leak)
{
    FOREACH (database, &info->box->data)
        if (!database->from.sqlite)
            leak_note(leak, database->name);
}

static void find_data_egress(const struct box_info *info, struct leak *leak)
{
    if (info->box->data.count && info->box->egress == EGRESS_PUBLIC)
        leak_note(leak, "any public host");
    FOREACH (rule, &info->box->rules.allow)
        if (info->box->data.count && box_info_in_force(info, rule))
            leak_note_rule(leak, rule);
}

// clang-format off
const struct leak_kind data_leaks[] = {
    {"data-rows", LEAK_DATA, 0,
     "The box can read every row. max_rows limits only one result; offsets, filters and "
     "aggregates get around it.",
     find_views},
    {"data-role", LEAK_DATA, 0,
     "In PostgreSQL, functions that a view calls run with the role's rights, and read-only mode "
     "does not stop all of their effects.",
     find_roles},
    {"data-egress", LEAK_DATA, 0,
     "The box can send what it reads from a database to these hosts.",
     find_data_egress},
    {0},
};
// clang-format on
