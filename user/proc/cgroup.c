#include "proc/cgroup.h"

#include <errno.h>
#include <fts.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/log.h"
#include "proc/proc.h"

#define HEX_DIGITS "0123456789abcdef"
enum {
    CGROUP_FILE_LIMIT = 1 << 17
};

/* The id of the v1 hierarchy whose first controller, or name, is among a mount's options. */
static int hierarchy_with(const char *options)
{
    const struct mntent mount = {.mnt_opts = (char *)options};
    struct buffer text = {0};
    char *rest, *line;
    int found = -1;

    proc_read_file(getpid(), "cgroup", CGROUP_FILE_LIMIT, &text);
    for (rest = text.data; found < 0 && (line = strsep(&rest, "\n"));) {
        char *controllers;
        int id = (int)strtol(line, &controllers, 10);

        if (id <= 0 || *controllers++ != ':')
            continue;
        controllers[strcspn(controllers, ",:")] = '\0';
        if (hasmntopt(&mount, controllers))
            found = id;
    }
    buffer_free(&text);
    return found;
}

int cgroup_legacy_hierarchy(void)
{
    static const char *const preferred[] = {"pids", "cpu", "memory", "name=systemd"};

    for (size_t i = 0; i < ARRAY_SIZE(preferred); i++) {
        int id = hierarchy_with(preferred[i]);

        if (id > 0)
            return id;
    }
    return -1;
}

/* Calls `try` on each cgroup mount, unified ones first, until it returns other than -ENOENT. */
static int try_mounts(int (*try)(const char *root, const char *wanted, struct cgroup_ref *out),
                      const char *wanted, struct cgroup_ref *out)
{
    static const char *const types[] = {"cgroup2", "cgroup"};
    int err = -ENOENT;

    for (size_t i = 0; i < ARRAY_SIZE(types) && err == -ENOENT; i++) {
        FILE *mounts = setmntent("/proc/self/mounts", "re");

        if (!mounts)
            return -errno;
        for (const struct mntent *mount; err == -ENOENT && (mount = getmntent(mounts));) {
            if (strcmp(mount->mnt_type, types[i]) != 0)
                continue;
            out->hierarchy = i == 0 ? 0 : hierarchy_with(mount->mnt_opts);
            err = try(mount->mnt_dir, wanted, out);
        }
        endmntent(mounts);
    }
    return err;
}

/* A cgroup's id is the inode number of its directory. */
static int take_directory(const char *root, const char *path, struct cgroup_ref *out)
{
    struct stat mount, found;

    if (stat(root, &mount) || stat(path, &found) || !S_ISDIR(found.st_mode) ||
        found.st_dev != mount.st_dev)
        return -ENOENT;
    out->id = found.st_ino;
    snprintf(out->path, sizeof(out->path), "%s", path);
    return 0;
}

static int take_below_root(const char *root, const char *name, struct cgroup_ref *out)
{
    char path[PATH_MAX];

    if (snprintf(path, sizeof(path), "%s/%s", root, name) >= (int)sizeof(path))
        return -ENOENT;
    return take_directory(root, path, out);
}

int cgroup_resolve(const char *path, struct cgroup_ref *out)
{
    if (*path &&
        (!try_mounts(take_directory, path, out) || !try_mounts(take_below_root, path, out)))
        return 0;
    log_error("'%s' is not a cgroup; give a directory under /sys/fs/cgroup, or a path from "
              "/proc/PID/cgroup",
              path);
    return -ENOENT;
}

bool cgroup_name_container(const char *name, size_t size, char id[CONTAINER_ID_LENGTH + 1])
{
    size_t run = 0;

    /* CRI-O and Podman name the cgroup of a container's monitor after it too. */
    if (memmem(name, size, "conmon-", strlen("conmon-")))
        return false;
    for (size_t at = 0; at <= size; at++) {
        if (at < size && name[at] && strchr(HEX_DIGITS, name[at])) {
            run++;
        } else if (run == CONTAINER_ID_LENGTH) {
            /* systemd gives a container's mounts units, and so cgroups, of their own. */
            if (memmem(name + at, size - at, ".mount", strlen(".mount")))
                return false;
            memcpy(id, name + at - run, run);
            id[run] = '\0';
            return true;
        } else {
            run = 0;
        }
    }
    return false;
}

