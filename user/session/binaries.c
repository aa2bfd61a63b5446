#include "session/binaries.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/table.h"
#include "native/readers.h"
#include "proc/proc.h"

#define SWEEP_GAP_NS (500 * NS_PER_MS)
#define SCAN_GAP_NS (100 * NS_PER_MS)
/* A program that runs again and again finds its tables still there. */
#define GRACE_NS (5 * NS_PER_SECOND)
#define RETRY_NS (10 * NS_PER_SECOND)
/* A reading that has taken this long no longer keeps others waiting. */
#define SLOW_NS (500 * NS_PER_MS)
/* Before sampling starts: for one more file to be read, and for them all. */
#define PROGRESS_PATIENCE_NS (2 * NS_PER_SECOND)
#define FIRST_PATIENCE_NS (5 * NS_PER_SECOND)
#define PATIENCE_NS (250 * NS_PER_MS) /* in each second */
enum {
    PROCESS_SHARE = 4,
    READINGS_AT_ONCE = 2,
    READINGS_A_PROCESS = 4,
    MOST_READINGS = 16,
    FILES_A_PROCESS = 1024,
    SCANS_A_SWEEP = 8,
    LARGEST_READ_AHEAD = 64 << 20,
};

enum binary_state {
    BINARY_QUEUED,
    BINARY_WANTED, /* by a stack */
    BINARY_READING,
    BINARY_LOADED,
    BINARY_HIDDEN, /* from BPF, and about to be freed */
};

struct binary {
    struct binary_names names;
    struct code_mapping mapping; /* in the process that pays for it */
    pid_t tid;
    uint32_t id;
    enum binary_state state;
    bool without_debug_file;
    size_t bytes;
    uint64_t asked_ns;
    uint64_t used_ns;
    uint64_t retry_ns; /* if it was refused for a reason that may pass */
};

struct user {
    pid_t pid;
    uint64_t scanned_ns;
    struct buffer ids; /* of the binaries that it had mapped then */
    size_t paid_bytes;
    size_t paid_files;
};

/* It lasts until the reader is gone, so those that are stuck cannot pile up. */
struct job {
    struct reading reading;
    struct binary *binary; /* NULL once it is overdue */
    uint64_t payer;
    uint64_t start_ns;
};

struct binaries {
    struct unwinder *unwinder;
    struct readers *readers;
    uint64_t *stats;
    size_t limit_bytes;
    size_t bytes;
    struct binary *slots[MAX_NATIVE_BINARIES]; /* by id, modulo their number */
    size_t count;
    size_t queued;
    uint32_t last_id;
    struct table ids;   /* by struct file_key; some may be stale */
    struct table users; /* by process serial */
    size_t next_scan;
    struct job jobs[MOST_READINGS];
    size_t job_count;
    uint64_t swept_ns;
    uint64_t progress_ns;
    uint64_t patient_since_ns;
};

int binaries_new(struct unwinder *unwinder, size_t limit_bytes, struct stats *stats,
                 struct binaries **out)
{
    struct binaries *binaries = calloc(1, sizeof(*binaries));

    if (!binaries || readers_new(&binaries->readers)) {
        free(binaries);
        return -ENOMEM;
    }
    binaries->unwinder = unwinder;
    binaries->stats = stats->values;
    binaries->limit_bytes = limit_bytes;
    binaries->ids = TABLE_OF(uint32_t);
    binaries->users = TABLE_OF(struct user);
    *out = binaries;
    return 0;
}

void binaries_free(struct binaries *binaries)
{
    if (!binaries)
        return;
    for (size_t i = 0; i < binaries->job_count; i++)
        reading_close(binaries->readers, &binaries->jobs[i].reading);
    readers_free(binaries->readers);
    for (size_t i = 0; i < MAX_NATIVE_BINARIES; i++) {
        if (binaries->slots[i])
            native_image_free(&binaries->slots[i]->names.image);
        free(binaries->slots[i]);
    }
    for (size_t i = 0; i < table_count(&binaries->users); i++)
        buffer_free(&((struct user *)table_value_at(&binaries->users, i))->ids);
    table_free(&binaries->users);
    table_free(&binaries->ids);
    free(binaries);
}

