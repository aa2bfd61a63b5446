#include "base/json.h"

#include <string.h>

#include "base/text.h"

json_t *json_untrusted(const char *text)
{
    struct buffer escaped = {0};
    json_t *string;

    text_escape(&escaped, text, strlen(text), "");
    string = escaped.failed ? NULL : json_string(buffer_text(&escaped));
    buffer_free(&escaped);
    return string;
}
