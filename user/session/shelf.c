#include "session/shelf.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

#define RETRY_NS (10 * NS_PER_SECOND)
enum {
    PROCESS_SHARE = 4,
    READINGS_AT_ONCE = 2,
    READINGS_A_PROCESS = 4,
};

struct user *shelf_payer_of(const struct binaries *binaries, const struct binary *binary)
{
    return table_get(&binaries->users, &binary->mapping.process, sizeof(binary->mapping.process));
}

bool shelf_has_room(const struct binaries *binaries, const struct user *payer, size_t bytes,
                    size_t share)
{
    return binaries->bytes + bytes <= binaries->limit_bytes / share &&
           (payer ? payer->paid_bytes : 0) + bytes <= binaries->limit_bytes / PROCESS_SHARE / share;
}

void shelf_discard(struct binaries *binaries, struct binary *binary)
{
    struct user *payer = shelf_payer_of(binaries, binary);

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
    struct user *payer = shelf_payer_of(binaries, binary);
    struct native_image *image = &binary->names.image;
    int err = image_read(image_fd, binaries->limit_bytes / PROCESS_SHARE, image);
    size_t table = unwinder_table_bytes(image->header.row_count), names = image_symbol_bytes(image);

    if (!err && !shelf_has_room(binaries, payer, table + names, 1))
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
        shelf_discard(binaries, binary);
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

void shelf_collect(struct binaries *binaries, uint64_t now_ns)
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

void shelf_start_readings(struct binaries *binaries, uint64_t now_ns)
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
