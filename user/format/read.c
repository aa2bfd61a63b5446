#include "format/read.h"

#include <string.h>

#include "format/folded_read.h"
#include "format/pprof_read.h"

#define ONLY_THESE "only pprof and folded files can be read"

static int refuse_known_formats(struct source *source)
{
    static const struct {
        const char *magic;
        const char *reason;
    } formats[] = {
        {"\xff\xfe", "UTF-16 text; recode it with 'iconv -f UTF-16 -t UTF-8'"},
        {"\xfe\xff", "UTF-16 text; recode it with 'iconv -f UTF-16 -t UTF-8'"},
        {"MOJ\x01", "Austin's binary format; turn it into text with mojo2austin"},
        {"MOJ\x02", "Austin's binary format; turn it into text with mojo2austin"},
        {"MOJ\x03", "Austin's binary format; turn it into text with mojo2austin"},
        {"PK\x03\x04", "a zip archive; unpack it first"},
        {"\x1f\x8b", "gzipped twice; unpack it first"},
        {"\x28\xb5\x2f\xfd", "packed with zstd; unpack it first"},
        {"\xfd\x37zXZ", "packed with xz; unpack it first"},
        {"BZh9", "packed with bzip2; unpack it first"},
        {"PERFILE2", "a perf.data file; fold the output of 'perf script' first"},
        {"<!doctype", "an HTML page; " ONLY_THESE},
        {"<?xml", "SVG or XML; " ONLY_THESE},
        {"<svg ", "SVG; " ONLY_THESE},
        {"{\"", "JSON; " ONLY_THESE},
        {"digraph ", "a Graphviz file; " ONLY_THESE},
        {"# callgrind format", "a callgrind file; " ONLY_THESE},
    };

    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        size_t length = strlen(formats[i].magic);

        if (source->size >= length && strncasecmp(source->data, formats[i].magic, length) == 0)
            return source_fail(source, READ_FOREIGN, "is %s", formats[i].reason);
    }
    return 0;
}

static int read_source(struct source *source, struct profile *profile)
{
    int err = refuse_known_formats(source);

    if (err)
        return err;
    if (pprof_recognizes(source))
        return pprof_read(source, profile);
    if (memchr(source->data, '\0', MIN(source->size, SNIFFED_BYTES)))
        return source_fail(source, READ_FOREIGN, "is binary, but not pprof; " ONLY_THESE);
    return folded_read(source, profile);
}

int read_profile(FILE *in, const struct read_opts *opts, struct profile **out,
                 struct read_error *error)
{
    const struct profile_meta meta = {.period_ns = opts->period_ns};
    struct profile *profile = NULL;
    struct source source;
    int err = source_open(&source, in, opts, error);

    err = err ?: profile_new(&meta, &profile);
    err = err ?: read_source(&source, profile);
    if (err == -ENOMEM)
        source_fail(&source, err, "does not fit in memory; split it into smaller files");
    source_close(&source);
    if (err)
        profile_free(profile);
    else
        *out = profile;
    return err;
}

int read_profile_memory(const void *data, size_t size, const struct read_opts *opts,
                        struct profile **out, struct read_error *error)
{
    FILE *in = fmemopen(size ? (void *)data : "", size, "r");
    int err;

    if (!in) {
        snprintf(error->message, sizeof(error->message), "out of memory");
        return -ENOMEM;
    }
    err = read_profile(in, opts, out, error);
    fclose(in);
    return err;
}
