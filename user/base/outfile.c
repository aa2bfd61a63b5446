#include "base/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/caller.h"
#include "base/clock.h"

struct outfile {
    FILE *stream;
    int dir_fd; /* -1 when written in place */
    char name[NAME_MAX + 1];
    char temp_name[64]; /* empty while the new file has no name */
};

/* The descriptor of ours that `path` names, or -1. Replacing its file would cut off its owner. */
static int inherited_fd(const char *path)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};

    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    for (size_t i = 0; i < sizeof(folders) / sizeof(*folders); i++) {
        size_t length = strlen(folders[i]);
        char *end;
        long fd;

        if (strncmp(path, folders[i], length) != 0)
            continue;
        fd = strtol(path + length, &end, 10);
        if (end > path + length && !*end && fd >= 0 && fd <= INT_MAX)
            return (int)fd;
    }
    return -1;
}

static int copy_fd(int fd)
{
    int flags = fcntl(fd, F_GETFL);

    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
        return -EBADF;
    fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    return fd < 0 ? -errno : fd;
}

static void choose_temp_name(struct outfile *file)
{
    snprintf(file->temp_name, sizeof(file->temp_name), ".pybpfprof-%d-%llx.tmp", getpid(),
             (unsigned long long)clock_unix_ns());
}

/* Splits `path` into dir_fd and name. A link to a file that exists is followed, not replaced. */
static int locate(struct outfile *file, const char *path, bool exists)
{
    char *copy = exists ? realpath(path, NULL) : strdup(path);
    const char *folder = ".", *name = copy;
    char *slash;
    int err = 0;

    if (!copy)
        return -errno;
    slash = strrchr(copy, '/');
    if (slash) {
        *slash = '\0';
        folder = slash == copy ? "/" : copy;
        name = slash + 1;
    }
    if (!*name)
        err = -ENOENT;
    else if (snprintf(file->name, sizeof(file->name), "%s", name) >= (int)sizeof(file->name))
        err = -ENAMETOOLONG;
    else if ((file->dir_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        err = -errno;
    free(copy);
    return err;
}

/* `old` is the file to be replaced, or NULL. Returns a descriptor. */
static int create_replacement(struct outfile *file, const char *path, const struct stat *old)
{
    int err = locate(file, path, old != NULL);
    struct caller caller;
    int fd;

    if (err)
        return err;
    if (old && faccessat(file->dir_fd, file->name, W_OK, AT_EACCESS))
        return -errno;
    /* A file with no name leaves nothing behind if we are killed. */
    fd = openat(file->dir_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (fd < 0) {
        choose_temp_name(file);
        fd = openat(file->dir_fd, file->temp_name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    }
    if (fd < 0) {
        file->temp_name[0] = '\0';
        return -errno;
    }
    /* File systems without owners or modes refuse these, and the data matters more. */
    if (old)
        (void)!fchmod(fd, old->st_mode & 0777);
    if (caller_find(&caller))
        (void)!fchown(fd, caller.uid, caller.gid);
    else if (old)
        (void)!fchown(fd, old->st_uid, old->st_gid);
    return fd;
}

static int open_destination(struct outfile *file, const char *path)
{
    int fd = inherited_fd(path);
    struct stat old;

    if (fd >= 0)
        return copy_fd(fd);
    if (stat(path, &old))
        return errno == ENOENT ? create_replacement(file, path, NULL) : -errno;
    if (S_ISREG(old.st_mode))
        return create_replacement(file, path, &old);
    fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : fd;
}

int outfile_open(const char *path, struct outfile **out)
{
    struct outfile *file = calloc(1, sizeof(*file));
    int fd;

    if (!file)
        return -ENOMEM;
    file->dir_fd = -1;
    fd = open_destination(file, path);
    if (fd >= 0 && !(file->stream = fdopen(fd, "w"))) {
        close(fd);
        fd = -ENOMEM;
    }
    if (fd < 0) {
        outfile_free(file);
        return fd;
    }
    *out = file;
    return 0;
}

bool outfile_collides(const struct outfile *a, const struct outfile *b)
{
    struct stat first, second;

    return fstat(a->dir_fd, &first) == 0 && fstat(b->dir_fd, &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino &&
           strcmp(a->name, b->name) == 0;
}

FILE *outfile_stream(struct outfile *file)
{
    return file->stream;
}

int outfile_commit(struct outfile *file)
{
    int fd = fileno(file->stream);

    if (fflush(file->stream) || ferror(file->stream))
        return errno ? -errno : -EIO;
    if (file->dir_fd < 0)
        return 0;
    if (fsync(fd) && errno != EINVAL)
        return -errno;
    if (!file->temp_name[0]) {
        char link[32];

        snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
        choose_temp_name(file);
        if (linkat(AT_FDCWD, link, file->dir_fd, file->temp_name, AT_SYMLINK_FOLLOW))
            return -errno;
    }
    if (renameat(file->dir_fd, file->temp_name, file->dir_fd, file->name))
        return -errno;
    file->temp_name[0] = '\0';
    return 0;
}

void outfile_free(struct outfile *file)
{
    if (!file)
        return;
    if (file->stream)
        fclose(file->stream);
    if (file->temp_name[0])
        unlinkat(file->dir_fd, file->temp_name, 0);
    if (file->dir_fd >= 0)
        close(file->dir_fd);
    free(file);
}
