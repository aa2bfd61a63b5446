#include "base/array.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

int array_grow(void *items_ptr, size_t *capacity, size_t needed, size_t item_size)
{
    size_t wanted = MAX(MAX(needed, *capacity * 2), 8);
    void *items;

    if (needed <= *capacity)
        return 0;
    memcpy(&items, items_ptr, sizeof(items));
    items = reallocarray(items, wanted, item_size);
    if (!items)
        return -ENOMEM;
    memcpy(items_ptr, &items, sizeof(items));
    *capacity = wanted;
    return 0;
}
