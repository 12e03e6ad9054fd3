#include "helpers/data/rows.h"
#include "helpers/data/statement.h"
#include "helpers/data/target.h"
#include "lib/base/alloc.h"
#include "lib/base/json.h"
#include "unit.h"

static char *names[] = {(char *)"region", (char *)"total",     (char *)"paid",
                        (char *)"a.b, c", (char *)"say \"x\"", NULL};
static char *types[] = {(char *)"TEXT", (char *)"",    (char *)"BOOLEAN",
                        (char *)"INT",  (char *)"INT", NULL};
static const struct columns columns = {{names, 5}, {types, 5}};

static int parse(const char *parameters, struct query *query)
{
    SCOPED(target_free) struct data_target target = {0};
    AUTO_FREE char *url = xformat("/shop/sales?%s", parameters);

    return target_parse(&target, url) < 0 ? -1 : query_parse(query, &target.parameters, &columns);
}

/* The statement, and then each value behind a bar. */
static char *build(enum sql_dialect dialect, const char *parameters)
{
    AUTO_QUERY struct query query = {0};

    if (parse(parameters, &query) < 0)
        fail_msg("%s: %s", parameters, error_text());

    AUTO_STATEMENT struct statement statement = statement_build(dialect, "sales", &query, 11);
    AUTO_FREE char *values = strv_join(&statement.values, "|");
    return xformat("%s|%s", statement.text, values);
}

TEST(a_query_becomes_one_statement)
{
    assert_made(
        build(DIALECT_POSTGRESQL,
              "select=region,r:sum(total),count(*)&where=r.gt.5&where=paid.not.is.null&"
              "where=region.in.(a,\"b,\"\"c\",)&order=r.desc,region&offset=7"),
        "SELECT v.\"region\", sum(v.\"total\"), count(*) FROM \"sales\" AS v WHERE NOT (v.\"paid\" "
        "IS NULL)"
        " AND v.\"region\" IN ($1, $2, $3) GROUP BY v.\"region\" HAVING sum(v.\"total\") > $4"
        " ORDER BY sum(v.\"total\") DESC NULLS LAST, v.\"region\" NULLS LAST"
        " LIMIT 11 OFFSET 7|a|b,\"c||5");
    assert_made(
        build(DIALECT_SQLITE, "group=paid&where=paid.eq.true&order=count"),
        "SELECT v.\"paid\", count(*) FROM \"sales\" AS v WHERE v.\"paid\" = ?1 GROUP BY v.\"paid\""
        " ORDER BY count(*) NULLS LAST LIMIT 11 OFFSET 0|1");
}

TEST(names_are_quoted_and_values_are_bound)
{
    assert_made(
        build(DIALECT_POSTGRESQL,
              "select=a.b,+c,x\";--:say+%22x%22&where=a.b,+c.eq.1';+DROP+TABLE+t;--"),
        "SELECT v.\"a.b, c\", v.\"say \"\"x\"\"\" FROM \"sales\" AS v WHERE v.\"a.b, c\" = $1"
        " LIMIT 11 OFFSET 0|1'; DROP TABLE t;--");
    assert_made(statement_view(DIALECT_POSTGRESQL, "a\".b.c"), "\"a\"\"\".\"b.c\"");
    assert_made(statement_view(DIALECT_SQLITE, "a.b"), "\"a.b\"");
}

TEST(only_a_star_is_special_in_a_pattern)
{
    AUTO_FREE char *glob = build(DIALECT_SQLITE, "where=region.like.*a%25_?[!");
    AUTO_FREE char *like = build(DIALECT_POSTGRESQL, "where=region.ilike.*a%25_?[!");

    assert_non_null(strstr(glob, "GLOB ?1 LIMIT 11 OFFSET 0|*a%_[?][[]!"));
    assert_non_null(strstr(like, "ILIKE $1 ESCAPE '!' LIMIT 11 OFFSET 0|%a!%!_?[!!"));
}

