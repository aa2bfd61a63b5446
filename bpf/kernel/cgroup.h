/* A task's cgroups. */
#pragma once

#include "bpf/kernel/maps.h"

enum {
    MAX_HIERARCHIES = 24,
    MAX_CGROUP_DEPTH = 32,
};

/* Hierarchy 0 is the unified one. */
INLINE struct cgroup *task_cgroup(__u64 address, int hierarchy)
{
    struct task_struct *task = (struct task_struct *)address;
    struct css_set *set = BPF_CORE_READ(task, cgroups);
    char *head = (char *)set + bpf_core_field_offset(struct css_set, cgrp_links);
    struct list_head *node = (struct list_head *)head;

    if (hierarchy == 0)
        return BPF_CORE_READ(set, dfl_cgrp);
    for (int i = 0; i < MAX_HIERARCHIES; i++) {
        struct cgrp_cset_link *link;
        struct cgroup *cgroup;

        node = BPF_CORE_READ(node, next);
        if ((char *)node == head)
            break;
        link = (void *)((char *)node - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link));
        cgroup = BPF_CORE_READ(link, cgrp);
        if (BPF_CORE_READ(cgroup, root, hierarchy_id) == hierarchy)
            return cgroup;
    }
    return NULL;
}

INLINE struct cgroup *cgroup_parent(struct cgroup *cgroup)
{
    return BPF_CORE_READ(cgroup, self.parent, cgroup);
}

/* The nearest cgroup that has a rule decides. */
STEP int cgroup_is_selected(__u64 task)
{
    struct cgroup *cgroup = task_cgroup(task, settings.selected_hierarchy);

    for (int level = 0; level < MAX_CGROUP_DEPTH && cgroup; level++) {
        __u64 id = BPF_CORE_READ(cgroup, kn, id);
        const __u8 *rule = bpf_map_lookup_elem(&cgroup_rules, &id);

        if (rule)
            return *rule;
        cgroup = cgroup_parent(cgroup);
    }
    return (int)settings.select_by_default;
}

/* Appends one cgroup's name to the process record. */
STEP int cgroup_append_name(struct walk *walk, __u64 name)
{
    struct process_record *record;
    __u64 at;
    long size;

    if (!walk)
        return 0;
    record = &walk->process_record;
    at = (__u64)record->command_size + record->cgroups_size;
    OPAQUE(at);
    if (at > COMMAND_MAX + CGROUP_TEXT_MAX)
        return 0;
    record->data[at] = '\0';
    size = name ? bpf_probe_read_kernel_str(record->data + at, CGROUP_NAME_MAX, (void *)name) : 1;
    if (size > 0)
        record->cgroups_size += size;
    return 0;
}

/* The names are copied here because a short-lived container is gone before user space looks. */
STEP int cgroup_append_path(struct walk *walk, int hierarchy)
{
    struct cgroup *cgroup = task_cgroup(bpf_get_current_task(), hierarchy);

    for (int level = 0; level < CGROUP_LEVELS && cgroup; level++) {
        struct cgroup *parent = cgroup_parent(cgroup);

        if (parent)
            cgroup_append_name(walk, (__u64)BPF_CORE_READ(cgroup, kn, name));
        cgroup = parent;
    }
    return cgroup_append_name(walk, 0);
}