static struct binary *by_id(const struct binaries *binaries, uint32_t id)
{
    struct binary *binary = binaries->slots[id % MAX_NATIVE_BINARIES];

    return binary && binary->id == id ? binary : NULL;
}

static struct binary *by_key(const struct binaries *binaries, const struct file_key *key)
{
    const uint32_t *id = table_get(&binaries->ids, key, sizeof(*key));
    struct binary *binary = id ? by_id(binaries, *id) : NULL;

    return binary && binary->state != BINARY_HIDDEN ? binary : NULL;
}

static struct user *payer_of(const struct binaries *binaries, const struct binary *binary)
{
    return table_get(&binaries->users, &binary->mapping.process, sizeof(binary->mapping.process));
}

/* Whether that much more fits in one part in `share` of each budget. */
static bool has_room(const struct binaries *binaries, const struct user *payer, size_t bytes,
                     size_t share)
{
    return binaries->bytes + bytes <= binaries->limit_bytes / share &&
           (payer ? payer->paid_bytes : 0) + bytes <= binaries->limit_bytes / PROCESS_SHARE / share;
}

static struct binary *enqueue(struct binaries *binaries, struct user *payer,
                              const struct code_mapping *mapping, pid_t tid)
{
    struct binary *binary;
    uint32_t *id;

    if (payer->paid_files >= FILES_A_PROCESS || binaries->count == MAX_NATIVE_BINARIES ||
        !(id = table_put(&binaries->ids, &mapping->key, sizeof(mapping->key))) ||
        !(binary = calloc(1, sizeof(*binary))))
        return NULL;
    while (!++binaries->last_id || binaries->slots[binaries->last_id % MAX_NATIVE_BINARIES])
        continue;
    *id = binary->id = binaries->last_id;
    binaries->slots[*id % MAX_NATIVE_BINARIES] = binary;
    binary->mapping = *mapping;
    binary->tid = tid;
    binary->used_ns = clock_monotonic_ns();
    snprintf(binary->names.name, sizeof(binary->names.name), "%.*s", FILE_NAME_SIZE - 1,
             mapping->key.device == VDSO_DEVICE ? "[vdso]" : mapping->name);
    payer->paid_files++;
    binaries->count++;
    binaries->queued++;
    return binary;
}

static void discard(struct binaries *binaries, struct binary *binary)
{
    struct user *payer = payer_of(binaries, binary);

    if (payer) {
        payer->paid_bytes -= MIN(binary->bytes, payer->paid_bytes);
        payer->paid_files -= payer->paid_files > 0;
    }
    unwinder_free_table(binaries->unwinder, binary->id, binary->names.image.header.row_count);
    binaries->stats[STAT_NATIVE_BYTES_FREED] += binary->bytes;
    binaries->bytes -= binary->bytes;
    binaries->count--;
    binaries->queued -= binary->state <= BINARY_WANTED;
    binaries->slots[binary->id % MAX_NATIVE_BINARIES] = NULL;
    native_image_free(&binary->names.image);
    free(binary);
}

/* Notes which files the process uses now. Does nothing if it is no longer the one of `serial`. */
static bool scan(struct binaries *binaries, pid_t pid, uint64_t serial)
{
    const struct code_mapping *all;
    pid_t tid = proc_live_thread(pid);
    size_t count = unwinder_list_code(binaries->unwinder, tid, 0, &all);
    struct user *user;

    if (!count || (serial && all->process != serial) ||
        !(user = table_put(&binaries->users, &all->process, sizeof(all->process))))
        return false;
    user->pid = pid;
    user->scanned_ns = clock_monotonic_ns();
    buffer_clear(&user->ids);
    for (size_t i = 0; i < count; i++) {
        struct binary *binary = by_key(binaries, &all[i].key);

        if (!binary && all[i].key.size <= LARGEST_READ_AHEAD && has_room(binaries, user, 0, 2) &&
            user->paid_files < FILES_A_PROCESS / 2 && binaries->count < MAX_NATIVE_BINARIES / 2)
            binary = enqueue(binaries, user, &all[i], tid);
        if (binary)
            buffer_append(&user->ids, &binary->id, sizeof(binary->id));
    }
    return true;
}

