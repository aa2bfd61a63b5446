#include "k8s/rules.h"

#include <errno.h>
#include <fts.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/macros.h"

/* Just under a second, so that a tick each second is never skipped. */
#define SHORTEST_GAP_NS (900 * NS_PER_MS)
#define LONGEST_GAP_NS (60 * NS_PER_SECOND)
enum {
    /* A node that is itself in a container, as kind's are, has its pods this far down. */
    DEEPEST_POD = 8,
    MOST_CGROUPS = 16384,
};

static bool is_mounted(const char *path, long type)
{
    struct statfs system;

    return statfs(path, &system) == 0 && system.f_type == type;
}

int rules_init(struct rules *rules, const char *mount, bool select_by_default)
{
    rules->select_by_default = select_by_default;
    snprintf(rules->root, sizeof(rules->root), "%s", mount);
    if (is_mounted(rules->root, CGROUP2_SUPER_MAGIC))
        return 0;
    /* The first choice of cgroup_legacy_hierarchy(), and one that the kubelet always fills. */
    snprintf(rules->root, sizeof(rules->root), "%s/pids", mount);
    rules->hierarchy = cgroup_legacy_hierarchy();
    return rules->hierarchy > 0 && is_mounted(rules->root, CGROUP_SUPER_MAGIC) ? 0 : -ENOENT;
}

void rules_free(struct rules *rules)
{
    intern_free(&rules->cgroups);
}

/* Adds the cgroups that need a rule to `found`. */
static void find_cgroups(struct rules *rules, struct pod_table *pods, struct intern *found)
{
    char *roots[] = {rules->root, NULL};
    FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    enum verdict unusual = rules->select_by_default ? VERDICT_EXCLUDED : VERDICT_SELECTED;
    size_t seen = 0;

    for (FTSENT *entry; tree && seen < MOST_CGROUPS && (entry = fts_read(tree));) {
        char uid[POD_UID_LENGTH + 1];
        struct stat status;
        struct pod pod;
        uint64_t id;
        uint32_t index;
        bool is_pod;

        if (entry->fts_info != FTS_D)
            continue;
        seen++;
        is_pod = cgroup_name_pod(entry->fts_name, entry->fts_namelen, uid);
        if (is_pod || entry->fts_level == DEEPEST_POD)
            fts_set(tree, entry, FTS_SKIP);
        if (!is_pod || stat(entry->fts_path, &status))
            continue;
        id = status.st_ino;
        /* A pod that the table has forgotten, but whose cgroup lingers, keeps its rule. */
        if (pod_table_get(pods, uid, &pod) ? pod.verdict == unusual
                                           : intern_find(&rules->cgroups, &id, sizeof(id), &index))
            intern_add(found, &id, sizeof(id), &index);
    }
    if (tree)
        fts_close(tree);
}

static void apply(struct rules *rules, const struct intern *wanted, struct session *session)
{
    struct intern applied = {0};
    uint32_t index;

    for (size_t i = 0; i < rules->cgroups.count; i++) {
        const uint64_t *id = intern_get(&rules->cgroups, i, NULL);

        if (!intern_find(wanted, id, sizeof(*id), &index))
            session_clear_cgroup_rule(session, *id);
    }
    for (size_t i = 0; i < wanted->count; i++) {
        const uint64_t *id = intern_get(wanted, i, NULL);

        if (intern_find(&rules->cgroups, id, sizeof(*id), &index) ||
            session_set_cgroup_rule(session, *id, !rules->select_by_default) == 0)
            intern_add(&applied, id, sizeof(*id), &index);
    }
    intern_free(&rules->cgroups);
    rules->cgroups = applied;
}

void rules_update(struct rules *rules, struct pod_table *pods, struct session *session,
                  uint64_t now_ns)
{
    struct pod_table_state state;
    struct intern wanted = {0};
    size_t expected;
    bool changed;

    if (now_ns < rules->looked_ns + SHORTEST_GAP_NS)
        return;
    pod_table_state(pods, &state);
    changed = state.version != rules->version;
    expected = rules->select_by_default ? state.running_excluded : state.running_selected;
    if ((!expected && !rules->cgroups.count) ||
        (!changed && now_ns < rules->looked_ns + rules->patience_ns))
        return;
    find_cgroups(rules, pods, &wanted);
    /* The API tells of a pod before the kubelet has made its cgroup, and again once it runs. */
    if (wanted.count >= expected)
        rules->patience_ns = LONGEST_GAP_NS;
    else
        rules->patience_ns =
            changed ? SHORTEST_GAP_NS : MIN(2 * rules->patience_ns, LONGEST_GAP_NS);
    apply(rules, &wanted, session);
    intern_free(&wanted);
    rules->version = state.version;
    rules->looked_ns = now_ns;
}
