#include "helpers/data/query.h"

#include "helpers/data/fault.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"

#define EXAMPLE "as in where=region.eq.north"

static const char *const aggregates[AGGREGATES + 1] = {
    "", "count", "count_distinct", "sum", "avg", "min", "max"};
static const char *const comparisons[COMPARISONS + 1] = {"eq",  "neq",  "lt",    "lte", "gt",
                                                         "gte", "like", "ilike", "in",  "is"};

void columns_free(struct columns *columns)
{
    strv_free(&columns->names);
    strv_free(&columns->types);
}

void query_free(struct query *query)
{
    for (size_t i = 0; i < query->condition_count; i++)
        strv_free(&query->conditions[i].values);
    free(query->conditions);
    free(query->select.items);
    free(query->group.items);
    free(query->order.items);
    strv_free(&query->names);
}

/*
 * Names are not cut out of the text and then looked up. The longest known name that the text starts
 * with is taken, so a column whose name has a comma, a dot or a bracket needs no quoting.
 *
 * Returns the index of the longest of `names` that one of `ends` or nothing follows; or -1.
 */
static int take_name(const char **text, const struct strv *names, const char *ends)
{
    const char *furthest = *text;
    int found = -1;

    for (size_t i = 0; i < names->count; i++) {
        const char *rest = text_after(*text, names->items[i]);

        if (rest && rest > furthest && strchr(ends, *rest)) {
            furthest = rest;
            found = (int)i;
        }
    }
    *text = furthest;
    return found;
}

/* The same, with a fault that calls what is there instead an unknown `noun`. */
static int take_known(const char **text, const struct strv *names, const char *ends,
                      enum fault fault, const char *noun)
{
    int found = take_name(text, names, ends);
    AUTO_FREE char *typed = found < 0 ? xstrndup(*text, strcspn(*text, ends)) : NULL;

    return typed ? refuse_unknown(fault, noun, typed, names) : found;
}

static int take_aggregate(const struct query *query, const char **text, struct term *term)
{
    const struct strv known = {(char **)aggregates + 1, AGGREGATES - 1};
    int found = take_known(text, &known, "(", FAULT_QUERY, "aggregate");

    if (found < 0)
        return -1;
    term->aggregate = (enum aggregate)(found + 1);
    term->column = ALL_ROWS;

    const char *rest = text_after(*text, "(*)") ?: text_after(*text, "()");
    if (rest && term->aggregate == AGGREGATE_COUNT) {
        *text = rest;
        return 0;
    }
    ++*text;
    if ((term->column = take_known(text, &query->columns->names, ")", FAULT_COLUMN, "column")) < 0)
        return -1;
    return *(*text)++ ? 0 : refuse(FAULT_QUERY, "an aggregate is missing its closing parenthesis");
}

