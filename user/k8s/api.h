/* Streaming requests to the Kubernetes API server. */
#pragma once

#include "base/buffer.h"

struct api;

struct api_opts {
    const char *url;
    const char *token_file; /* read for each request, since tokens rotate; may be NULL */
    const char *ca_file;    /* NULL for the system's */
};

struct api_request {
    const char *path;
    long timeout_seconds;
    void (*on_accepted)(void *context);
    /* Gets only the body of an accepted request. Returns false to hang up. */
    bool (*on_data)(void *context, const char *data, size_t size);
    void *context;
};

int api_new(const struct api_opts *opts, struct api **out);
void api_free(struct api *api);

/* -ESTALE for status 410 and -ECANCELED once stopped. Other failures are described in `why`. */
int api_get(struct api *api, const struct api_request *request, struct buffer *why);
/* Returns false, and early, once stopped. */
bool api_pause(struct api *api, int milliseconds);
/* For another thread: ends the request or pause under way, and all later ones. */
void api_stop(struct api *api);
