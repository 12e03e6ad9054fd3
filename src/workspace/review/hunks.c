/*
 * Myers's search for the fewest lines to remove and add. Lines that only one side has are set aside
 * first. To bound the time, the search gives up after a fixed number of edits, takes the path that
 * got furthest, and begins again there: the result is then still right, only perhaps not the
 * shortest.
 */
#include "workspace/review/hunks.h"

#include "lib/base/alloc.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum { CONTEXT = 3, EDITS_MAX = 256, SEARCHED_MAX = 1 << 20 };

struct line {
    const char *start;
    unsigned length; /* with its newline */
    unsigned kind;   /* the same for equal lines */
    bool is_changed;
};

struct side {
    struct line *lines;
    size_t count;
    struct line **searched; /* those that the other side has too */
    size_t searched_count;
};

static void side_free(struct side *side)
{
    free(side->lines);
    free(side->searched);
}

static void split(struct text text, struct side *side)
{
    for (size_t at = 0, length; at < text.length; at += length) {
        const char *end = memchr(text.bytes + at, '\n', text.length - at);

        length = end ? (size_t)(end - text.bytes) + 1 - at : text.length - at;
        side->lines = xgrow(side->lines, side->count, sizeof *side->lines);
        side->lines[side->count++] = (struct line){text.bytes + at, (unsigned)length};
    }
}

static int compare(const struct line *left, const struct line *right)
{
    if (left->length != right->length)
        return left->length < right->length ? -1 : 1;
    return memcmp(left->start, right->start, left->length);
}

static int by_text(const void *left, const void *right)
{
    return compare(*(struct line *const *)left, *(struct line *const *)right);
}

/* Gives a kind to the lines of both sides but the first `head` and the last `tail`. */
static void classify_lines(struct side sides[2], size_t head, size_t tail)
{
    size_t count = 0, total = sides[0].count + sides[1].count - 2 * (head + tail);
    AUTO_FREE struct line **sorted = xalloc(total * sizeof(struct line *));
    AUTO_FREE unsigned char *has = xalloc(total); /* by kind: a bit for each side that has it */

    for (int i = 0; i < 2; i++)
        for (size_t at = head; at < sides[i].count - tail; at++)
            sorted[count++] = &sides[i].lines[at];
    qsort(sorted, total, sizeof(struct line *), by_text);
    for (size_t i = 1; i < total; i++)
        sorted[i]->kind = sorted[i - 1]->kind + (compare(sorted[i], sorted[i - 1]) != 0);
    for (int i = 0; i < 2; i++)
        for (size_t at = head; at < sides[i].count - tail; at++)
            has[sides[i].lines[at].kind] |= (unsigned char)(1 << i);
    for (int i = 0; i < 2; i++) {
        sides[i].searched = xalloc(sides[i].count * sizeof(struct line *));
        for (size_t at = head; at < sides[i].count - tail; at++)
            if (has[sides[i].lines[at].kind] == 3 && total <= SEARCHED_MAX)
                sides[i].searched[sides[i].searched_count++] = &sides[i].lines[at];
            else
                sides[i].lines[at].is_changed = true;
    }
}

/* reach[edits][removed]: how far into the old lines a path with that many of each gets. */
struct diff_search {
    struct line **old, **new;
    long old_count, new_count;
    int reach[EDITS_MAX + 1][EDITS_MAX + 1];
};

static long new_position(long old, long edits, long removed)
{
    return old + edits - 2 * removed;
}

/* Where the path stands after its last edit, or -1 if there is none. Sets *is_removal. */
static long last_edit(const struct diff_search *search, long edits, long removed, bool *is_removal)
{
    long by_removing = removed ? search->reach[edits - 1][removed - 1] : -1;
    long by_adding = removed < edits ? search->reach[edits - 1][removed] : -1;

    by_removing = by_removing >= 0 && by_removing < search->old_count ? by_removing + 1 : -1;
    if (by_adding >= 0 && new_position(by_adding, edits, removed) > search->new_count)
        by_adding = -1;
    *is_removal = by_removing > by_adding;
    return MAX(by_removing, by_adding);
}

/* Returns the number of removals on the path of `edits` edits that gets furthest. */
static long extend(struct diff_search *search, long edits)
{
    long best = 0, furthest = -1;
    bool is_removal;

    for (long removed = 0; removed <= edits; removed++) {
        long old = edits ? last_edit(search, edits, removed, &is_removal) : 0;
        long new = new_position(old, edits, removed);

        while (old >= 0 && old < search->old_count && new < search->new_count &&
               search->old[old]->kind == search->new[new]->kind)
            old++, new ++;
        search->reach[edits][removed] = (int)old;
        if (old >= 0 && old + new > furthest) {
            furthest = old + new;
            best = removed;
        }
    }
    return best;
}