/* A column, a name that `select` gave, or an aggregate. */
static int take_term(const struct query *query, const char **text, const char *ends,
                     bool may_be_named, struct term *term)
{
    const char *start = *text;
    size_t word = strspn(start, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_");

    *term = (struct term){.column = take_name(text, &query->columns->names, ends)};
    if (term->column >= 0)
        return 0;

    int named = may_be_named ? take_name(text, &query->names, ends) : -1;
    if (named >= 0)
        *term = query->select.items[named];
    else if (word && start[word] == '(')
        return take_aggregate(query, text, term);
    else
        return take_known(text, &query->columns->names, ends, FAULT_COLUMN, "column");
    return 0;
}

static int terms_add(struct terms *terms, struct term term)
{
    if (terms->count == TERMS_MAX)
        return refuse(FAULT_QUERY, "a list can have at most %d columns", TERMS_MAX);
    terms->items = xgrow(terms->items, terms->count, sizeof term);
    terms->items[terms->count++] = term;
    return 0;
}

/* Takes `name`, which is NULL for the usual one. */
static int add_selected(struct query *query, struct term term, char *name)
{
    const char *column = term.column < 0 ? "" : query->columns->names.items[term.column];
    AUTO_FREE char *own = name
                              ?: xformat("%s%s%s", aggregates[term.aggregate],
                                         term.aggregate && *column ? "_" : "", column);

    if (strv_has(&query->names, own))
        return refuse(FAULT_QUERY,
                      "two columns would be called '%.64s'; name one, as in other:%.64s", own, own);
    if (terms_add(&query->select, term) < 0)
        return -1;
    strv_take(&query->names, take(&own));
    return 0;
}

static int select_all(struct query *query)
{
    for (size_t i = 0; i < query->columns->names.count; i++)
        if (add_selected(query, (struct term){.column = (int)i}, NULL) < 0)
            return -1;
    return 0;
}

static int take_selected(struct query *query, const char **text)
{
    const char *probe = *text;
    size_t length = strcspn(*text, ":,(");
    AUTO_FREE char *name = NULL;
    struct term term;

    if (take_name(&probe, &query->columns->names, ",") < 0) {
        if (**text == '*') {
            ++*text;
            return select_all(query);
        }
        if (length && (*text)[length] == ':') {
            name = xstrndup(*text, length);
            *text += length + 1;
        }
    }
    return take_term(query, text, ",", false, &term) < 0 ? -1
                                                         : add_selected(query, term, take(&name));
}

static int take_grouped(struct query *query, const char **text)
{
    struct term term;

    if (take_term(query, text, ",", true, &term) < 0)
        return -1;
    return term.aggregate ? refuse(FAULT_QUERY, "group takes columns; put aggregates in select")
                          : terms_add(&query->group, term);
}

/* As in SQL, a name in the result comes before a column's here. */
static int take_ordered(struct query *query, const char **text)
{
    const char *as_named = *text, *rest;
    int named = take_name(&as_named, &query->names, ",.");
    struct term term;

    if (take_term(query, text, ",.", true, &term) < 0)
        return -1;
    if (named >= 0 && as_named == *text)
        term = query->select.items[named];
    term.descending = (rest = text_after(*text, ".desc"));
    *text = rest ?: text_after(*text, ".asc") ?: *text;
    return terms_add(&query->order, term);
}

static int read_list(struct query *query, const char *text,
                     int (*take_item)(struct query *query, const char **text), const char *example)
{
    for (;; text += 1 + strspn(text + 1, " ")) {
        if (take_item(query, &text) < 0)
            return -1;
        if (*text != ',')
            return *text
                       ? refuse(FAULT_QUERY, "cannot read '%.64s'; write it like %s", text, example)
                       : 0;
    }
}

static int read_select(struct query *query, const char *text)
{
    return read_list(query, text, take_selected, "select=region,revenue:sum(total)");
}

static int read_group(struct query *query, const char *text)
{
    return read_list(query, text, take_grouped, "group=region,day");
}

static int read_order(struct query *query, const char *text)
{
    return read_list(query, text, take_ordered, "order=total.desc,region");
}

/* As in CSV, a value with a comma goes in double quotes, and a quote in there is doubled. */
static char *take_value(const char **text)
{
    const char *at = *text;
    char *value = xalloc(strlen(at) + 1), *end = value;

    for (bool is_quoted = *at == '"' && at++; *at && (is_quoted || *at != ','); at++)
        if (is_quoted && *at == '"' && at[1] != '"')
            is_quoted = false;
        else
            *end++ = *(at += is_quoted && *at == '"');
    *text = at;
    return value;
}

static int read_values(const char *text, struct strv *values)
{
    size_t length = strlen(text);

    if (length < 3 || *text != '(' || text[length - 1] != ')')
        return refuse(FAULT_QUERY,
                      "`in` takes a list in parentheses, as in region.in.(north,west)");

    AUTO_FREE char *inside = xstrndup(text + 1, length - 2);
    for (const char *at = inside; values->count < LIST_VALUES_MAX; at++) {
        strv_take(values, take_value(&at));
        if (!*at)
            return 0;
    }
    return refuse(FAULT_QUERY, "`in` takes at most %d values", LIST_VALUES_MAX);
}

static int read_test(struct query_condition *condition, const char *text)
{
    const struct strv known = {(char **)comparisons, COMPARISONS};
    const char *rest = text_after(text, "not.");

    condition->negated = rest;
    text = rest ?: text;

    int found = take_known(&text, &known, ".", FAULT_QUERY, "operator");
    if (found < 0)
        return -1;
    if (!*text++)
        return refuse(FAULT_QUERY, "a filter must end in a dot and a value, " EXAMPLE);
    condition->comparison = (enum comparison)found;
    if (found == COMPARE_IN)
        return read_values(text, &condition->values);
    if (found != COMPARE_IS_NULL)
        strv_add(&condition->values, text);
    else if (!text_is(text, "null"))
        return refuse(FAULT_QUERY, "write is.null or not.is.null; for a value, use eq");
    return 0;
}

/* SQLite would find every number less than a word. */
static int check_numbers(const struct query *query, const struct query_condition *condition)
{
    static const char *const numeric[] = {"int",   "integer", "bigint",  "smallint", "real",
                                          "float", "double",  "numeric", "decimal"};
    int column = condition->term.column;
    const char *type = column < 0 ? "int" : query->columns->types.items[column];
    size_t length = strcspn(type, " (");
    bool is_numeric = false;

    for (size_t i = 0; i < COUNT(numeric); i++)
        is_numeric |= length == strlen(numeric[i]) && strncasecmp(type, numeric[i], length) == 0;
    if (!is_numeric || strchr(type, '[') || condition->comparison < COMPARE_LT ||
        condition->comparison > COMPARE_GTE)
        return 0;

    const char *value = *condition->values.items;
    char *end;
    strtod(value, &end);
    return *value && !*end ? 0 : refuse(FAULT_REJECTED, "'%.64s' is not a number", value);
}

static int read_where(struct query *query, const char *text)
{
    struct term term;

    if (query->condition_count == FILTERS_MAX)
        return refuse(FAULT_QUERY, "a query can have at most %d filters", FILTERS_MAX);
    if (!strchr(text, '.'))
        return refuse(FAULT_QUERY, "a filter is COLUMN.OPERATOR.VALUE, " EXAMPLE);
    if (take_term(query, &text, ".", true, &term) < 0)
        return -1;
    if (*text != '.')
        return refuse(FAULT_QUERY,
                      "the column must be followed by a dot and an operator, " EXAMPLE);
    query->conditions = xgrow(query->conditions, query->condition_count, sizeof *query->conditions);
    query->conditions[query->condition_count] = (struct query_condition){term};
    struct query_condition *condition = &query->conditions[query->condition_count++];
    return read_test(condition, text + 1) < 0 ? -1 : check_numbers(query, condition);
}

static int read_whole(const char *text, const char *name, uint64_t *whole)
{
    enum { DIGITS_MAX = 15 };

    if (!*text || text[strspn(text, "0123456789")] || strlen(text) > DIGITS_MAX)
        return refuse(FAULT_QUERY, "%s takes a whole number of up to %d digits", name, DIGITS_MAX);
    *whole = strtoull(text, NULL, 10);
    return 0;
}

static int read_limit(struct query *query, const char *text)
{
    return read_whole(text, "limit", &query->limit);
}

static int read_offset(struct query *query, const char *text)
{
    return read_whole(text, "offset", &query->offset);
}

static int read_format(struct query *query, const char *text)
{
    query->as_csv = strcasecmp(text, "csv") == 0;
    return query->as_csv || strcasecmp(text, "json") == 0
               ? 0
               : refuse(FAULT_QUERY, "format takes json or csv");
}

static int read_numbers(struct query *query, const char *text)
{
    query->numbers_as_text = true;
    return text_is(text, "text") ? 0 : refuse(FAULT_QUERY, "numbers takes only `text`");
}

/* In the order in which they are read: the others may use the names that `select` gives. */
static const struct parameter {
    const char *name;
    int (*read)(struct query *query, const char *text);
} known_parameters[] = {
    {"select", read_select}, {"group", read_group},     {"where", read_where},
    {"order", read_order},   {"limit", read_limit},     {"offset", read_offset},
    {"format", read_format}, {"numbers", read_numbers},
};

static int check_parameter(const struct query *query, const char *parameter)
{
    AUTO_FREE char *name = xstrndup(parameter, strcspn(parameter, "="));
    AUTO_STRV struct strv known = {0};

    for (size_t i = 0; i < COUNT(known_parameters); i++)
        strv_add(&known, known_parameters[i].name);
    if (strv_has(&known, name))
        return text_is(name, parameter) ? refuse(FAULT_QUERY, "%s has no value", name) : 0;
    if (strv_has(&query->columns->names, name))
        return refuse(FAULT_QUERY, "to filter by that column, write where=%.64s.eq.VALUE", name);
    return refuse_unknown(FAULT_QUERY, "parameter", name, &known);
}

static int read_each(struct query *query, const struct strv *parameters,
                     const struct parameter *kind)
{
    STRV_FOREACH (parameter, parameters) {
        const char *rest = text_after(parameter, kind->name);

        if (rest && *rest == '=' && kind->read(query, rest + 1) < 0)
            return -1;
    }
    return 0;
}

static int select_by_default(struct query *query)
{
    for (size_t i = 0; i < query->group.count; i++)
        if (add_selected(query, query->group.items[i], NULL) < 0)
            return -1;
    return query->group.count ? add_selected(query, (struct term){AGGREGATE_COUNT, ALL_ROWS}, NULL)
                              : select_all(query);
}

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

/*
 * With aggregates and no `group`, groups by the other columns. Refuses a column that has no single
 * value in a group, which the two databases would treat differently.
 */
static int resolve_grouping(struct query *query)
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

int query_parse(struct query *query, const struct strv *parameters, const struct columns *columns)
{
    enum { SELECT, GROUP };

    *query = (struct query){columns, .limit = UINT64_MAX};
    STRV_FOREACH (parameter, parameters)
        if (check_parameter(query, parameter) < 0)
            return -1;
    for (size_t i = SELECT; i < COUNT(known_parameters); i++)
        if (read_each(query, parameters, &known_parameters[i]) < 0 ||
            (i == GROUP && !query->select.count && select_by_default(query) < 0))
            return -1;
    return resolve_grouping(query);
}
