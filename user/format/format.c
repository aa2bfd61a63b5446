#include "format/format.h"

#include <string.h>

#include "base/macros.h"
#include "format/folded.h"

static const struct format formats[] = {
    {"folded", ".folded", folded_write},
};

const struct format *format_by_name(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        if (strcmp(name, formats[i].name) == 0)
            return &formats[i];
    return NULL;
}

const struct format *format_by_path(const char *path)
{
    size_t length = strlen(path);

    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        size_t tail = strlen(formats[i].extension);

        if (length >= tail && strcasecmp(path + length - tail, formats[i].extension) == 0)
            return &formats[i];
    }
    return &formats[0];
}