TEST(a_mistake_is_told_how_to_mend)
{
    static const char *const cases[][2] = {
        {"select=regoin", "did you mean 'region'?"},
        {"select=sum(Total)", "did you mean 'total'?"},
        {"select=median(total)", "choose from count, count_distinct, sum"},
        {"select=sum(total", "closing parenthesis"},
        {"select=sum(total)+FROM+t", "cannot read ' FROM t'"},
        {"select=sum(*)", "no column '*'"},
        {"select=region,", "no column ''"},
        {"select=region,region", "two columns"},
        {"select=total&group=region", "add 'total' to group"},
        {"select=count()&order=total", "add 'total' to group"},
        {"group=sum(total)", "group takes columns"},
        {"where=sum(total).gt.1", "select one"},
        {"where=total>1", "COLUMN.OPERATOR.VALUE"},
        {"where=total.ge.1", "no operator 'ge'"},
        {"where=total.eq", "a dot and a value"},
        {"where=total.in.1,2", "in parentheses"},
        {"where=total.is.true", "is.null"},
        {"region=north", "where=region.eq.VALUE"},
        {"order=total.down", "order=total.desc"},
        {"limit=-1", "whole number"},
        {"offset=99999999999999999999", "whole number"},
        {"limit", "no value"},
        {"format=xml", "json or csv"},
        {"sql=SELECT+1", "no parameter 'sql'"},
        {"where=region.eq.a%00b", "NUL"},
        {"where=region.like.a%", "%25"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_QUERY struct query query = {0};

        assert_int_equal(parse(cases[i][0], &query), -1);
        assert_error_has(cases[i][1]);
    }
}

/* Whatever is accepted, the word that only the box wrote is never in the statement. */
TEST(no_mix_of_pieces_reaches_a_statement)
{
    static const char *const pieces[] = {"&select=", "&where=", "&order=", "&group=", "region",
                                         "total",    "a.b, c",  "sum(",    ")",       "(",
                                         ",",        ".",       ".eq.",    ".in.(",   ".like.",
                                         "\"",       "'",       ":",       "*",       "EVIL"};
    unsigned seed = 1, accepted = 0;

    for (int round = 0; round < 100000; round++) {
        AUTO_STRV struct strv parts = {0};
        AUTO_QUERY struct query query = {0};

        for (int i = 0, count = 2 + rand_r(&seed) % 5; i < count; i++)
            strv_add(&parts, pieces[(size_t)rand_r(&seed) % (i ? COUNT(pieces) : 4)]);

        AUTO_FREE char *text = strv_join(&parts, "");
        if (parse(text, &query) < 0)
            continue;

        AUTO_STATEMENT struct statement statement = statement_build(DIALECT_SQLITE, "v", &query, 1);
        assert_null(strstr(statement.text, "EVIL"));
        accepted++;
    }
    assert_true(accepted > 100);
}

static char *render(const char *parameters, uint64_t max_rows, uint64_t max_bytes)
{
    static const char *const cells[] = {"", "a,\"b\"", "\xff", "#"};
    AUTO_QUERY struct query query = {0};
    struct rows rows = {&query, max_rows, max_bytes};

    assert_int_equal(parse(parameters, &query), 0);
    rows_begin(&rows);
    for (size_t i = 0; i < COUNT(cells); i++) {
        rows_add(&rows, CELL_TEXT, cells[i], strlen(cells[i]));
        rows_add(&rows, i ? CELL_NUMBER : CELL_NULL, i == 1 ? "NaN" : "1.50",
                 i == 1 ? 3
                 : i    ? 4
                        : 0);
    }

    char *text =
        rows_end(&rows) < 0 ? xstrdup(error_text()) : xstrndup(rows.out.data, rows.out.end);
    buffer_free(&rows.out);
    return text;
}

TEST(a_result_is_cut_between_rows_and_says_so)
{
#define CSV "select=region,total&format=csv"
#define TWO_ROWS "region,total\n\"\",\n\"a,\"\"b\"\"\",NaN\n"
    assert_made(render(CSV, 4, 100), TWO_ROWS "\\xff,1.50\n\"#\",1.50\n");
    assert_made(render(CSV "&limit=2", 2, 100), TWO_ROWS);
    assert_made(render(CSV, 2, 100), TWO_ROWS "# truncated by max_rows; go on with offset=2\n");
    assert_made(render(CSV, 4, 38), TWO_ROWS "# truncated by max_result_mb; go on with offset=2\n");
    assert_made(render(CSV, 4, 14),
                "a single row is larger than the result limit of 14 B; select fewer columns");
    assert_made(
        render("select=r:region,t:total&offset=5", 3, 200),
        "{\"columns\":[\"r\",\"t\"],\"rows\":[\n{\"r\":\"\",\"t\":null},\n"
        "{\"r\":\"a,\\\"b\\\"\",\"t\":\"NaN\"},\n{\"r\":{\"base64\":\"/w==\"},\"t\":1.50}\n],"
        "\"truncated\":true,\"truncated_by\":\"max_rows\",\"next_offset\":8}\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_query_becomes_one_statement),
        cmocka_unit_test(names_are_quoted_and_values_are_bound),
        cmocka_unit_test(only_a_star_is_special_in_a_pattern),
        cmocka_unit_test(a_mistake_is_told_how_to_mend),
        cmocka_unit_test(no_mix_of_pieces_reaches_a_statement),
        cmocka_unit_test(a_result_is_cut_between_rows_and_says_so),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
