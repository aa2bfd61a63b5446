/*
 * Finds the running thread's PyThreadState, by looking in the interpreters' lists for its thread
 * pointer. That needs no knowledge of the libc, and works while the GIL is released.
 */
#pragma once

#include "bpf/walk/env.h"

enum {
    SEARCH_BUDGET = 1536,
    LONG_SEARCH = 16,
    DEEPEST_C_STACK = 16 << 20,
    LOWEST_MAPPING = 1 << 16,
    MISS_MEMORY_NS = 100 * 1000 * 1000,
#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
    /* pthread_t lies a libc's own distance below the pointer. Threads lie much further apart. */
    THREAD_POINTER_REACH = 4096,
#else
    THREAD_POINTER_REACH = 1,
#endif
};

INLINE bool thread_read(struct walk *walk, __u64 state)
{
    return target_read(walk, walk->thread, walk->layout.thread_size, THREAD_READ_MAX, state);
}

INLINE __u64 thread_top_frame(struct walk *walk)
{
    if (walk->layout.thread_frame)
        return THREAD_FIELD(__u64, walk, thread_frame);
    return target_word(walk, THREAD_FIELD(__u64, walk, thread_cframe) + walk->layout.cframe_frame);
}

/* Whether the state in walk->thread was made for this thread. */
INLINE bool thread_has_our_id(struct walk *walk)
{
    const struct python_layout *layout = &walk->layout;
    const struct walk_target *target = &walk->target;
    /* On arm64 the kernel's copy of the thread pointer is stale until the first context switch. */
    bool only_choice = target->sole_thread && !THREAD_FIELD(__u64, walk, thread_prev) &&
                       !THREAD_FIELD(__u64, walk, thread_next);

    if (!only_choice &&
        target->thread_pointer - THREAD_FIELD(__u64, walk, thread_pthread) >= THREAD_POINTER_REACH)
        return false;
    /* A thread that died without cleaning up leaves a state whose pthread_t is used again. */
    return !layout->thread_native_id || !target->native_id ||
           THREAD_FIELD(__u64, walk, thread_native_id) == target->native_id;
}

/* And whether it is the one that the thread is using. */
INLINE bool thread_is_ours(struct walk *walk)
{
    const struct python_layout *layout = &walk->layout;

    return thread_has_our_id(walk) &&
           (!layout->thread_status || (THREAD_FIELD(__u32, walk, thread_status) &
                                       (layout->status_bound_gilstate | layout->status_active)));
}

/* Freed memory can keep its old contents, but nothing points to it. */
INLINE bool thread_is_linked(struct walk *walk, __u64 state)
{
    __u64 prev = THREAD_FIELD(__u64, walk, thread_prev);

    return interp_read(walk) && state == (prev ? target_word(walk, prev + walk->layout.thread_next)
                                               : LOAD(__u64, walk->interp));
}

/*
 * Before 3.13, a thread that runs code in a subinterpreter borrows a state that has its creator's
 * id, so with several interpreters an id alone proves nothing.
 */
INLINE bool ids_may_mislead(const struct walk *walk)
{
    return walk->layout.thread_cframe || !walk->layout.thread_status;
}

/* The state in use is the one entered deepest in our C stack, whoever's id it has. */
INLINE void consider_by_c_stack(struct walk *walk, __u64 state)
{
    struct thread_search *search = &walk->search;
    __u64 depth = THREAD_FIELD(__u64, walk, thread_cframe) - walk->target.stack_pointer;
    bool own = thread_has_our_id(walk);

    if ((!own && depth >= DEEPEST_C_STACK) || !thread_top_frame(walk))
        return;
    if (own && (!search->best || depth < search->best_depth)) {
        search->best = state;
        search->best_depth = depth;
    }
    if (!search->nearest || depth < search->nearest_depth) {
        search->nearest = state;
        search->nearest_depth = depth;
    }
}

/* With no cframe to go by, only the GIL's holder settles it between two states of ours. */
INLINE bool consider_by_gil(struct walk *walk, __u64 state)
{
    struct thread_search *search = &walk->search;
    bool current =
        state == target_word(walk, walk->target.runtime + walk->layout.runtime_current_thread);

    search->ambiguous = search->best && !current;
    search->best = state;
    return current;
}

/* Keeps the state in walk->thread if it is the best so far. True if none can be better. */
INLINE bool search_consider(struct walk *walk, __u64 state)
{
    struct thread_search *search = &walk->search;

    if (search->several_interps && walk->layout.thread_cframe) {
        consider_by_c_stack(walk, state);
        return false;
    }
    /* Without a status, a new thread's state starts out under its creator's id, and frameless. */
    if (!thread_is_ours(walk) || (!walk->layout.thread_status && !thread_top_frame(walk)))
        return false;
    if (search->several_interps && ids_may_mislead(walk))
        return consider_by_gil(walk, state);
    search->best = state;
    return true;
}

