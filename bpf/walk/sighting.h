/* What a walked thread is doing besides: holding the GIL, collecting garbage, running a task. */
#pragma once

#include "bpf/walk/blob.h"

enum {
    /* The counts of finished collections, which lie just before the collector's flag. */
    COLLECTOR_COUNTS = 9,
    COLLECTOR_DOUBT_NS = 1000 * 1000 * 1000,
};

/* The address of the thread's GIL, or of the newest interpreter's if it has no state. */
INLINE __u64 gil_locate(struct walk *walk, const struct thread_memo *memo)
{
    const struct python_layout *layout = &walk->layout;
    __u64 interp = memo->interp;

    if (layout->runtime_gil)
        return walk->target.runtime + layout->runtime_gil;
    if (!memo->state)
        interp = target_word(walk, walk->target.runtime + layout->runtime_interpreters);
    return interp ? target_word(walk, interp + layout->interp_gil) : 0;
}

/* Sets `gil` and `holds_gil`, unless what is there is no GIL. */
STEP int sight_gil(struct walk *walk, const struct thread_memo *memo)
{
    struct {
        __u64 holder;
        __u32 locked;
    } fields = {0};
    __u64 gil;

    if (!walk || !memo)
        return 0;
    gil = gil_locate(walk, memo);
    if (!gil ||
        !target_read(walk, &fields, sizeof(fields), sizeof(fields),
                     gil + walk->layout.gil_holder) ||
        fields.locked > 1)
        fields.locked = gil = 0;
    walk->gil = gil;
    walk->holds_gil = fields.locked && memo->state && fields.holder == memo->state;
    return 0;
}

/*
 * A finalizer can let go of the GIL in mid-collection, and then its holder is not the collector.
 * The collector stays at one instruction, so a thread that moves during one collection is doubted.
 */
STEP int collector_stands_still(struct walk *walk, struct thread_memo *memo, __u64 flag)
{
    __u64 counts[COLLECTOR_COUNTS] = {0}, collection = 1, place;

    if (!walk || !memo ||
        !target_read(walk, counts, sizeof(counts), sizeof(counts), flag - sizeof(counts)))
        return false;
    for (int i = 0; i < COLLECTOR_COUNTS; i += 3)
        collection += counts[i];
    place = hash_pair(walk->stack.id, walk->leaf_offset);
    if (collection == memo->collection && place != memo->collection_place)
        memo->doubted_until_ns = walk->target.now_ns + COLLECTOR_DOUBT_NS;
    memo->collection = collection;
    memo->collection_place = place;
    return walk->target.now_ns >= memo->doubted_until_ns;
}

/* After a walk that ended well. */
STEP int thread_is_collecting(struct walk *walk, struct thread_memo *memo)
{
    const struct python_layout *layout;
    __u64 flag;

    if (!walk || !memo)
        return false;
    layout = &walk->layout;
    if (layout->interp_collector_frame)
        return interp_word(walk, layout->interp_collector_frame) == walk->top_frame;
    flag = layout->runtime_collecting ? walk->target.runtime + layout->runtime_collecting
                                      : memo->interp + layout->interp_collecting;
    if ((__u32)(layout->runtime_collecting ? target_word(walk, flag)
                                           : interp_word(walk, layout->interp_collecting)) != 1)
        return false;
    if (walk->one_interp && !THREAD_FIELD(__u64, walk, thread_prev) &&
        !THREAD_FIELD(__u64, walk, thread_next))
        return true;
    sight_gil(walk, memo);
    return walk->holds_gil && collector_stands_still(walk, memo, flag);
}

/* Until someone asks for it, a task's default name is only its number. */
STEP int task_label_read(struct walk *walk, __u64 task, struct task_label *label)
{
    const struct python_layout *layout;
    __u64 name, flags;

    if (!walk || !label)
        return false;
    layout = &walk->layout;
    if (target_word(walk, target_word(walk, task + layout->object_type) + layout->type_sizes) <=
        layout->task_node)
        return false;
    name = target_word(walk, task + layout->task_name);
    flags = target_word(walk, target_word(walk, name + layout->object_type) + layout->type_flags);
    *label = (struct task_label){0};
    if (flags & TYPE_IS_INT) {
        if (target_word(walk, name + layout->object_size) >> INT_TAG_BITS == 1)
            label->number = (__u32)target_word(walk, name + layout->int_digits);
        return label->number != 0;
    }
    if (!(flags & TYPE_IS_STR) || !blob_locate(walk, name, true) ||
        !target_read(walk, label->text, walk->blob.size, sizeof(label->text), walk->blob.data))
        return false;
    label->width = walk->blob.width;
    label->size = walk->blob.size > sizeof(label->text) ? sizeof(label->text) + 1 : walk->blob.size;
    return true;
}

STEP int sight_detail(struct walk *walk, struct thread_memo *memo, __u32 wanted)
{
    struct sample_record *sample;
    __u64 task;

    if (!walk || !memo)
        return 0;
    sample = &walk->sample;
    sample->detail.state = sample->detail.interp = sample->detail.pthread = 0;
    if (sample->result == WALK_NO_RUNTIME || !memo->state)
        return 0;
    sample->detail.state = memo->state;
    sample->detail.interp = memo->interp;
    sample->detail.pthread = THREAD_FIELD(__u64, walk, thread_pthread);
    if (wanted & DETAIL_STATE) {
        sight_gil(walk, memo);
        sample->marks |= walk->holds_gil ? MARK_HOLDS_GIL : 0;
    }
    if (!(wanted & DETAIL_TASK) || !walk->layout.thread_task)
        return 0;
    task = target_word(walk, memo->state + walk->layout.thread_task);
    if (task && task_label_read(walk, task, &sample->detail.task))
        sample->marks |= MARK_TASK;
    return 0;
}

/* After a walk: fills in walk->sample, but for its thread, weight and reason. */
INLINE void sample_describe(struct walk *walk, struct thread_memo *memo, __u32 result, __u32 detail)
{
    struct sample_record *sample = &walk->sample;

    sample->head = record_head(walk, RECORD_SAMPLE);
    sample->stack = walk->stack.id;
    sample->leaf_offset = walk->leaf_offset;
    sample->time_ns = walk->target.now_ns;
    sample->result = result;
    sample->marks = result == WALK_OK && thread_is_collecting(walk, memo) ? MARK_COLLECTING : 0;
    if (detail)
        sight_detail(walk, memo, detail);
}
