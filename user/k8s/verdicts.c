#include "k8s/verdicts.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/outfile.h"

enum {
    MAX_FILE_BYTES = 1 << 20
};

static json_t *list_values(const struct flag_values *values)
{
    json_t *list = json_array();

    for (size_t i = 0; i < values->count; i++)
        json_array_append_new(list, json_string(values->items[i]));
    return list;
}

int verdicts_load(struct verdicts *verdicts, const struct workloads_opts *opts)
{
    struct buffer text = {0};
    json_t *file = NULL;

    verdicts->path = opts->state_file;
    if (!verdicts->path)
        return 0;
    verdicts->flags =
        json_pack("[oooi]", list_values(&opts->namespaces), list_values(&opts->excluded_namespaces),
                  list_values(&opts->selectors), (int)opts->annotation);
    if (buffer_read_file(&text, AT_FDCWD, verdicts->path, MAX_FILE_BYTES) == 0)
        file = json_loads(buffer_text(&text), 0, NULL);
    if (json_equal(json_object_get(file, "flags"), verdicts->flags))
        verdicts->earlier = json_incref(json_object_get(file, "selected"));
    json_decref(file);
    buffer_free(&text);
    return verdicts->flags ? 0 : -ENOMEM;
}

void verdicts_free(struct verdicts *verdicts)
{
    json_decref(verdicts->flags);
    json_decref(verdicts->earlier);
    json_decref(verdicts->saved);
}

enum verdict verdicts_recall(const struct verdicts *verdicts, const char *uid)
{
    const json_t *selected = json_object_get(verdicts->earlier, uid);

    if (!json_is_boolean(selected))
        return VERDICT_UNDECIDED;
    return json_is_true(selected) ? VERDICT_SELECTED : VERDICT_EXCLUDED;
}

static void add_pod(void *selected, const struct pod *pod)
{
    json_object_set_new(selected, pod->uid, json_boolean(pod->verdict == VERDICT_SELECTED));
}

static int write_file(const char *path, const json_t *contents)
{
    struct outfile *file = NULL;
    int err = outfile_open(path, &file);

    if (!err)
        err =
            json_dumpf(contents, outfile_stream(file), JSON_COMPACT) ? -EIO : outfile_commit(file);
    outfile_free(file);
    return err;
}

void verdicts_save(struct verdicts *verdicts, struct pod_table *pods)
{
    json_t *contents;
    int err = 0;

    if (!verdicts->path)
        return;
    contents = json_pack("{sOs{}}", "flags", verdicts->flags, "selected");
    pod_table_each_running(pods, add_pod, json_object_get(contents, "selected"));
    if (!json_equal(contents, verdicts->saved))
        err = write_file(verdicts->path, contents);
    if (err) {
        /* The old file could let in a pod that has opted out since. */
        (void)!truncate(verdicts->path, 0);
        if (!verdicts->failing)
            log_warning("cannot write %s: %s; a restart will need the API server to choose pods",
                        verdicts->path, strerror(-err));
        json_decref(contents);
    }
    verdicts->failing = err;
    json_decref(verdicts->saved);
    verdicts->saved = err ? NULL : contents;
}
