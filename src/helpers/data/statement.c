#include "helpers/data/statement.h"

#include "helpers/data/rows.h"
#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/text.h"

struct statement_builder {
    bool is_sqlite;
    const struct query *query;
    struct buffer text;
    struct strv values;
};

#define put(builder, ...) buffer_add_text(&(builder)->text, __VA_ARGS__)

static char *finish(struct buffer *text)
{
    char *whole = xstrndup(buffer_span(text).data, buffer_length(text));

    buffer_free(text);
    return whole;
}

char *statement_view(enum sql_dialect dialect, const char *view)
{
    const char *dot = dialect == DIALECT_POSTGRESQL ? strchr(view, '.') : NULL;
    struct buffer text = {0};

    if (dot) {
        put_quoted(&text, view, (size_t)(dot - view));
        buffer_add_text(&text, ".");
        view = dot + 1;
    }
    put_quoted(&text, view, strlen(view));
    return finish(&text);
}

/* A bare name could be taken for that of an aggregate in the result, or by SQLite for text. */
static void put_term(struct statement_builder *builder, struct term term)
{
    static const char *const openings[AGGREGATES] = {
        "", "count(", "count(DISTINCT ", "sum(", "avg(", "min(", "max("};
    const char *name = term.column < 0 ? NULL : builder->query->columns->names.items[term.column];

    put(builder, openings[term.aggregate], name ? "v." : "*");
    if (name)
        put_quoted(&builder->text, name, strlen(name));
    put(builder, term.aggregate ? ")" : "");
}

static void put_terms(struct statement_builder *builder, const char *lead,
                      const struct terms *terms)
{
    for (size_t i = 0; i < terms->count; i++) {
        put(builder, i ? ", " : lead);
        put_term(builder, terms->items[i]);
        /* Left to themselves, the two databases put NULL at opposite ends. */
        if (terms == &builder->query->order)
            put(builder, terms->items[i].descending ? " DESC" : "", " NULLS LAST");
    }
}

static void put_parameter(struct statement_builder *builder)
{
    put(builder, builder->is_sqlite ? "?" : "$");
    buffer_add_number(&builder->text, builder->values.count, 10);
}

static const char *declared_type(const struct statement_builder *builder, struct term term)
{
    return term.aggregate ? "" : builder->query->columns->types.items[term.column];
}

/* SQLite would take 2027 for a number in such a column, and so for less than any date in text. */
static bool is_date_by_name(const struct statement_builder *builder, struct term term)
{
    const char *type = declared_type(builder, term);

    return builder->is_sqlite && (strcasestr(type, "date") || strcasestr(type, "time"));
}

/*
 * Values are bound as text, which a database converts to the type of the column. In SQLite what a
 * view computes has no type, and every number would be less than the text; so each row chooses.
 */
static void put_value(struct statement_builder *builder, struct term term, const char *value)
{
    const char *type = declared_type(builder, term);

    if (builder->is_sqlite && strcasestr(type, "bool"))
        value = text_is(value, "true") ? "1" : text_is(value, "false") ? "0" : value;
    strv_add(&builder->values, value);
    if (!builder->is_sqlite || !is_number(value, strlen(value)) ||
        (*type && !is_date_by_name(builder, term) && !strcasestr(type, "blob") &&
         strcasecmp(type, "any") != 0)) {
        put_parameter(builder);
        return;
    }
    put(builder, "CASE typeof(");
    put_term(builder, term);
    put(builder, ") WHEN 'text' THEN ");
    put_parameter(builder);
    put(builder, " ELSE ");
    put_parameter(builder);
    put(builder, " + 0 END");
}

/* Only * is special in the box's pattern. */
static char *translate_pattern(const char *pattern, bool for_glob)
{
    struct buffer text = {0};

    for (; *pattern; pattern++) {
        const char byte[] = {*pattern, '\0'};

        if (for_glob && strchr("?[", *byte))
            buffer_add_text(&text, "[", byte, "]");
        else if (!for_glob && strchr("%_!", *byte))
            buffer_add_text(&text, "!", byte);
        else
            buffer_add_text(&text, !for_glob && *byte == '*' ? "%" : byte);
    }
    return finish(&text);
}

/* SQLite's LIKE is blind to case, and its GLOB is not. */
static void put_match(struct statement_builder *builder, const struct query_condition *condition)
{
    bool is_exact = condition->comparison == COMPARE_LIKE, by_glob = builder->is_sqlite && is_exact;

    put(builder, "CAST(");
    put_term(builder, condition->term);
    put(builder, " AS text) ",
        by_glob                          ? "GLOB "
        : builder->is_sqlite || is_exact ? "LIKE "
                                         : "ILIKE ");
    strv_take(&builder->values, translate_pattern(*condition->values.items, by_glob));
    put_parameter(builder);
    put(builder, by_glob ? "" : " ESCAPE '!'");
}

static void put_comparison(struct statement_builder *builder,
                           const struct query_condition *condition)
{
    static const char *const signs[COMPARISONS] = {
        " = ", " <> ", " < ", " <= ", " > ", " >= ", [COMPARE_IN] = " IN (", " IS NULL"};
    bool has_number = false;

    STRV_FOREACH (value, &condition->values)
        has_number |= is_number(value, strlen(value));
    /* A plus takes the column's type away, and with it the use of an index. */
    put(builder, has_number && is_date_by_name(builder, condition->term) ? "+" : "");
    put_term(builder, condition->term);
    put(builder, signs[condition->comparison]);
    for (size_t i = 0; i < condition->values.count; i++) {
        put(builder, i ? ", " : "");
        put_value(builder, condition->term, condition->values.items[i]);
    }
    put(builder, condition->comparison == COMPARE_IN ? ")" : "");
}

static void put_conditions(struct statement_builder *builder, const char *lead, bool of_aggregates)
{
    for (size_t i = 0; i < builder->query->condition_count; i++) {
        const struct query_condition *condition = &builder->query->conditions[i];

        if ((condition->term.aggregate != AGGREGATE_NONE) != of_aggregates)
            continue;
        put(builder, lead, condition->negated ? "NOT (" : "");
        if (condition->comparison == COMPARE_LIKE || condition->comparison == COMPARE_ILIKE)
            put_match(builder, condition);
        else
            put_comparison(builder, condition);
        put(builder, condition->negated ? ")" : "");
        lead = " AND ";
    }
}

struct statement statement_build(enum sql_dialect dialect, const char *view,
                                 const struct query *query, uint64_t rows)
{
    struct statement_builder builder = {dialect == DIALECT_SQLITE, query};
    AUTO_FREE char *from = statement_view(dialect, view);
    AUTO_FREE char *end =
        xformat(" LIMIT %ju OFFSET %ju", (uintmax_t)rows, (uintmax_t)query->offset);

    put_terms(&builder, "SELECT ", &query->select);
    put(&builder, " FROM ", from, " AS v");
    put_conditions(&builder, " WHERE ", false);
    put_terms(&builder, " GROUP BY ", &query->group);
    put_conditions(&builder, " HAVING ", true);
    put_terms(&builder, " ORDER BY ", &query->order);
    put(&builder, end);
    return (struct statement){finish(&builder.text), builder.values};
}

void statement_free(struct statement *statement)
{
    free(statement->text);
    strv_free(&statement->values);
}
