/* The agent's flags for labels and pod selection. */
#pragma once

#include <getopt.h>
#include <stddef.h>

enum {
    MAX_FLAG_REPEATS = 32
};

/* The values of a flag that may repeat. Each is itself a list with commas. */
struct flag_values {
    const char *items[MAX_FLAG_REPEATS];
    size_t count;
};

enum annotation_mode {
    ANNOTATION_IGNORE,
    ANNOTATION_OPT_OUT,
    ANNOTATION_OPT_IN,
};

/* Start from {0}. */
struct workloads_opts {
    const char *node;
    const char *api_url;
    const char *token_file;
    const char *ca_file;
    const char *log_dir;
    const char *state_file;
    const char *cgroup_root;
    struct flag_values namespaces;
    struct flag_values excluded_namespaces;
    struct flag_values selectors;
    struct flag_values pod_labels;
    enum annotation_mode annotation;
};

/* Above the values that commands use for flags of their own. */
enum {
    WORKLOADS_FLAG_NODE = 0x3000,
    WORKLOADS_FLAG_API,
    WORKLOADS_FLAG_TOKEN_FILE,
    WORKLOADS_FLAG_CA_FILE,
    WORKLOADS_FLAG_LOG_DIR,
    WORKLOADS_FLAG_STATE_FILE,
    WORKLOADS_FLAG_CGROUP_ROOT,
    WORKLOADS_FLAG_NAMESPACES,
    WORKLOADS_FLAG_EXCLUDED_NAMESPACES,
    WORKLOADS_FLAG_SELECTOR,
    WORKLOADS_FLAG_POD_LABELS,
    WORKLOADS_FLAG_ANNOTATION,
};

/* Rows for a command's table of long flags. */
/* clang-format off */
#define WORKLOADS_LONG_FLAGS                                                             \
    {"node", required_argument, NULL, WORKLOADS_FLAG_NODE},                              \
    {"kube-api", required_argument, NULL, WORKLOADS_FLAG_API},                           \
    {"kube-token-file", required_argument, NULL, WORKLOADS_FLAG_TOKEN_FILE},             \
    {"kube-ca-file", required_argument, NULL, WORKLOADS_FLAG_CA_FILE},                   \
    {"kube-log-dir", required_argument, NULL, WORKLOADS_FLAG_LOG_DIR},                   \
    {"kube-state-file", required_argument, NULL, WORKLOADS_FLAG_STATE_FILE},             \
    {"cgroup-root", required_argument, NULL, WORKLOADS_FLAG_CGROUP_ROOT},                \
    {"namespaces", required_argument, NULL, WORKLOADS_FLAG_NAMESPACES},                  \
    {"exclude-namespaces", required_argument, NULL, WORKLOADS_FLAG_EXCLUDED_NAMESPACES}, \
    {"pod-selector", required_argument, NULL, WORKLOADS_FLAG_SELECTOR},                  \
    {"pod-labels", required_argument, NULL, WORKLOADS_FLAG_POD_LABELS},                  \
    {"pod-annotation", required_argument, NULL, WORKLOADS_FLAG_ANNOTATION}
/* clang-format on */

#define WORKLOADS_HELP                                                                           \
    "\nKubernetes:\n"                                                                            \
    "  --node NAME             this node; in a pod, starts the watch (default: host name)\n"     \
    "  --namespaces A,B        profile only the pods in these\n"                                 \
    "  --exclude-namespaces A,B\n"                                                               \
    "  --pod-selector TEXT     profile only pods that match, as in kubectl get -l\n"             \
    "  --pod-annotation MODE   what pybpfprof/profile does: opt-out, opt-in or ignore\n"         \
    "                          (default)\n"                                                      \
    "  --pod-labels KEY,KEY    pod labels to copy to samples\n"                                  \
    "  --kube-api URL, --kube-token-file FILE, --kube-ca-file FILE\n"                            \
    "                          (default: those of the pod that the agent runs in)\n"             \
    "  --kube-log-dir DIR      names pods while the API is away (default /var/log/containers)\n" \
    "  --kube-state-file FILE  keeps the choice of pods for a restart while the API is away\n"   \
    "  --cgroup-root DIR       where the host's cgroups are (default /sys/fs/cgroup)\n"

/*
 * For the default case of a command's flag switch. Fails for a bad value, which it logs, and for
 * any flag that is not one of the above.
 */
int workloads_take_flag(struct workloads_opts *opts, int flag, const char *value);
