#include "session/discovery.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "proc/proc.h"
#include "python/anchor.h"

enum {
    MOST_WARNINGS = 32
};

struct discovery {
    struct sampler *sampler;
    struct finder *finder;
    uint64_t *stats;
    bool wants_gil;
    bool wants_tasks;
};

void discovery_expect(struct discovery *discovery, const struct settings *settings)
{
    discovery->wants_gil = settings->mode == MODE_GIL;
    /* A dump takes tasks where there are any. */
    discovery->wants_tasks = (settings->detail & (DETAIL_TASK | DETAIL_STATE)) == DETAIL_TASK;
}

static void warn_of_gaps(const struct discovery *discovery, pid_t pid,
                         const struct python_binary *binary)
{
    if (binary->facts.kind != BINARY_PYTHON || discovery->stats[STAT_PYTHONS] > MOST_WARNINGS)
        return;
    if (discovery->wants_gil && binary->layout.free_threaded)
        log_warning("pid %d: %s is free-threaded, so it has no GIL to wait for unless it has "
                    "turned one on; use --mode wait to see its locks",
                    pid, binary->name);
    if (discovery->wants_tasks && !binary->layout.thread_task)
        log_warning("pid %d: %s does not say which task is running; --tasks needs 3.14 or later",
                    pid, binary->name);
}

static int learn_binary(void *context, pid_t pid, int fd, const struct python_binary *binary)
{
    struct discovery *discovery = context;
    int err = sampler_add_binary(discovery->sampler, fd, &binary->facts, &binary->layout);

    discovery->stats[STAT_BINARIES_READ]++;
    discovery->stats[STAT_PYTHONS] += binary->facts.kind == BINARY_PYTHON;
    if (err)
        log_debug("pid %d: cannot register a binary: %s", pid, strerror(-err));
    else if (binary->facts.kind == BINARY_PYTHON)
        log_debug("pid %d: found %s", pid, binary->name);
    else if (binary->facts.kind == BINARY_UNSUPPORTED &&
             discovery->stats[STAT_UNSUPPORTED]++ < MOST_WARNINGS)
        log_warning("pid %d: %s is not supported: %s", pid, binary->name, binary->problem);
    warn_of_gaps(discovery, pid, binary);
    return err;
}

static void forget_binaries(void *context)
{
    sampler_forget_binaries(((struct discovery *)context)->sampler);
}

int discovery_new(struct sampler *sampler, struct stats *stats, struct discovery **out)
{
    struct discovery *discovery = calloc(1, sizeof(*discovery));
    const struct finder_opts finder = {learn_binary, forget_binaries, discovery};

    if (!discovery || finder_new(&finder, &discovery->finder)) {
        free(discovery);
        return -ENOMEM;
    }
    discovery->sampler = sampler;
    discovery->stats = stats->values;
    *out = discovery;
    return 0;
}

void discovery_free(struct discovery *discovery)
{
    if (!discovery)
        return;
    finder_free(discovery->finder);
    free(discovery);
}

int discovery_inspect(struct discovery *discovery, pid_t pid, struct python_process *found)
{
    int err = finder_scan(discovery->finder, pid, found);

    discovery->stats[STAT_INSPECTIONS]++;
    discovery->stats[STAT_INSPECTIONS_REFUSED] += err == -EACCES;
    /* BPF finds the executable by itself. */
    if (found->state >= PYTHON_UNSUPPORTED && !found->in_executable)
        sampler_hint(discovery->sampler, pid, found->code_address);
    return err;
}

static void touch_page(struct discovery *discovery, const struct request_record *request)
{
    pid_t tid = proc_live_thread((pid_t)request->pid);
    char byte;

    if (tid < 0 || proc_read_memory(tid, request->address, &byte, 1))
        return;
    /* The read that failed may have run on into later pages. */
    for (uint64_t ahead = 4096; ahead <= 16384; ahead += 4096)
        proc_read_memory(tid, request->address + ahead, &byte, 1);
    discovery->stats[STAT_PAGES_TOUCHED]++;
}

static void arm(struct discovery *discovery, const struct request_record *request)
{
    int err;

    sampler_step_arm_clock(discovery->sampler, request->head.process);
    err =
        anchor_arm(discovery->finder, (pid_t)request->pid, request->thread_state, request->address);
    sampler_step_arm_clock(discovery->sampler, request->head.process);
    discovery->stats[STAT_ANCHORS_WRITTEN] += !err;
    if (err)
        log_debug("pid %u: cannot arm the frame cache: %s", request->pid, strerror(-err));
}

void discovery_serve(struct discovery *discovery, const struct request_record *request)
{
    struct python_process found;

    if (request->head.type == RECORD_INSPECT)
        discovery_inspect(discovery, (pid_t)request->pid, &found);
    else if (request->head.type == RECORD_TOUCH)
        touch_page(discovery, request);
    else if (request->head.type == RECORD_ARM)
        arm(discovery, request);
}