void binaries_meet(struct binaries *binaries, pid_t pid, uint64_t serial)
{
    if (!table_get(&binaries->users, &serial, sizeof(serial)))
        scan(binaries, pid, serial);
}

void binaries_want(struct binaries *binaries, const struct want_record *want)
{
    struct code_mapping mapping = want->mapping;
    struct user *user;
    struct binary *binary;

    mapping.process = want->head.process;
    user = table_get(&binaries->users, &mapping.process, sizeof(mapping.process));
    if (!user || clock_monotonic_ns() - user->scanned_ns > SCAN_GAP_NS)
        scan(binaries, (pid_t)want->pid, mapping.process);
    user = table_get(&binaries->users, &mapping.process, sizeof(mapping.process));
    binary = by_key(binaries, &mapping.key);
    if (!binary && user && (binary = enqueue(binaries, user, &mapping, (pid_t)want->tid)))
        buffer_append(&user->ids, &binary->id, sizeof(binary->id));
    if (binary && !binary->asked_ns)
        binary->asked_ns = clock_monotonic_ns();
    if (binary && binary->state == BINARY_QUEUED)
        binary->state = BINARY_WANTED;
}

/* The process may have put another file at that address, and must not get to speak for this one. */
static int check_identity(struct binaries *binaries, const struct binary *binary,
                          const struct read_reply *reply)
{
    const struct code_mapping *seen;

    if (binary->mapping.key.device == VDSO_DEVICE)
        return 0;
    if (!reply->address ||
        unwinder_list_code(binaries->unwinder, reply->pid, reply->address, &seen) != 1)
        return -ESTALE;
    return memcmp(&seen->key, &binary->mapping.key, sizeof(seen->key)) == 0 ? 0 : -ESTALE;
}

static int load(struct binaries *binaries, struct binary *binary, int image_fd)
{
    struct user *payer = payer_of(binaries, binary);
    struct native_image *image = &binary->names.image;
    int err = image_read(image_fd, binaries->limit_bytes / PROCESS_SHARE, image);
    size_t table = unwinder_table_bytes(image->header.row_count), names = image_symbol_bytes(image);

    if (!err && !has_room(binaries, payer, table + names, 1))
        err = -ENOSPC;
    err = err
              ?: unwinder_add_binary(binaries->unwinder, &binary->mapping.key, binary->id,
                                     image->starts, image->rules, image->header.row_count);
    if (err) {
        native_image_free(image);
        return err;
    }
    image_drop_rows(image);
    binary->state = BINARY_LOADED;
    binary->bytes = table + names;
    binaries->bytes += binary->bytes;
    if (payer)
        payer->paid_bytes += binary->bytes;
    log_debug("read %s for native stacks: %zu bytes of tables, %zu of names", binary->names.name,
              table, names);
    binaries->stats[STAT_NATIVE_READ]++;
    binaries->stats[STAT_NATIVE_TABLE_BYTES] += table;
    binaries->stats[STAT_NATIVE_NAME_BYTES] += names;
    return 0;
}

/* A file that we cannot use gets an empty table, so that BPF stops asking and goes on past it. */
static void refuse(struct binaries *binaries, struct binary *binary, int err)
{
    bool reader_failed = err == -ECHILD || err == -ETIMEDOUT;

    /* The process is gone. If another has the file, BPF will ask again. */
    if (err == -ENOENT || err == -ESRCH) {
        discard(binaries, binary);
        return;
    }
    /* The debug file is one process's, and others may share the binary. */
    if (reader_failed && !binary->without_debug_file) {
        binary->without_debug_file = true;
        binary->state = BINARY_WANTED;
        binaries->queued++;
        return;
    }
    log_debug("cannot use %s for native stacks: %s", binary->names.name,
              reader_failed ? "its reader crashed or took too long" : strerror(-err));
    binaries
        ->stats[err == -ENOSPC || err == -EFBIG ? STAT_NATIVE_OVER_BUDGET : STAT_NATIVE_REFUSED]++;
    binary->state = BINARY_LOADED;
    if (!reader_failed && err != -ENOEXEC && err != -EFBIG)
        binary->retry_ns = clock_monotonic_ns() + (err == -ESTALE ? SWEEP_GAP_NS : RETRY_NS);
    unwinder_add_binary(binaries->unwinder, &binary->mapping.key, binary->id, NULL, NULL, 0);
}

