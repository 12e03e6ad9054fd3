/* Counts the bytes that pass through the gateway, and enforces the upload limits. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* False if these bytes would exceed a limit. From then on, nothing more may be uploaded. */
bool meter_upload(uint64_t bytes);
uint64_t meter_upload_left(void);
void meter_download(uint64_t bytes);
