#include "native/weave.h"

#include <string.h>

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* The loop, and what passes a call on. Without a name, a function of the interpreter says nothing.
 */
static bool is_plumbing(const struct weave_frame *frame)
{
    const char *name = frame->name;

    if (frame->role != ROLE_INTERPRETER)
        return false;
    return !name || frame->is_eval || (strcasestr(name, "call") && !strcasestr(name, "calloc")) ||
           starts_with(name, "_PyEval_") || starts_with(name, "PyEval_Eval");
}

/*
 * Before 3.11, calls of the loop pair off with Python frames. The innermost call may have yet to
 * push its frame, or have popped it, but then it calls nothing outside the interpreter.
 */
static void place_by_count(struct weave_input *input)
{
    bool whole = input->end == NATIVE_COMPLETE, called_out = false, may_skip = false;
    size_t evals = 0, spare, placed = 0;

    for (size_t i = 0; i < input->depth; i++) {
        evals += input->frames[i].is_eval;
        called_out |= !evals && input->frames[i].role != ROLE_INTERPRETER;
        may_skip |= input->frames[i].by_pointer;
    }
    spare = whole && !called_out && evals == input->python_depth + 1;
    /*
     * Unless the counts agree, they pair off only from the inside, and only if none is missing.
     * With too few calls, any Python frame may be one that throw() pushed without a call.
     */
    if (!(whole && evals - spare == input->python_depth) &&
        !(called_out && !may_skip && evals >= input->python_depth))
        return;
    for (size_t i = 0; i < input->depth && placed < input->python_depth + spare; i++)
        if (input->frames[i].is_eval)
            input->frames[i].python_depth = ++placed - spare;
}

/* How many frames have a known place. Also gives the end of those that run Python frames. */
static size_t count_placed(const struct weave_input *input, size_t *python_end)
{
    size_t placed = 0, end = 0;

    for (size_t i = 0; i < input->depth; i++) {
        if (input->frames[i].python_depth > placed) {
            placed = input->frames[i].python_depth;
            end = i + 1;
        }
    }
    *python_end = input->depth;
    if (placed >= input->python_depth && !input->python_is_unknown) {
        *python_end = placed ? end : input->depth;
        return input->depth;
    }
    /* A call of the loop runs Python frames, and we cannot say which. A pointer may skip one. */
    for (size_t i = end; i < input->depth; i++)
        if (input->frames[i].is_eval || (input->frames[i].by_pointer && !input->has_entries))
            return i + 1;
    return input->end == NATIVE_COMPLETE && placed ? end : input->depth;
}

/* What every thread begins with says nothing of this one. */
static size_t without_start_up(const struct weave_input *input, size_t python_end)
{
    size_t depth = input->depth - 1;

    while (depth > python_end && input->frames[depth - 1].role != ROLE_OTHER)
        depth--;
    return depth;
}

static void add_step(struct weave *weave, int32_t frame, uint32_t inside)
{
    const struct weave_step *last = weave->count ? &weave->steps[weave->count - 1] : NULL;

    /* One marker says it all. */
    if (frame < 0 && last && last->frame == STEP_UNKNOWN && last->inside == inside)
        return;
    weave->steps[weave->count++] = (struct weave_step){frame, inside};
}

void weave_stacks(struct weave_input *input, struct weave *weave)
{
    size_t depth, python_end;
    uint32_t inside = 0;

    if (!input->has_entries && input->python_depth)
        place_by_count(input);
    depth = count_placed(input, &python_end);
    weave->count = 0;
    weave->is_cut = depth < input->depth;
    if (!input->keep_plumbing && input->end == NATIVE_COMPLETE && python_end < input->depth)
        depth = without_start_up(input, python_end);
    for (size_t i = 0; i < depth; i++) {
        const struct weave_frame *frame = &input->frames[i];

        inside = MAX(inside, frame->python_depth);
        /* Outside the innermost Python frame, all that the interpreter does is to get there. */
        if (input->keep_plumbing ||
            !(is_plumbing(frame) || (inside && frame->role == ROLE_INTERPRETER)))
            add_step(weave, frame->is_unknown ? STEP_UNKNOWN : (int32_t)i, inside);
        /* The last frame's own pointer led nowhere. */
        if (frame->by_pointer && i + 1 < input->depth &&
            (!frame[1].by_pointer || i + 2 == input->depth))
            add_step(weave, STEP_POINTERS, inside);
        else if (frame->inferred && i + 1 < input->depth)
            add_step(weave, STEP_INFERRED, inside);
    }
    if (weave->is_cut || input->end != NATIVE_COMPLETE)
        add_step(weave, STEP_UNKNOWN, inside);
}
