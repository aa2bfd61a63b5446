#include "dump/tasks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "python/remote.h"
#include "python/walker.h"

enum {
    WORD = sizeof(uint64_t),
    TRIES = 8,
    MOST_TASKS = 1 << 17,
    MOST_WRAPPERS = 2,
    MOST_SET_SLOTS = 1 << 12,
    /* On a frame's value stack. */
    REFERENCE_TAGS = 3,
    SMALL_INT_TAG = 3,
};

struct reader {
    struct remote remote;
    struct walker *walker;
    struct profile *profile;
    uint64_t deadline_ns;
};

static int read_for_walker(void *context, uint64_t address, void *to, size_t size)
{
    return remote_read(context, address, to, size) ? 0 : -EFAULT;
}

/* Fills `nodes` with the list's members. False if it changed under us. */
static bool list_nodes(const struct remote *remote, uint64_t head, struct buffer *nodes)
{
    uint64_t node = head, previous = 0;

    buffer_clear(nodes);
    for (int count = 0; count < MOST_TASKS; count++) {
        uint64_t links[2];

        if (!remote_read(remote, node, links, sizeof(links)) || (previous && links[1] != previous))
            return false;
        if (previous)
            buffer_append(nodes, &node, sizeof(node));
        if (links[0] == head)
            return true;
        previous = node;
        node = links[0];
    }
    return false;
}

static int add_frame(struct reader *reader, uint64_t address, uint32_t *id)
{
    struct profile_function function = {.kind = FUNCTION_PYTHON};
    struct profile *profile = reader->profile;
    struct python_code code = {0};
    int32_t offset;
    int err = walker_read_frame(reader->walker, address, &code, &offset);

    if (!err && (!code.named || offset >= (int64_t)code.bytecode_size))
        err = -ESTALE;
    if (!err) {
        struct profile_frame frame = {.line = line_table_find(&code.lines, offset)};

        function.first_line = code.lines.first_line;
        err = profile_add_string(profile, code.name.data, code.name.size, &function.name)
           ?: profile_add_string(profile, code.path.data, code.path.size, &function.path)
           ?: profile_add_function(profile, &function, &frame.function)
           ?: profile_add_frame(profile, &frame, id);
    }
    python_code_free(&code);
    return err;
}

/* What a suspended frame awaits is the last object on its value stack. */
static uint64_t awaited_object(const struct remote *remote, uint64_t frame)
{
    uint64_t top = remote_word(remote, frame + remote->layout->frame_stack_top);
    uint64_t reference = remote_word(remote, top - WORD);

    if (reference <= REFERENCE_TAGS || (reference & REFERENCE_TAGS) == SMALL_INT_TAG)
        reference = remote_word(remote, top - 2ULL * WORD);
    return reference & ~(uint64_t)REFERENCE_TAGS;
}

static bool is_wrapper(const struct remote *remote, uint64_t object)
{
    return remote_type_is(remote, object, "async_generator_asend") ||
           remote_type_is(remote, object, "async_generator_athrow") ||
           remote_type_is(remote, object, "coroutine_wrapper") ||
           remote_type_is(remote, object, "anext_awaitable");
}

/* The object whose frame runs when this one is awaited, or 0. A wrapper's is its first field. */
static uint64_t frame_owner(const struct remote *remote, uint64_t object)
{
    for (int layer = 0; object && layer <= MOST_WRAPPERS; layer++) {
        if (remote_type_is(remote, object, "coroutine"))
            return object;
        /* Where nearly every task ends, which spares it the other reads. */
        if (remote_type_is(remote, object, "_asyncio.FutureIter"))
            return 0;
        if (remote_type_is(remote, object, "generator") ||
            remote_type_is(remote, object, "async_generator"))
            return object;
        if (!is_wrapper(remote, object))
            return 0;
        object = remote_word(remote, object + remote->layout->object_type + WORD);
    }
    return 0;
}

static int read_stack(struct reader *reader, uint64_t coroutine, uint32_t *stack)
{
    const struct remote *remote = &reader->remote;
    const struct python_layout *layout = remote->layout;
    uint32_t frames[MAX_DEPTH];
    size_t depth = 0;
    int err = 0;

    *stack = NO_STACK;
    while (!err && (coroutine = frame_owner(remote, coroutine))) {
        uint8_t state = (uint8_t)remote_word(remote, coroutine + layout->coroutine_state);
        uint64_t frame = coroutine + layout->coroutine_frame;

        if (state == layout->state_executing && !depth)
            return 0;
        /* Later states are those of a coroutine that has finished. */
        if ((int8_t)state >= (int8_t)layout->state_executing || depth == MAX_DEPTH)
            return -ESTALE;
        err = add_frame(reader, frame, &frames[depth++]);
        coroutine = state == layout->state_awaiting ? awaited_object(remote, frame) : 0;
    }
    /* Such as one that Cython compiled. */
    if (!depth)
        err = profile_add_marker(reader->profile, PROFILE_MARKER_NO_PYTHON, &frames[depth++]);
    return err ?: profile_add_stack(reader->profile, frames, depth, stack);
}

static int read_name(struct reader *reader, struct dump_task *task)
{
    const struct remote *remote = &reader->remote;
    uint64_t object = remote_word(remote, task->id + remote->layout->task_name);
    uint64_t number = remote_int(remote, object);
    struct buffer name = {0};
    int err;

    if (number)
        buffer_printf(&name, "Task-%llu", (unsigned long long)number);
    else
        remote_text(remote, object, &name);
    err = profile_add_string(reader->profile, buffer_text(&name), name.size, &task->name);
    buffer_free(&name);
    return err;
}

