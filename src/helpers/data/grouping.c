#include "helpers/data/grouping.h"

#include "helpers/data/fault.h"

static bool has_aggregate(const struct query *query)
{
    bool found = false;

    for (size_t i = 0; i < query->select.count; i++)
        found |= query->select.items[i].aggregate != AGGREGATE_NONE;
    return found;
}

/* SQLite would take any row's value for a column that is not grouped. */
static int check_term(const struct query *query, struct term term, bool is_grouped)
{
    if (term.aggregate && !is_grouped)
        return refuse(FAULT_QUERY, "to order or filter by an aggregate, select one, or add group=");
    for (size_t i = 0; i < query->group.count; i++)
        if (query->group.items[i].column == term.column)
            return 0;
    if (!term.aggregate && is_grouped)
        return refuse(FAULT_QUERY, "add '%.64s' to group, or put it in an aggregate such as max()",
                      query->columns->names.items[term.column]);
    return 0;
}

int grouping_settle(struct query *query)
{
    bool is_implied = !query->group.count && has_aggregate(query);
    bool is_grouped = is_implied || query->group.count;

    for (size_t i = 0; i < query->select.count; i++)
        if ((is_implied && !query->select.items[i].aggregate &&
             terms_add(&query->group, query->select.items[i]) < 0) ||
            check_term(query, query->select.items[i], is_grouped) < 0)
            return -1;
    for (size_t i = 0; i < query->order.count; i++)
        if (check_term(query, query->order.items[i], is_grouped) < 0)
            return -1;
    for (size_t i = 0; i < query->condition_count; i++)
        if (query->conditions[i].term.aggregate &&
            check_term(query, query->conditions[i].term, is_grouped) < 0)
            return -1;
    return 0;
}
