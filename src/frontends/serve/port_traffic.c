#include "frontends/serve/port_traffic.h"

#include "lib/base/clock.h"

enum { PORTS_NAMED_MAX = 256, RECORD_EVERY_S = 60 };

struct port_text {
    char text[sizeof "other"];
};

/* Its key in `table`. Ports past those that fit share one. */
static struct port_text key_of(const json_t *table, unsigned port)
{
    struct port_text key;

    snprintf(key.text, sizeof key.text, "%u", (uint16_t)port);
    return json_object_get(table, key.text) || json_object_size(table) < PORTS_NAMED_MAX
               ? key
               : (struct port_text){"other"};
}

void port_traffic_begin(struct sandbox *sandbox, unsigned port)
{
    struct port_text key = key_of(sandbox->ports_dialled, port);

    if (json_object_get(sandbox->ports_dialled, key.text))
        return;
    sandbox->ports_dialled = sandbox->ports_dialled ?: json_object();
    json_object_set_new(sandbox->ports_dialled, key.text, json_true());
    sandbox_record(sandbox, "port", json_pack("{si}", "port", (int)port));
}

void port_traffic_count(struct sandbox *sandbox, unsigned port, const char *what, size_t amount)
{
    if (!amount)
        return;
    if (!sandbox->traffic) {
        sandbox->traffic = json_object();
        sandbox->traffic_due = loop_now() + (int64_t)RECORD_EVERY_S * NS_PER_S;
        loop_wake(&sandbox->task);
    }

    struct port_text key = key_of(sandbox->traffic, port);
    if (!json_object_get(sandbox->traffic, key.text))
        json_object_set_new(sandbox->traffic, key.text, json_object());

    json_t *totals = json_object_get(sandbox->traffic, key.text);
    json_t *total = json_object_get(totals, what);
    if (total)
        json_integer_set(total, json_integer_value(total) + (json_int_t)amount);
    else
        json_object_set_new(totals, what, json_integer((json_int_t)amount));
}

void port_traffic_record(struct sandbox *sandbox)
{
    if (sandbox->traffic)
        sandbox_record(sandbox, "traffic", json_pack("{so}", "ports", take(&sandbox->traffic)));
}
