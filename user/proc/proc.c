#include "proc/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/array.h"
#include "base/text.h"

enum {
    PATH_SIZE = 96,
    KERNEL_THREAD_FLAG = 0x200000,
    COMMAND_LIMIT = 2048,
};

struct status {
    char state;
    pid_t parent;
    unsigned flags;
    long threads;
};

bool proc_is_ours(void)
{
    char link[32] = "";
    uint64_t pid;

    return readlink("/proc/self", link, sizeof(link) - 1) > 0 &&
           text_to_number(link, 1, INT32_MAX, &pid) == 0 && (pid_t)pid == getpid();
}

int proc_read_file(pid_t pid, const char *name, size_t limit, struct buffer *out)
{
    char path[PATH_SIZE];

    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    return buffer_read_file(out, AT_FDCWD, path, limit);
}

static bool read_status(pid_t pid, struct status *status)
{
    struct buffer text = {0};
    /* The name, in brackets, may hold brackets itself. */
    const char *rest =
        proc_read_file(pid, "stat", 4096, &text) ? NULL : strrchr(buffer_text(&text), ')');
    bool parsed =
        rest &&
        sscanf(rest, ") %c %d %*d %*d %*d %*d %u %*u %*u %*u %*u %*u %*u %*d %*d %*d %*d %ld",
               &status->state, &status->parent, &status->flags, &status->threads) == 4;

    buffer_free(&text);
    return parsed;
}

/* The next entry whose name is a number, or 0. */
static pid_t next_id(DIR *dir)
{
    uint64_t id;

    for (const struct dirent *entry; (entry = readdir(dir));)
        if (text_to_number(entry->d_name, 1, INT32_MAX, &id) == 0)
            return (pid_t)id;
    return 0;
}

int proc_list(struct proc_entry **entries, size_t *count)
{
    DIR *dir = opendir("/proc");
    size_t capacity = 0;
    int err = 0;

    *entries = NULL;
    *count = 0;
    if (!dir)
        return -errno;
    for (pid_t pid; !err && (pid = next_id(dir));) {
        struct status status;

        if (!read_status(pid, &status) || (status.flags & KERNEL_THREAD_FLAG) ||
            (status.state == 'Z' && status.threads <= 1))
            continue;
        err = array_reserve(entries, &capacity, *count + 1);
        if (!err)
            (*entries)[(*count)++] = (struct proc_entry){pid, status.parent};
    }
    closedir(dir);
    return err;
}

pid_t proc_thread_group(pid_t tid)
{
    struct buffer text = {0};
    int result = proc_read_file(tid, "status", 1 << 20, &text);
    const char *line = strstr(buffer_text(&text), "\nTgid:");

    if (!result)
        result = line ? (int)strtol(line + strlen("\nTgid:"), NULL, 10) : -ESRCH;
    buffer_free(&text);
    return result;
}

static bool has_memory(pid_t tid)
{
    char path[PATH_SIZE], first;

    snprintf(path, sizeof(path), "/proc/%d/exe", tid);
    return readlink(path, &first, 1) == 1 || errno != ENOENT;
}

pid_t proc_live_thread(pid_t pid)
{
    char path[PATH_SIZE];
    pid_t tid = 0;
    DIR *dir;

    if (has_memory(pid))
        return pid;
    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    dir = opendir(path);
    if (!dir)
        return -ESRCH;
    while ((tid = next_id(dir)) && !has_memory(tid))
        continue;
    closedir(dir);
    return tid ?: -ESRCH;
}

void proc_join_arguments(struct buffer *out, const char *arguments, size_t size)
{
    size_t start = out->size;

    /* setproctitle pads with either. */
    while (size && (arguments[size - 1] == '\0' || arguments[size - 1] == ' '))
        size--;
    buffer_append(out, arguments, size);
    for (size_t i = start; i < out->size; i++)
        if (!out->data[i])
            out->data[i] = ' ';
}

int proc_command(pid_t pid, struct buffer *out)
{
    struct buffer raw = {0};
    int err = proc_read_file(pid, "cmdline", COMMAND_LIMIT, &raw);

    proc_join_arguments(out, buffer_text(&raw), raw.size);
    buffer_free(&raw);
    return err == -EFBIG ? 0 : err;
}

int proc_code_mappings(pid_t tid, bool (*visit)(void *context, const struct proc_mapping *mapping),
                       void *context)
{
    char path[PATH_SIZE], *line = NULL;
    size_t capacity = 0;
    FILE *maps;

    snprintf(path, sizeof(path), "/proc/%d/maps", tid);
    maps = fopen(path, "re");
    if (!maps)
        return -errno;
    while (getline(&line, &capacity, maps) > 0) {
        const char *modes = strchr(line, ' ');
        struct proc_mapping mapping;
        uint64_t inode;
        int path_at = 0;

        if (!modes || strnlen(modes, 5) < 5 || modes[3] != 'x' ||
            sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %" SCNu64 " %n",
                   &mapping.start, &mapping.end, &mapping.offset, &inode, &path_at) != 4 ||
            !inode)
            continue;
        line[strcspn(line, "\n")] = '\0';
        mapping.path = line + path_at;
        if (!visit(context, &mapping))
            break;
    }
    free(line);
    fclose(maps);
    return 0;
}

int proc_open_mapped(pid_t tid, const struct proc_mapping *mapping)
{
    char path[PATH_SIZE];
    int fd;

    if (mapping)
        snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start,
                 mapping->end);
    else
        snprintf(path, sizeof(path), "/proc/%d/exe", tid);
    fd = open(path, O_PATH | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int proc_read_memory(pid_t tid, uint64_t address, void *to, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)address, size};
    ssize_t got = process_vm_readv(tid, &local, 1, &remote, 1, 0);

    if (got < 0)
        return -errno;
    return (size_t)got == size ? 0 : -EFAULT;
}
