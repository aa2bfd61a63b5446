#include "unit/format/fixture.h"

#include <stdlib.h>
#include <string.h>

#include "format/format.h"
#include "format/read.h"

struct profile *fixture_read(const char *folded, uint64_t period_ns)
{
    const struct read_opts opts = {.name = "fixture", .period_ns = period_ns, .strict = true};
    struct profile *profile = NULL;
    struct read_error error;

    if (read_profile_memory(folded, strlen(folded), &opts, &profile, &error))
        fail_msg("%s", error.message);
    return profile;
}

void fixture_write(const struct profile *profile, const char *format, struct buffer *out)
{
    char *data = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&data, &size);

    assert_int_equal(format_by_name(format)->write(profile, stream), 0);
    assert_int_equal(fclose(stream), 0);
    buffer_clear(out);
    buffer_append(out, data, size);
    free(data);
}

void fixture_assert_folded(const struct profile *profile, const char *expected)
{
    struct buffer text = {0};

    fixture_write(profile, "folded", &text);
    assert_string_equal(buffer_text(&text), expected);
    buffer_free(&text);
}

uint32_t fixture_random(uint64_t *seed, uint32_t below)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed >> 33) % below;
}
