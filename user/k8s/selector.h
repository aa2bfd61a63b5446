/* Kubernetes label selectors: "a=b,c!=d,e,!f,g in (x,y),h notin (z)". */
#pragma once

#include <jansson.h>

/* 1 if `labels` (an object, or NULL) match, 0 if not; -EINVAL, whatever they are, for bad syntax.
 */
int selector_match(const char *selector, const json_t *labels);
