/* Control groups, and the containers that they stand for. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    CONTAINER_ID_LENGTH = 64,
    POD_UID_LENGTH = 36,
    STATIC_POD_UID_LENGTH = 32, /* a hash of the manifest */
};

struct cgroup_ref {
    uint64_t id;
    int hierarchy; /* 0 for the unified one */
    char path[PATH_MAX];
};

/* `path` is a cgroup's directory, or a name from /proc/PID/cgroup. Logs its errors. */
int cgroup_resolve(const char *path, struct cgroup_ref *out);
/* The cgroup of the one container whose id starts with `prefix`. Logs its errors. */
int cgroup_find_container(const char *prefix, struct cgroup_ref *out);
/* A v1 hierarchy that container runtimes use, or -1 if there is none. */
int cgroup_legacy_hierarchy(void);

/* Whether one component of a cgroup path is a container's, and if so its id. */
bool cgroup_name_container(const char *name, size_t size, char id[CONTAINER_ID_LENGTH + 1]);
/* Whether one component of a cgroup path is a Kubernetes pod's, and if so its UID. */
bool cgroup_name_pod(const char *name, size_t size, char uid[POD_UID_LENGTH + 1]);
/* Whether one component of a cgroup path is a systemd service or scope. */
bool cgroup_name_is_unit(const char *name, size_t size);
/* The innermost container that a live process is in. */
bool cgroup_process_container(pid_t pid, char id[CONTAINER_ID_LENGTH + 1]);
