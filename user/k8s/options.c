#include "k8s/options.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"

static int add_value(struct flag_values *values, const char *value)
{
    if (values->count == MAX_FLAG_REPEATS) {
        log_error("a flag is given over %d times; join its values with commas", MAX_FLAG_REPEATS);
        return -EINVAL;
    }
    /* A manifest may set a variable to nothing, as a place to fill in. */
    if (*value)
        values->items[values->count++] = value;
    return 0;
}

static int set_annotation_mode(struct workloads_opts *opts, const char *value)
{
    static const char *const names[] = {"ignore", "opt-out", "opt-in"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (strcmp(value, names[i]) == 0) {
            opts->annotation = i;
            return 0;
        }
    }
    log_error("--pod-annotation: '%s' is not a mode; choose opt-out, opt-in or ignore", value);
    return -EINVAL;
}

static int set_text(const char **text, const char *value)
{
    *text = *value ? value : NULL;
    return 0;
}

int workloads_take_flag(struct workloads_opts *opts, int flag, const char *value)
{
    switch (flag) {
    case WORKLOADS_FLAG_NODE:
        return set_text(&opts->node, value);
    case WORKLOADS_FLAG_API:
        return set_text(&opts->api_url, value);
    case WORKLOADS_FLAG_TOKEN_FILE:
        return set_text(&opts->token_file, value);
    case WORKLOADS_FLAG_CA_FILE:
        return set_text(&opts->ca_file, value);
    case WORKLOADS_FLAG_LOG_DIR:
        return set_text(&opts->log_dir, value);
    case WORKLOADS_FLAG_STATE_FILE:
        return set_text(&opts->state_file, value);
    case WORKLOADS_FLAG_CGROUP_ROOT:
        return set_text(&opts->cgroup_root, value);
    case WORKLOADS_FLAG_NAMESPACES:
        return add_value(&opts->namespaces, value);
    case WORKLOADS_FLAG_EXCLUDED_NAMESPACES:
        return add_value(&opts->excluded_namespaces, value);
    case WORKLOADS_FLAG_SELECTOR:
        return add_value(&opts->selectors, value);
    case WORKLOADS_FLAG_POD_LABELS:
        return add_value(&opts->pod_labels, value);
    case WORKLOADS_FLAG_ANNOTATION:
        return set_annotation_mode(opts, value);
    default:
        return -EINVAL;
    }
}
