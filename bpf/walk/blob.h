/* Reads str and bytes objects. */
#pragma once

#include "bpf/walk/env.h"

enum {
    SMALLEST_PAGE = 4096,
    BLOB_SIZE_MAX = 1 << 28,
};

#define OBJECT_FIELD(type, walk, name) \
    FIELD(type, (walk)->object, (walk)->layout.name, OBJECT_HEAD_MAX)

INLINE bool string_locate(struct walk *walk, __u64 object)
{
    const struct python_layout *layout = &walk->layout;
    struct blob *blob = &walk->blob;
    __u32 state = OBJECT_FIELD(__u32, walk, string_state);
    __u64 length = OBJECT_FIELD(__u64, walk, string_length);
    __u32 kind = state & layout->state_kind_one * 7;

    if (kind == layout->state_kind_one)
        blob->width = 1;
    else if (kind == layout->state_kind_one * 2)
        blob->width = 2;
    else if (kind == layout->state_kind_one * 4)
        blob->width = 4;
    else
        return false;
    blob->size = length * blob->width;
    if (!(state & layout->state_compact))
        blob->data = target_word(walk, object + layout->string_wide_data);
    else if (state & layout->state_ascii)
        blob->data = object + layout->string_ascii_data;
    else
        blob->data = object + layout->string_wide_data;
    return length <= BLOB_SIZE_MAX;
}

/* Fills in walk->blob, but for its hash. */
INLINE bool blob_locate(struct walk *walk, __u64 object, bool is_string)
{
    struct blob *blob = &walk->blob;
    __u64 header = is_string ? walk->layout.string_ascii_data : walk->layout.bytes_data;
    /* Most contents are short, so read ahead, but not into a page that may not be there. */
    __u64 size = SMALLEST_PAGE - object % SMALLEST_PAGE;

    if (size < header)
        size = header;
    if (size > OBJECT_HEAD_MAX)
        size = OBJECT_HEAD_MAX;
    blob->head_size = size;
    if (!target_read(walk, walk->object, size, OBJECT_HEAD_MAX, object))
        return false;
    if (is_string)
        return string_locate(walk, object);
    blob->width = 1;
    blob->size = OBJECT_FIELD(__u64, walk, object_size);
    blob->data = object + header;
    return blob->size <= BLOB_SIZE_MAX;
}

/* Sets walk->blob.hash from the contents. Past HASHED_MAX bytes, size and place stand in. */
STEP int blob_hash(struct walk *walk, __u64 object, int is_string)
{
    __u64 place, size, hash;
    __u8 *bytes;

    if (!walk || !blob_locate(walk, object, is_string))
        return false;
    place = walk->blob.data - object;
    size = walk->blob.size;
    hash = hash_pair(size, walk->blob.width);
    if (place >= OBJECT_HEAD_MAX || place + size > walk->blob.head_size) {
        if (size > HASHED_MAX) {
            hash = hash_mix(hash, object);
            size = HASHED_MAX;
        }
        if (!target_read(walk, walk->object, size, HASHED_MAX, walk->blob.data))
            return false;
        place = 0;
    }
    OPAQUE(place);
    OPAQUE(size);
    bytes = walk->object + place % OBJECT_HEAD_MAX;
    for (__u64 at = 0; at < HASHED_MAX && at < size; at += 8) {
        __u64 word = LOAD(__u64, bytes + at);
        __u64 left = size - at;

        /* Little-endian: the bytes past the end are the high ones. */
        if (left < 8)
            word <<= 64 - 8 * left;
        hash = hash_mix(hash, word);
    }
    walk->blob.hash = hash;
    return true;
}
