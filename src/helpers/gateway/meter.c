#include "helpers/gateway/meter.h"

#include "helpers/gateway/config.h"

static bool spent;

static uint64_t left_of(uint64_t most, uint64_t used)
{
    return used < most ? most - used : 0;
}

uint64_t meter_upload_left(void)
{
    uint64_t own = left_of(config.upload_bytes, config.box->uploaded),
             runs = left_of(config.run_upload_bytes, config.run->uploaded);

    return spent ? 0 : own < runs ? own : runs;
}

bool meter_upload(uint64_t bytes)
{
    if (bytes > meter_upload_left())
        return !(spent = true);
    config.box->uploaded += bytes;
    config.run->uploaded += bytes;
    return true;
}

void meter_download(uint64_t bytes)
{
    config.run->downloaded += bytes;
}
