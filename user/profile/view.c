#include "profile/view.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/buffer.h"

enum {
    MATCHES_INCLUDE = 1,
    MATCHES_EXCLUDE = 2,
};

struct copier {
    struct profile *into;
    const struct profile *from;
    const struct view_opts *opts;
    /* By id in `from`: the id in `into` plus one, or 0 if not copied yet. */
    uint32_t *frame_ids;
    uint32_t *label_set_ids;
    uint8_t *frame_matches; /* by frame in `from`; NULL if there are no patterns */
    uint32_t *stack;
    size_t stack_capacity;
};

int group_by_parse(const char *text, enum group_by *group_by)
{
    static const char *const names[] = {"process", "command", "container", "none"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (strcmp(text, names[i]) == 0) {
            *group_by = i;
            return 0;
        }
    }
    return -EINVAL;
}

static bool pattern_matches(const char *pattern, const char *text, size_t size)
{
    const char *end = text + size;

    while (*pattern) {
        size_t length = strcspn(pattern, "*");

        text = memmem(text, end - text, pattern, length);
        if (!text)
            return false;
        text += length;
        pattern += length + (pattern[length] == '*');
    }
    return true;
}

static bool any_matches(const struct patterns *patterns, const struct buffer *text)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (pattern_matches(patterns->items[i], buffer_text(text), text->size))
            return true;
    return false;
}

static int match_frames(struct copier *copier)
{
    const struct profile *from = copier->from;
    struct buffer text = {0};
    int err;

    if (!copier->opts->include.count && !copier->opts->exclude.count)
        return 0;
    copier->frame_matches = calloc(profile_frame_count(from) + 1, 1);
    if (!copier->frame_matches)
        return -ENOMEM;
    for (size_t i = 0; i < profile_frame_count(from) && !text.failed; i++) {
        const struct profile_frame *frame = profile_frame(from, i);
        const struct profile_function *function = profile_function(from, frame->function);

        buffer_clear(&text);
        buffer_printf(&text, "%s (%s:%" PRIu32 ")", profile_string(from, function->name, NULL),
                      profile_string(from, function->path, NULL), frame->line);
        if (any_matches(&copier->opts->include, &text))
            copier->frame_matches[i] |= MATCHES_INCLUDE;
        if (any_matches(&copier->opts->exclude, &text))
            copier->frame_matches[i] |= MATCHES_EXCLUDE;
    }
    err = text.failed ? -ENOMEM : 0;
    buffer_free(&text);
    return err;
}

static bool keeps_sample(const struct copier *copier, const struct profile_sample *sample)
{
    unsigned matches = copier->opts->include.count ? 0 : MATCHES_INCLUDE;
    size_t depth;
    const uint32_t *frames = profile_stack(copier->from, sample->stack, &depth);

    if (copier->opts->left_out && copier->opts->left_out[sample->labels])
        return false;
    for (size_t i = 0; copier->frame_matches && i < depth; i++)
        matches |= copier->frame_matches[frames[i]];
    return matches == MATCHES_INCLUDE;
}

static int copy_string(struct copier *copier, uint32_t *id)
{
    size_t size;
    const char *text = profile_string(copier->from, *id, &size);

    return profile_add_string(copier->into, text, size, id);
}

static int copy_frame(struct copier *copier, uint32_t from_id, uint32_t *id)
{
    if (!copier->frame_ids[from_id]) {
        struct profile_frame frame = *profile_frame(copier->from, from_id);
        struct profile_function function = *profile_function(copier->from, frame.function);

        if (copier->opts->no_lines)
            frame.line = 0;
        if (copy_string(copier, &function.name) || copy_string(copier, &function.path) ||
            copy_string(copier, &frame.binary) || copy_string(copier, &frame.build_id) ||
            profile_add_function(copier->into, &function, &frame.function) ||
            profile_add_frame(copier->into, &frame, id))
            return -ENOMEM;
        copier->frame_ids[from_id] = *id + 1;
    }
    *id = copier->frame_ids[from_id] - 1;
    return 0;
}

