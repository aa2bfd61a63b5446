/* Untrusted bytes in jansson's values. */
#pragma once

#include <jansson.h>

/* A string that holds `text` after text_escape(); NULL when memory runs out. */
json_t *json_untrusted(const char *text);