static long search_step(__u32 index, struct loop *loop)
{
    struct walk *walk = loop->walk;
    struct thread_search *search = &walk->search;
    __u64 state = search->next;

    (void)index;
    search->steps++;
    if (!state) {
        search->interp = target_word(walk, search->interp + walk->layout.interp_next);
        search->finished = !search->interp;
        if (search->finished)
            return LOOP_STOP;
        search->next = target_word(walk, search->interp + walk->layout.interp_threads);
        return LOOP_NEXT;
    }
    /* Other threads edit the list as we go. */
    if (!thread_read(walk, state) || THREAD_FIELD(__u64, walk, thread_interp) != search->interp) {
        search->next = 0;
        return LOOP_STOP;
    }
    search->next = THREAD_FIELD(__u64, walk, thread_next);
    search->finished = search_consider(walk, state);
    return stop_if(search->finished);
}

INLINE enum walk_result search_missed(struct walk *walk, struct thread_memo *memo, __u64 head)
{
    if (walk->fault_address >= LOWEST_MAPPING)
        return WALK_FAULT;
    if (!walk->search.finished) {
        memo->resume_at = walk->search.next;
        return WALK_SEARCH_UNFINISHED;
    }
    if (walk->search.steps > LONG_SEARCH) {
        memo->missed_head = head;
        memo->missed_until_ns = walk->target.now_ns + MISS_MEMORY_NS;
    }
    return WALK_NO_THREAD_STATE;
}

STEP int thread_search(struct walk *walk, struct thread_memo *memo, __u64 interp)
{
    __u64 first, head;

    if (!walk || !memo)
        return WALK_FAULT;
    walk->fault_address = 0;
    first = target_word(walk, interp + walk->layout.interp_threads);
    /* New states go to the head of the list, so while that stays, a miss stays a miss. */
    head = hash_pair(first, first ? target_word(walk, first + walk->layout.thread_serial) : 0);
    if (walk->target.now_ns < memo->missed_until_ns && head == memo->missed_head)
        return WALK_NO_THREAD_STATE;
    walk->counters[COUNT_THREAD_SEARCHES]++;
    walk->search = (struct thread_search){
        .interp = interp,
        .next = first,
        .several_interps = target_word(walk, interp + walk->layout.interp_next) != 0,
    };
    if (memo->resume_at) {
        walk->search.interp = target_word(walk, memo->resume_at + walk->layout.thread_interp);
        walk->search.next = memo->resume_at;
        memo->resume_at = 0;
    }
    env_loop(walk, SEARCH_BUDGET, search_step);
    if (!walk->search.best)
        return search_missed(walk, memo, head);
    /* A state that was passed over could be the one in use. */
    if (walk->search.ambiguous || !walk->search.finished)
        return WALK_SEARCH_UNFINISHED;
    /* What lies between the stack pointer and a cframe of our own is on our stack too. */
    if (walk->search.nearest && walk->search.best_depth < DEEPEST_C_STACK)
        walk->search.best = walk->search.nearest;
    if (!thread_read(walk, walk->search.best) || !thread_is_linked(walk, walk->search.best))
        return WALK_SEARCH_UNFINISHED;
    memo->state = walk->search.best;
    memo->state_serial = THREAD_FIELD(__u64, walk, thread_serial);
    memo->interp = THREAD_FIELD(__u64, walk, thread_interp);
    memo->interp_id = target_word(walk, memo->interp + walk->layout.interp_id);
    memo->missed_until_ns = 0;
    memo->cache.level_count = 0;
    return WALK_OK;
}

INLINE bool thread_still_ours(struct walk *walk, const struct thread_memo *memo)
{
    return thread_read(walk, memo->state) &&
           THREAD_FIELD(__u64, walk, thread_serial) == memo->state_serial &&
           THREAD_FIELD(__u64, walk, thread_interp) == memo->interp && thread_is_ours(walk) &&
           thread_is_linked(walk, memo->state);
}

/* Fills walk->thread and walk->interp, and sets thread_state, top_frame and one_interp. */
STEP int thread_find(struct walk *walk, struct thread_memo *memo)
{
    __u64 newest = 0;
    bool known;

    if (!walk || !memo)
        return WALK_FAULT;
    if (!target_read(walk, &newest, 8, 8, walk->target.runtime + walk->layout.runtime_interpreters))
        return WALK_FAULT;
    if (!newest)
        return WALK_NO_RUNTIME;
    known = memo->state && (!ids_may_mislead(walk) || (newest == memo->interp && !memo->interp_id));
    known = known && thread_still_ours(walk, memo);
    walk->top_frame = known ? thread_top_frame(walk) : 0;
    if (!known || (!walk->top_frame && !walk->layout.thread_status)) {
        int result;

        memo->state = 0;
        result = thread_search(walk, memo, newest);
        if (result != WALK_OK)
            return result;
        walk->top_frame = thread_top_frame(walk);
    }
    walk->thread_state = memo->state;
    walk->one_interp = newest == memo->interp && !memo->interp_id;
    return walk->top_frame ? WALK_OK : WALK_NO_FRAMES;
}
