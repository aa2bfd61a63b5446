#include "report/source.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/caller.h"
#include "base/clock.h"
#include "report/words.h"

enum {
    MAX_FILE_BYTES = 8 << 20,
};

/* A process chooses its own file names, so root must not show what others could not read. */
static bool may_show(const struct stat *status)
{
    struct caller caller;

    return geteuid() != 0 || (status->st_mode & S_IROTH) ||
           (caller_find(&caller) && caller.uid == status->st_uid);
}

/* Files that the kernel makes up have no size, except in sysfs. Reading one can block or act. */
static bool is_plain_file(int fd, const struct stat *status)
{
    struct statfs system;

    return S_ISREG(status->st_mode) && status->st_size > 0 && status->st_size <= MAX_FILE_BYTES &&
           fstatfs(fd, &system) == 0 && system.f_type != SYSFS_MAGIC &&
           system.f_type != PROC_SUPER_MAGIC;
}

/* O_PATH opens nothing, so a device or a FIFO is turned down before it notices. */
static bool read_source(const char *path, struct buffer *contents, struct stat *status)
{
    int fd = open(path, O_PATH | O_CLOEXEC);
    char same_file[32];
    bool read;

    if (fd < 0)
        return false;
    snprintf(same_file, sizeof(same_file), "/proc/self/fd/%d", fd);
    read = fstat(fd, status) == 0 && is_plain_file(fd, status) && may_show(status) &&
           buffer_read_file(contents, AT_FDCWD, same_file, MAX_FILE_BYTES) == 0;
    close(fd);
    return read;
}

static void append_line(struct buffer *text, char *line, uint32_t number)
{
    for (; line && number > 1; number--) {
        line = strchr(line, '\n');
        line = line ? line + 1 : NULL;
    }
    if (!line)
        return;
    line += strspn(line, " \t\f");
    line[strcspn(line, "\r\n")] = '\0';
    words_text(text, line);
}

enum source_result source_line(const struct profile *profile, uint32_t id, uint32_t line,
                               struct buffer *text)
{
    const struct profile_function *function = profile_function(profile, id);
    const struct profile_meta *meta = profile_meta(profile);
    uint64_t end_seconds = (meta->start_unix_ns + meta->duration_ns) / NS_PER_SECOND;
    struct buffer contents = {0};
    struct stat status = {0};

    buffer_clear(text);
    if (function->kind == FUNCTION_PYTHON && line &&
        read_source(profile_string(profile, function->path, NULL), &contents, &status))
        append_line(text, contents.data, line);
    buffer_free(&contents);
    if (!text->size)
        return SOURCE_MISSING;
    return meta->start_unix_ns && status.st_mtime > (time_t)end_seconds ? SOURCE_NEWER
                                                                        : SOURCE_FOUND;
}
