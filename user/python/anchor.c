#include "python/anchor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static uint64_t word_at(int memory, uint64_t address)
{
    uint64_t word;

    return pread(memory, &word, sizeof(word), (off_t)address) == sizeof(word) ? word : 0;
}

static bool is_main_thread_state(int memory, const struct python_process *process, uint64_t state)
{
    const struct python_layout *layout = &process->binary.layout;
    uint64_t cookie = word_at(memory, process->runtime), interp;

    if (process->state != PYTHON_RUNNING || !process->stock || !layout->thread_anchor ||
        state < process->runtime || state - process->runtime >= layout->runtime_size ||
        state - process->runtime + layout->thread_size > layout->runtime_size ||
        memcmp(&cookie, DEBUG_OFFSETS_COOKIE, sizeof(cookie)) != 0 ||
        word_at(memory, process->runtime + sizeof(cookie)) != layout->version)
        return false;
    interp = word_at(memory, state + layout->thread_interp);
    return interp - process->runtime < layout->runtime_size &&
           word_at(memory, interp + layout->interp_running_main) == state;
}

int anchor_arm(struct finder *finder, pid_t pid, uint64_t thread_state, uint64_t frame)
{
    struct python_process process;
    char path[32];
    int memory, err;

    /*
     * Opened first, and used for the checks too: it stays bound to this address space, so after
     * an exec or the reuse of the pid it reads and writes nothing.
     */
    snprintf(path, sizeof(path), "/proc/%d/mem", pid);
    memory = open(path, O_RDWR | O_CLOEXEC);
    if (memory < 0)
        return -errno;
    err = finder_scan(finder, pid, &process);
    if (!err && !is_main_thread_state(memory, &process, thread_state))
        err = -ESTALE;
    if (!err &&
        pwrite(memory, &frame, sizeof(frame),
               (off_t)(thread_state + process.binary.layout.thread_anchor)) != sizeof(frame))
        err = -EIO;
    close(memory);
    return err;
}