static int copy_stack(struct copier *copier, uint32_t *id)
{
    size_t depth;
    const uint32_t *frames = profile_stack(copier->from, *id, &depth);

    if (array_reserve(&copier->stack, &copier->stack_capacity, depth + 1))
        return -ENOMEM;
    for (size_t i = 0; i < depth; i++)
        if (copy_frame(copier, frames[i], &copier->stack[i]))
            return -ENOMEM;
    return profile_add_stack(copier->into, copier->stack, depth, id);
}

static bool keeps_label(const struct view_opts *opts, const char *key)
{
    if (strcmp(key, PROFILE_LABEL_PID) == 0)
        return opts->group_by == GROUP_BY_PROCESS;
    if (strcmp(key, PROFILE_LABEL_COMMAND) == 0)
        return opts->group_by == GROUP_BY_PROCESS || opts->group_by == GROUP_BY_COMMAND;
    if (strcmp(key, PROFILE_LABEL_CONTAINER) == 0)
        return opts->group_by == GROUP_BY_PROCESS || opts->group_by == GROUP_BY_CONTAINER;
    if (strcmp(key, PROFILE_LABEL_TID) == 0 || strcmp(key, PROFILE_LABEL_THREAD) == 0)
        return !opts->no_threads;
    return true;
}

static int copy_new_labels(struct copier *copier, uint32_t from_id, uint32_t *id)
{
    size_t count, kept = 0;
    const struct profile_label *labels = profile_labels(copier->from, from_id, &count);
    struct profile_label *copies = calloc(count + 1, sizeof(*copies));
    int err = copies ? 0 : -ENOMEM;

    for (size_t i = 0; i < count && !err; i++) {
        if (!keeps_label(copier->opts, profile_string(copier->from, labels[i].key, NULL)))
            continue;
        copies[kept] = labels[i];
        err = copy_string(copier, &copies[kept].key) ?: copy_string(copier, &copies[kept].value);
        kept++;
    }
    err = err ?: profile_add_labels(copier->into, copies, kept, id);
    free(copies);
    /* Processes outside every container form a group too. */
    if (!err && copier->opts->group_by == GROUP_BY_CONTAINER &&
        !profile_label(copier->into, *id, PROFILE_LABEL_CONTAINER))
        err = profile_set_label(copier->into, id, PROFILE_LABEL_CONTAINER, "host");
    return err;
}

static int copy_labels(struct copier *copier, uint32_t *id)
{
    uint32_t *known = &copier->label_set_ids[*id];

    if (!*known) {
        if (copy_new_labels(copier, *id, id))
            return -ENOMEM;
        if (copier->opts->relabel && copier->opts->relabel(copier->opts->context, copier->into, id))
            return -ENOMEM;
        *known = *id + 1;
    }
    *id = *known - 1;
    return 0;
}

int view_merge(struct profile *into, const struct profile *from, const struct view_opts *opts)
{
    struct copier copier = {
        .into = into,
        .from = from,
        .opts = opts,
        .frame_ids = calloc(profile_frame_count(from) + 1, sizeof(uint32_t)),
        .label_set_ids = calloc(profile_label_set_count(from), sizeof(uint32_t)),
    };
    int err = copier.frame_ids && copier.label_set_ids ? match_frames(&copier) : -ENOMEM;

    for (size_t i = 0; i < profile_sample_count(from) && !err; i++) {
        struct profile_sample sample = *profile_sample(from, i);

        if (!keeps_sample(&copier, &sample))
            continue;
        if (copy_stack(&copier, &sample.stack) || copy_labels(&copier, &sample.labels) ||
            profile_add_sample(into, &sample))
            err = -ENOMEM;
    }
    free(copier.frame_ids);
    free(copier.label_set_ids);
    free(copier.frame_matches);
    free(copier.stack);
    return err;
}

int view_new(const struct profile *from, const struct view_opts *opts, struct profile **out)
{
    struct profile *view = NULL;
    int err = profile_new(profile_meta(from), &view) ?: view_merge(view, from, opts);

    if (err)
        profile_free(view);
    else
        *out = view;
    return err;
}