static void search_stretch(struct diff_search *search)
{
    long edits = -1, removed, old, new;

    do {
        removed = extend(search, ++edits);
        old = search->reach[edits][removed];
        new = new_position(old, edits, removed);
    } while (edits < EDITS_MAX && (old < search->old_count || new < search->new_count));
    for (bool is_removal; edits; edits--, removed -= is_removal) {
        long at = last_edit(search, edits, removed, &is_removal);

        (is_removal ? search->old[at - 1] : search->new[new_position(at, edits, removed) - 1])
            ->is_changed = true;
    }
    search->old += old;
    search->new += new;
    search->old_count -= old;
    search->new_count -= new;
}

static void mark_changes(struct side sides[2])
{
    size_t head = 0, tail = 0, shorter = MIN(sides[0].count, sides[1].count);

    while (head < shorter && compare(&sides[0].lines[head], &sides[1].lines[head]) == 0)
        head++;
    while (head + tail < shorter && compare(&sides[0].lines[sides[0].count - 1 - tail],
                                            &sides[1].lines[sides[1].count - 1 - tail]) == 0)
        tail++;
    classify_lines(sides, head, tail);
    if (!sides[0].searched_count)
        return;

    AUTO_FREE struct diff_search *search = allocated(malloc(sizeof *search));
    search->old = sides[0].searched;
    search->new = sides[1].searched;
    search->old_count = (long)sides[0].searched_count;
    search->new_count = (long)sides[1].searched_count;
    while (search->old_count || search->new_count)
        search_stretch(search);
}

struct line_position {
    size_t old, new;
};

static bool is_changed(const struct side *side, size_t at)
{
    return at < side->count && side->lines[at].is_changed;
}

/* Advances over at most `most` equal lines, and returns how many there were. */
static size_t pass_alike(const struct side sides[2], struct line_position *at, size_t most)
{
    size_t count = 0;

    for (; count < most && at->old < sides[0].count && at->new < sides[1].count &&
           !is_changed(&sides[0], at->old) && !is_changed(&sides[1], at->new);
         count++)
        at->old++, at->new ++;
    return count;
}

/* Changes with at most twice the context between them share a hunk. */
static struct line_position find_end(const struct side sides[2], struct line_position at)
{
    for (;;) {
        while (is_changed(&sides[0], at.old))
            at.old++;
        while (is_changed(&sides[1], at.new))
            at.new ++;

        struct line_position next = at;
        pass_alike(sides, &next, 2 * CONTEXT);
        if (!is_changed(&sides[0], next.old) && !is_changed(&sides[1], next.new))
            break;
        at = next;
    }
    pass_alike(sides, &at, CONTEXT);
    return at;
}

static int name_range(char *text, size_t size, char sign, size_t from, size_t count)
{
    return count == 1 ? snprintf(text, size, " %c%zu", sign, from + 1)
                      : snprintf(text, size, " %c%zu,%zu", sign, from + !!count, count);
}

static void print_hunk(const struct side sides[2], struct line_position at,
                       struct line_position end, hunk_printer *print, void *context)
{
    static const char unended[] = "\\ No newline at end of file";
    char old[48], new[48], heading[sizeof old + sizeof new + 8];

    name_range(old, sizeof old, '-', at.old, end.old - at.old);
    name_range(new, sizeof new, '+', at.new, end.new - at.new);
    print(context, 0, heading, (size_t)snprintf(heading, sizeof heading, "@@%s%s @@", old, new));
    while (at.old < end.old || at.new < end.new) {
        char sign = is_changed(&sides[0], at.old) ? '-' : is_changed(&sides[1], at.new) ? '+' : ' ';
        const struct line *line = sign == '+' ? &sides[1].lines[at.new] : &sides[0].lines[at.old];
        bool has_newline = line->start[line->length - 1] == '\n';

        print(context, sign, line->start, line->length - has_newline);
        if (!has_newline)
            print(context, 0, unended, strlen(unended));
        at.old += sign != '+';
        at.new += sign != '-';
    }
}

void hunks_print(struct text before, struct text after, hunk_printer *print, void *context)
{
    struct side sides[2] = {0};
    struct line_position at = {0};

    split(before, &sides[0]);
    split(after, &sides[1]);
    mark_changes(sides);
    for (;;) {
        size_t alike = pass_alike(sides, &at, (size_t)-1), lead = MIN(alike, (size_t)CONTEXT);

        if (at.old == sides[0].count && at.new == sides[1].count)
            break;

        struct line_position end = find_end(sides, at);
        print_hunk(sides, (struct line_position){at.old - lead, at.new - lead}, end, print,
                   context);
        at = end;
    }
    side_free(&sides[0]);
    side_free(&sides[1]);
}