static int read_waiters(const struct remote *remote, struct dump_task *task)
{
    const struct python_layout *layout = remote->layout;
    uint64_t waiter = remote_word(remote, task->id + layout->task_awaited_by), slots = 1;
    bool is_set = (uint8_t)remote_word(remote, task->id + layout->task_awaited_by_is_set);
    struct {
        uint64_t key, hash;
    } entries[MOST_SET_SLOTS];

    entries[0].key = waiter;
    entries[0].hash = 0;
    if (waiter && is_set) {
        slots = remote_word(remote, waiter + layout->set_mask) + 1;
        if (slots > MOST_SET_SLOTS ||
            !remote_read(remote, remote_word(remote, waiter + layout->set_table), entries,
                         slots * sizeof(*entries)))
            return -ESTALE;
    }
    task->awaited_by = calloc(slots + 1, sizeof(*task->awaited_by));
    if (!task->awaited_by)
        return -ENOMEM;
    /* A member that was removed leaves a hash of -1. */
    for (uint64_t i = 0; i < slots; i++)
        if (entries[i].key && entries[i].hash != UINT64_MAX)
            task->awaited_by[task->awaited_by_count++] = entries[i].key;
    return 0;
}

static int read_once(struct reader *reader, struct dump_task *task)
{
    const struct remote *remote = &reader->remote;
    uint64_t coroutine = remote_word(remote, task->id + remote->layout->task_coroutine);
    uint64_t node = task->id + remote->layout->task_node;

    free(task->awaited_by);
    task->awaited_by = NULL;
    task->awaited_by_count = 0;
    /* A task that has ended is no longer in the list. */
    return read_name(reader, task)
        ?: read_stack(reader, coroutine, &task->stack)
        ?: read_waiters(remote, task)
        ?: remote_word(remote, remote_word(remote, node) + WORD) == node ? 0 : -ENOENT;
}

static bool agree(const struct dump_task *a, const struct dump_task *b)
{
    return a->name == b->name && a->stack == b->stack &&
           a->awaited_by_count == b->awaited_by_count &&
           memcmp(a->awaited_by, b->awaited_by, a->awaited_by_count * WORD) == 0;
}

/* -ENOENT if the task has ended. */
static int read_task(struct reader *reader, struct dump_task *task)
{
    struct dump_task again = *task;
    int err = 0;

    for (int try = 0; try < TRIES && !task->consistent && err != -ENOMEM; try++) {
        err = read_once(reader, task) ?: read_once(reader, &again);
        task->consistent = !err && agree(task, &again);
    }
    free(again.awaited_by);
    if (task->consistent)
        return 0;
    free(task->awaited_by);
    *task =
        (struct dump_task){.pid = task->pid, .tid = task->tid, .id = task->id, .stack = NO_STACK};
    return err == -ESTALE ? 0 : err;
}

/* -ESTALE if some were left out. */
static int add_listed(struct dump *dump, struct reader *reader, const struct dump_thread *thread)
{
    const struct python_layout *layout = thread->layout;
    struct buffer nodes = {0};
    bool whole = false;
    int err = 0;

    for (int try = 0; try < TRIES && !whole && clock_monotonic_ns() < reader->deadline_ns; try++)
        whole =
            list_nodes(&reader->remote, thread->sample.detail.state + layout->thread_tasks, &nodes);
    for (size_t at = 0; at < nodes.size && !err; at += WORD) {
        struct dump_task task = {.pid = thread->pid, .tid = thread->tid};

        memcpy(&task.id, nodes.data + at, WORD);
        task.id -= layout->task_node;
        err = clock_monotonic_ns() > reader->deadline_ns
                  ? -ESTALE
                  : array_reserve(&dump->tasks, &dump->task_capacity, dump->task_count + 1)
                        ?: read_task(reader, &task);
        if (!err)
            dump->tasks[dump->task_count++] = task;
        err = err == -ENOENT ? 0 : err;
    }
    err = nodes.failed ? -ENOMEM : err;
    buffer_free(&nodes);
    return err ?: whole ? 0 : -ESTALE;
}

int tasks_add(struct dump *dump, const struct dump_thread *thread, uint64_t deadline_ns)
{
    struct reader reader = {{thread->tid, thread->layout, NULL}, NULL, dump->profile, deadline_ns};
    const struct walker_opts walker = {.read = read_for_walker, .context = &reader.remote};
    uint64_t head, first;
    int err;

    if (!thread->sample.detail.state || !thread->layout->thread_task)
        return 0;
    head = thread->sample.detail.state + thread->layout->thread_tasks;
    first = remote_word(&reader.remote, head);
    if (!first || first == head)
        return 0;
    if (walker_new(&walker, &reader.walker))
        return -ENOMEM;
    walker_state(reader.walker)->layout = *thread->layout;
    err = add_listed(dump, &reader, thread);
    walker_free(reader.walker);
    if (err == -ESTALE)
        log_warning("thread %d: some asyncio tasks are missing, as they were too many or changed "
                    "too fast; dump it again, by itself",
                    thread->tid);
    return err == -ESTALE ? 0 : err;
}