static void collect(struct binaries *binaries, uint64_t now_ns)
{
    for (size_t i = binaries->job_count; i--;) {
        struct job *job = &binaries->jobs[i];
        struct read_reply reply = {.err = -ETIMEDOUT};
        bool ended = reading_has_ended(&job->reading, &reply);

        if (job->binary && (ended || now_ns > job->start_ns + READER_SECONDS * NS_PER_SECOND)) {
            int err = reply.err
                          ?: check_identity(binaries, job->binary, &reply)
                          ?: load(binaries, job->binary, job->reading.image_fd);

            if (err)
                refuse(binaries, job->binary, err);
            job->binary = NULL;
        }
        if (ended) {
            binaries->progress_ns = now_ns;
            binaries->stats[STAT_NATIVE_READER_NS] += reply.cpu_ns;
            reading_close(binaries->readers, &job->reading);
            *job = binaries->jobs[--binaries->job_count];
        }
    }
}

/* A large file is the likeliest to be in a stack, and the slowest to read. */
static bool comes_before(const struct binary *binary, const struct binary *other)
{
    return (COMPARE(binary->state, other->state)
                ?: COMPARE(binary->mapping.key.size, other->mapping.key.size)) > 0;
}

/* The file to read next, or NULL if none may start now. */
static struct binary *next_to_read(const struct binaries *binaries, uint64_t now_ns)
{
    struct binary *best = NULL;
    size_t busy = 0;

    for (size_t i = 0; i < binaries->job_count; i++)
        busy += now_ns < binaries->jobs[i].start_ns + SLOW_NS;
    if (!binaries->queued || busy >= READINGS_AT_ONCE || binaries->job_count == MOST_READINGS)
        return NULL;
    for (size_t slot = 0; slot < MAX_NATIVE_BINARIES; slot++) {
        struct binary *binary = binaries->slots[slot];
        size_t held = 0;

        if (!binary || binary->state > BINARY_WANTED || (best && !comes_before(binary, best)))
            continue;
        for (size_t i = 0; i < binaries->job_count; i++)
            held += binaries->jobs[i].payer == binary->mapping.process;
        /* The last place is kept for a file that a stack needs. */
        if (held + (binary->state == BINARY_QUEUED) < READINGS_A_PROCESS)
            best = binary;
    }
    return best;
}

static void start_readings(struct binaries *binaries, uint64_t now_ns)
{
    for (struct binary *binary; (binary = next_to_read(binaries, now_ns));) {
        struct job *job = &binaries->jobs[binaries->job_count];
        const struct read_order order = {
            .start = binary->mapping.key.device == VDSO_DEVICE ? 0 : binary->mapping.start,
            .end = binary->mapping.end,
            .limit_bytes = binaries->limit_bytes / PROCESS_SHARE,
            .tid = binary->tid,
            .with_debug_file = !binary->without_debug_file,
        };
        int err;

        *job = (struct job){.binary = binary, .payer = binary->mapping.process, .start_ns = now_ns};
        binary->state = BINARY_READING;
        binaries->queued--;
        err = reading_start(binaries->readers, &order, &job->reading);
        if (err)
            refuse(binaries, binary, err == -ENOENT ? -EAGAIN : err);
        else
            binaries->job_count++;
    }
}

