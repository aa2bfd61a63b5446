#include "report/source.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/caller.h"
#include "base/clock.h"
#include "proc/errand.h"
#include "report/words.h"

enum {
    MAX_FILE_BYTES = 8 << 20,
    MAX_LINE_BYTES = 4096,
};
#define MOST_NS_A_PROCESS (3 * NS_PER_SECOND)

struct line_question {
    pid_t pid;
    uint32_t line;
    char path[SCOUT_QUESTION_MAX - 8];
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

/* Takes over an O_PATH descriptor, so a device or a FIFO is turned down before it notices. */
static bool read_source(int fd, struct buffer *contents, struct stat *status)
{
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
        read_source(open(profile_string(profile, function->path, NULL), O_PATH | O_CLOEXEC),
                    &contents, &status))
        append_line(text, contents.data, line);
    buffer_free(&contents);
    if (!text->size)
        return SOURCE_MISSING;
    return meta->start_unix_ns && status.st_mtime > (time_t)end_seconds ? SOURCE_NEWER
                                                                        : SOURCE_FOUND;
}

/* No link or ".." leads out of the process's root, or of its working folder. */
static int open_as_process(pid_t pid, const char *path)
{
    const struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                                 .resolve = RESOLVE_NO_MAGICLINKS |
                                            (*path == '/' ? RESOLVE_IN_ROOT : RESOLVE_BENEATH)};
    char start[32];
    int folder, fd;

    snprintf(start, sizeof(start), "/proc/%d/%s", pid, *path == '/' ? "root" : "cwd");
    folder = open(start, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -1;
    fd = (int)syscall(SYS_openat2, folder, path, &how, sizeof(how));
    close(folder);
    return fd;
}

static ssize_t fetch_line(const struct scout_call *call)
{
    const struct line_question *question = call->question;
    struct buffer contents = {0}, text = {0};
    struct stat status;
    size_t size;

    if (read_source(open_as_process(question->pid, question->path), &contents, &status))
        append_line(&text, contents.data, question->line);
    size = text.size <= call->room ? text.size : 0;
    memcpy(call->answer, buffer_text(&text), size);
    buffer_free(&contents);
    buffer_free(&text);
    return (ssize_t)size;
}

bool source_live_line(struct live_source *source, const struct profile *profile,
                      const struct profile_frame *frame, struct buffer *text)
{
    const struct profile_function *function = profile_function(profile, frame->function);
    struct line_question question = {.pid = source->tid, .line = frame->line};
    uint64_t start_ns = clock_monotonic_ns();
    char line[MAX_LINE_BYTES];
    ssize_t size;

    buffer_clear(text);
    if (function->kind != FUNCTION_PYTHON || !frame->line || source->spent_ns > MOST_NS_A_PROCESS ||
        snprintf(question.path, sizeof(question.path), "%s",
                 profile_string(profile, function->path, NULL)) >= (int)sizeof(question.path))
        return false;
    size = errand_run(source->tid, &(struct scout_call){fetch_line, &question, sizeof(question),
                                                        line, sizeof(line), 0});
    source->spent_ns += clock_monotonic_ns() - start_ns;
    buffer_append(text, line, MAX(size, 0));
    return text->size > 0;
}
