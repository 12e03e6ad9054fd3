/* A length of time as people type it: 90, 90s, 1.5s, 10m, 2h or 7d. */
#pragma once

/* Zero is a duration; the caller judges the range. */
int duration_parse(const char *text, double *seconds);