bool cgroup_name_pod(const char *name, size_t size, char uid[POD_UID_LENGTH + 1])
{
    const char *end = name + size, *at = memmem(name, size, "-pod", strlen("-pod"));
    char found[POD_UID_LENGTH + 1] = "";
    size_t length = 0;

    /* The cgroupfs driver writes podUID, and the systemd one kubepods-QOS-podUID.slice. */
    if (at && memmem(name, at - name, "kubepods", strlen("kubepods")))
        at += strlen("-pod");
    else if (size > strlen("pod") && memcmp(name, "pod", strlen("pod")) == 0)
        at = name + strlen("pod");
    else
        return false;
    for (; at < end && *at != '.'; at++) {
        if (length == POD_UID_LENGTH || !*at || !strchr(HEX_DIGITS "-_", *at))
            return false;
        found[length++] = *at == '_' ? '-' : *at;
    }
    if (length != POD_UID_LENGTH && length != STATIC_POD_UID_LENGTH)
        return false;
    memcpy(uid, found, sizeof(found));
    return true;
}

bool cgroup_name_is_unit(const char *name, size_t size)
{
    static const char *const endings[] = {".service", ".scope"};

    for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
        size_t length = strlen(endings[i]);

        if (size > length && memcmp(name + size - length, endings[i], length) == 0)
            return true;
    }
    return false;
}

static int take_container(const char *root, const char *prefix, struct cgroup_ref *out)
{
    char *roots[] = {(char *)root, NULL};
    char id[CONTAINER_ID_LENGTH + 1], first[CONTAINER_ID_LENGTH + 1] = "";
    FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
    int err = -ENOENT;

    if (!tree)
        return -errno;
    for (const FTSENT *entry; err != -ENOTUNIQ && (entry = fts_read(tree));) {
        if (entry->fts_info != FTS_D ||
            !cgroup_name_container(entry->fts_name, entry->fts_namelen, id) ||
            strncmp(id, prefix, strlen(prefix)) != 0)
            continue;
        if (err) {
            err = take_directory(root, entry->fts_path, out);
            memcpy(first, id, sizeof(id));
        } else if (strcmp(id, first) != 0) {
            err = -ENOTUNIQ;
        }
    }
    fts_close(tree);
    return err;
}

int cgroup_find_container(const char *prefix, struct cgroup_ref *out)
{
    /* Kubernetes writes ids as containerd://ID. */
    const char *scheme_end = strstr(prefix, "://");
    const char *id = scheme_end ? scheme_end + 3 : prefix;
    int err;

    if (!*id || id[strspn(id, HEX_DIGITS)]) {
        log_error(
            "'%s' is not a container id; give the hex id that 'docker ps' or 'crictl ps' shows",
            prefix);
        return -EINVAL;
    }
    err = try_mounts(take_container, id, out);
    if (err == -ENOTUNIQ)
        log_error("several containers' ids start with %s; give more digits", id);
    else if (err)
        log_error("no running container has the id %s; 'pybpfprof doctor' lists those with Python",
                  id);
    return err;
}

bool cgroup_process_container(pid_t pid, char id[CONTAINER_ID_LENGTH + 1])
{
    struct buffer text = {0};
    bool found = false;
    char *rest, *name;

    proc_read_file(pid, "cgroup", CGROUP_FILE_LIMIT, &text);
    /* The last is the innermost, and the unified hierarchy's if it has one. */
    for (rest = text.data; (name = strsep(&rest, "/\n"));)
        found |= cgroup_name_container(name, strlen(name), id);
    buffer_free(&text);
    return found;
}