/* A few are scanned again each time, which finds their new libraries and those that have left. */
static void sweep_users(struct binaries *binaries, uint64_t now_ns)
{
    struct table alive = TABLE_OF(struct user);
    size_t count = table_count(&binaries->users);

    for (size_t i = 0; i < count; i++) {
        const uint64_t *serial = table_key_at(&binaries->users, i, NULL);
        struct user *user = table_value_at(&binaries->users, i), *kept;
        bool is_due = (i + count - binaries->next_scan % count) % count < SCANS_A_SWEEP;
        bool is_alive =
            is_due ? scan(binaries, user->pid, *serial) : kill(user->pid, 0) == 0 || errno != ESRCH;

        user = table_value_at(&binaries->users, i);
        if (!is_alive || !(kept = table_put(&alive, serial, sizeof(*serial)))) {
            buffer_free(&user->ids);
            continue;
        }
        *kept = *user;
        for (size_t at = 0; at < user->ids.size / sizeof(uint32_t); at++) {
            struct binary *binary = by_id(binaries, ((const uint32_t *)user->ids.data)[at]);

            if (binary)
                binary->used_ns = now_ns;
        }
    }
    binaries->next_scan += SCANS_A_SWEEP;
    table_free(&binaries->users);
    binaries->users = alive;
}

static void sweep_binaries(struct binaries *binaries, uint64_t now_ns)
{
    bool reindex = table_count(&binaries->ids) > 2 * binaries->count;

    if (reindex)
        table_free(&binaries->ids);
    for (size_t slot = 0; slot < MAX_NATIVE_BINARIES; slot++) {
        struct binary *binary = binaries->slots[slot];
        uint32_t *id;

        if (!binary)
            continue;
        if (binary->state == BINARY_HIDDEN) {
            discard(binaries, binary);
        } else if (binary->state == BINARY_LOADED &&
                   (now_ns > binary->used_ns + GRACE_NS ||
                    (binary->retry_ns && now_ns > binary->retry_ns))) {
            unwinder_hide_binary(binaries->unwinder, &binary->mapping.key);
            binary->state = BINARY_HIDDEN;
        } else if (reindex && (id = table_put(&binaries->ids, &binary->mapping.key,
                                              sizeof(binary->mapping.key)))) {
            *id = binary->id;
        }
    }
}

int binaries_fd(const struct binaries *binaries)
{
    return readers_fd(binaries->readers);
}

void binaries_tend(struct binaries *binaries)
{
    uint64_t now_ns = clock_monotonic_ns();

    collect(binaries, now_ns);
    if (now_ns - binaries->swept_ns > SWEEP_GAP_NS) {
        binaries->swept_ns = now_ns;
        sweep_users(binaries, now_ns);
        sweep_binaries(binaries, now_ns);
    }
    start_readings(binaries, now_ns);
}

/* False if the time is up. */
static bool tend_on_news(struct binaries *binaries, uint64_t end_ns)
{
    struct pollfd news = {.fd = binaries_fd(binaries), .events = POLLIN};
    uint64_t now_ns = clock_monotonic_ns();

    if (now_ns >= end_ns)
        return false;
    poll(&news, 1, (int)(MIN(end_ns - now_ns, SLOW_NS) / NS_PER_MS) + 1);
    binaries_tend(binaries);
    return true;
}

void binaries_await_all(struct binaries *binaries)
{
    uint64_t start_ns = clock_monotonic_ns();

    binaries->progress_ns = start_ns;
    binaries_tend(binaries);
    while ((binaries->queued || binaries->job_count) &&
           tend_on_news(binaries, MIN(start_ns + FIRST_PATIENCE_NS,
                                      binaries->progress_ns + PROGRESS_PATIENCE_NS)))
        continue;
}

bool binaries_await(struct binaries *binaries, const struct file_key *key)
{
    const struct binary *binary;

    if (clock_monotonic_ns() - binaries->patient_since_ns > NS_PER_SECOND)
        binaries->patient_since_ns = clock_monotonic_ns();
    binaries_tend(binaries);
    /* A file that is slow to read is waited for only once. */
    while ((binary = by_key(binaries, key)) && binary->state != BINARY_LOADED)
        if (!tend_on_news(binaries,
                          MIN(binaries->patient_since_ns, binary->asked_ns) + PATIENCE_NS))
            return false;
    return binary != NULL;
}

const struct binary_names *binaries_find(struct binaries *binaries, uint32_t id)
{
    struct binary *binary = by_id(binaries, id);

    /* A process can be gone before it is scanned. */
    if (binary)
        binary->used_ns = MAX(binary->used_ns, binaries->swept_ns);
    return binary ? &binary->names : NULL;
}
