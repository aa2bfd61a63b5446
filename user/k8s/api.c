#include "k8s/api.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    MAX_TOKEN_BYTES = 1 << 16,
    CONNECT_SECONDS = 10,
    KEEPALIVE_SECONDS = 15,
    STATUS_OK = 200,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_GONE = 410,
};

struct api {
    struct api_opts opts;
    CURLM *multi;
    int stop_fd;
};

struct transfer {
    const struct api_request *request;
    CURL *curl;
    long status;
    bool hung_up;
    char error[CURL_ERROR_SIZE];
};

int api_new(const struct api_opts *opts, struct api **out)
{
    struct api *api = calloc(1, sizeof(*api));

    if (!api || curl_global_init(CURL_GLOBAL_DEFAULT)) {
        free(api);
        return -ENOMEM;
    }
    *api = (struct api){*opts, curl_multi_init(), eventfd(0, EFD_CLOEXEC)};
    if (!api->multi || api->stop_fd < 0) {
        api_free(api);
        return -ENOMEM;
    }
    *out = api;
    return 0;
}

void api_free(struct api *api)
{
    if (!api)
        return;
    curl_multi_cleanup(api->multi);
    curl_global_cleanup();
    if (api->stop_fd >= 0)
        close(api->stop_fd);
    free(api);
}

bool api_pause(struct api *api, int milliseconds)
{
    return poll(&(struct pollfd){.fd = api->stop_fd, .events = POLLIN}, 1, milliseconds) <= 0;
}

void api_stop(struct api *api)
{
    eventfd_write(api->stop_fd, 1);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl gives the type. */
static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    const struct api_request *request = transfer->request;

    if (size && (line[0] == '\r' || line[0] == '\n')) {
        curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &transfer->status);
        if (transfer->status == STATUS_OK && request->on_accepted)
            request->on_accepted(request->context);
    }
    return one * size;
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    const struct api_request *request = transfer->request;

    transfer->hung_up =
        transfer->status != STATUS_OK || !request->on_data(request->context, data, size);
    return transfer->hung_up ? 0 : one * size;
}

static int set_token(const struct api *api, CURL *curl, struct buffer *why)
{
    struct buffer token = {0};
    int err;

    if (!api->opts.token_file)
        return 0;
    err = buffer_read_file(&token, AT_FDCWD, api->opts.token_file, MAX_TOKEN_BYTES);
    if (!err && !token.size)
        err = -ENODATA;
    if (err) {
        buffer_printf(why, "cannot read %s: %s; mount a service account token there",
                      api->opts.token_file, strerror(-err));
    } else {
        token.data[strcspn(token.data, " \r\n")] = '\0';
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token.data);
    }
    buffer_free(&token);
    return err ? -EIO : 0;
}

static void configure(const struct api *api, struct transfer *transfer)
{
    CURL *curl = transfer->curl;
    struct buffer url = {0};

    buffer_printf(&url, "%s%s", api->opts.url, transfer->request->path);
    curl_easy_setopt(curl, CURLOPT_URL, buffer_text(&url));
    buffer_free(&url);
    /* A proxy in the environment is there for the back ends, outside the cluster. */
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "pybpfprof/" PYBPFPROF_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    /* A connection that died in silence must not get the next request too. */
    curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, transfer->request->timeout_seconds);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->error);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    if (api->opts.ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, api->opts.ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
}

static CURLcode perform(struct api *api, CURL *curl)
{
    struct curl_waitfd stop = {.fd = api->stop_fd, .events = CURL_WAIT_POLLIN};
    CURLMcode err = curl_multi_add_handle(api->multi, curl);
    const CURLMsg *done;
    CURLcode result;
    int count;

    while (!err && !stop.revents && !curl_multi_perform(api->multi, &count) && count)
        err = curl_multi_poll(api->multi, &stop, 1, INT_MAX, NULL);
    done = curl_multi_info_read(api->multi, &count);
    result = done ? done->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(api->multi, curl);
    return result;
}

static int conclude(const struct transfer *transfer, CURLcode result, struct buffer *why)
{
    if (transfer->status == STATUS_GONE)
        return -ESTALE;
    if (transfer->status == STATUS_OK && (!result || transfer->hung_up))
        return 0;
    if (transfer->status == STATUS_UNAUTHORIZED)
        buffer_append_text(why, "status 401; check the service account's token");
    else if (transfer->status == STATUS_FORBIDDEN)
        buffer_append_text(why, "status 403; let the service account list and watch pods");
    else if (transfer->status && transfer->status != STATUS_OK)
        buffer_printf(why, "status %ld", transfer->status);
    else
        buffer_append_text(why, transfer->error[0] ? transfer->error : curl_easy_strerror(result));
    return -EIO;
}

int api_get(struct api *api, const struct api_request *request, struct buffer *why)
{
    struct transfer transfer = {.request = request, .curl = curl_easy_init()};
    int err;

    if (!transfer.curl) {
        buffer_append_text(why, "out of memory");
        return -ENOMEM;
    }
    configure(api, &transfer);
    err =
        set_token(api, transfer.curl, why) ?: conclude(&transfer, perform(api, transfer.curl), why);
    curl_easy_cleanup(transfer.curl);
    return api_pause(api, 0) ? err : -ECANCELED;
}
