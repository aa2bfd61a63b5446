#include "python/finder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/table.h"
#include "proc/proc.h"

enum {
    /* The kernel's table may hold two keys for each. */
    MAX_KNOWN = MAX_BINARIES / 2,
    MAX_MAPPINGS_A_SCAN = 2048,
};

struct file_stamp {
    uint64_t device, inode, size, changed_seconds, changed_ns;
};

struct finder {
    struct finder_opts opts;
    struct table known; /* struct python_binary by struct file_stamp */
};

struct scan {
    struct finder *finder;
    pid_t pid;
    pid_t tid;
    struct file_stamp executable;
    bool launcher;
    unsigned mappings;
    int err;
    struct python_process *found;
};

int finder_new(const struct finder_opts *opts, struct finder **out)
{
    *out = calloc(1, sizeof(**out));
    if (!*out)
        return -ENOMEM;
    (*out)->opts = *opts;
    (*out)->known = TABLE_OF(struct python_binary);
    return 0;
}

void finder_free(struct finder *finder)
{
    if (!finder)
        return;
    table_free(&finder->known);
    free(finder);
}

static int read_new_binary(struct scan *scan, int path_fd, const struct file_stamp *stamp,
                           struct python_binary *binary)
{
    struct finder *finder = scan->finder;
    struct python_binary *kept;
    char link[32];
    int fd, err;

    if (table_count(&finder->known) >= MAX_KNOWN) {
        table_free(&finder->known);
        if (finder->opts.forget)
            finder->opts.forget(finder->opts.context);
    }
    snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
    /* O_NONBLOCK: a lease on the file would hold up a plain open. */
    fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return -errno;
    err = python_binary_inspect(fd, binary);
    if (!err && finder->opts.learn)
        err = finder->opts.learn(finder->opts.context, scan->pid, fd, binary);
    close(fd);
    if (err)
        return err;
    kept = table_put(&finder->known, stamp, sizeof(*stamp));
    if (!kept)
        return -ENOMEM;
    *kept = *binary;
    return 0;
}

/* `mapping` is NULL for the executable. */
static int examine(struct scan *scan, const struct proc_mapping *mapping, struct file_stamp *stamp,
                   struct python_binary *binary)
{
    int fd = proc_open_mapped(scan->tid, mapping), err = 0;
    const struct python_binary *known;
    struct statx file;

    if (fd < 0)
        return fd;
    /* Opening a device can have effects of its own. */
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &file) ||
        !S_ISREG(file.stx_mode)) {
        close(fd);
        return -ENOEXEC;
    }
    *stamp =
        (struct file_stamp){(uint64_t)file.stx_dev_major << 32 | file.stx_dev_minor, file.stx_ino,
                            file.stx_size, file.stx_ctime.tv_sec, file.stx_ctime.tv_nsec};
    known = table_get(&scan->finder->known, stamp, sizeof(*stamp));
    if (known)
        *binary = *known;
    else
        err = read_new_binary(scan, fd, stamp, binary);
    close(fd);
    return err;
}

/* In a stray mapping of the file, or a runtime that never started, the list is empty. */
static enum python_state runtime_state(struct scan *scan, const struct python_binary *binary,
                                       uint64_t bias)
{
    uint64_t interp = 0, threads;
    int err =
        proc_read_memory(scan->tid, bias + binary->facts.interpreters, &interp, sizeof(interp));

    if (err == -EPERM)
        scan->err = -EACCES;
    if (interp && !proc_read_memory(scan->tid, interp + binary->layout.interp_threads, &threads,
                                    sizeof(threads)))
        return PYTHON_RUNNING;
    return PYTHON_NOT_STARTED;
}

static bool scan_mapping(void *context, const struct proc_mapping *mapping)
{
    struct scan *scan = context;
    struct python_process *found = scan->found;
    enum python_state state = PYTHON_ABSENT;
    struct python_binary binary = {0};
    struct file_stamp stamp = {0};
    int err = examine(scan, mapping, &stamp, &binary);
    uint64_t bias =
        mapping->start - mapping->offset + binary.facts.text_offset - binary.facts.text_address;

    if (err == -EPERM || err == -EACCES)
        scan->err = -EACCES;
    if (!err && binary.facts.kind == BINARY_PYTHON)
        state = runtime_state(scan, &binary, bias);
    else if (!err && binary.facts.kind == BINARY_UNSUPPORTED)
        state = PYTHON_UNSUPPORTED;
    if (state > found->state) {
        found->state = state;
        found->binary = binary;
        found->runtime = bias + binary.facts.runtime;
        found->code_address = mapping->start;
        found->in_executable = memcmp(&stamp, &scan->executable, sizeof(stamp)) == 0;
        found->stock = found->in_executable || scan->launcher;
        snprintf(found->path, sizeof(found->path), "%s", mapping->path);
    }
    return found->state != PYTHON_RUNNING && ++scan->mappings < MAX_MAPPINGS_A_SCAN;
}

int finder_scan(struct finder *finder, pid_t pid, struct python_process *found)
{
    struct scan scan = {.finder = finder, .pid = pid, .tid = proc_live_thread(pid), .found = found};
    struct python_binary executable = {0};
    int err;

    found->state = PYTHON_ABSENT;
    if (scan.tid < 0)
        return -ESRCH;
    examine(&scan, NULL, &scan.executable, &executable);
    scan.launcher = executable.facts.kind == BINARY_LAUNCHER;
    err = proc_code_mappings(scan.tid, scan_mapping, &scan);
    if (err)
        return err == -EACCES || err == -EPERM ? -EACCES : -ESRCH;
    return found->state >= PYTHON_UNSUPPORTED ? 0 : scan.err;
}
