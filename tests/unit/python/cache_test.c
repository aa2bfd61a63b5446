#include "unit/python/image.h"

/* Two callers of one shape, so that their callees share an address. */
struct scene {
    struct image *image;
    uint64_t left, right, middle, leaf;
};

static int set_up(void **state)
{
    static struct scene scene;
    struct image *image = image_new(15);

    scene = (struct scene){
        .image = image,
        .left = image_code(image, "left", "/app.py", 0),
        .right = image_code(image, "right", "/app.py", 0),
        .middle = image_code(image, "middle", "/app.py", 0),
        .leaf = image_code(image, "leaf", "/app.py", 0),
    };
    image_call_from_c(image, image_code(image, "main", "/app.py", 0));
    *state = &scene;
    return 0;
}

static int tear_down(void **state)
{
    image_free(((struct scene *)*state)->image);
    return 0;
}

static uint64_t count(const struct scene *scene, enum counter counter)
{
    return scene->image->walk->counters[counter];
}

/* Returns the middle frame. */
static uint64_t descend(const struct scene *scene, uint64_t caller)
{
    uint64_t middle;

    image_call(scene->image, caller);
    middle = image_call(scene->image, scene->middle);
    image_call(scene->image, scene->leaf);
    return middle;
}

static void ascend(const struct scene *scene, int frames)
{
    while (frames--)
        image_return(scene->image);
}

#define LEFT "main:1 left:1 middle:1 leaf:1"
#define RIGHT "main:1 right:1 middle:1 leaf:1"

/* Leaves the left chain on the stack, with its middle frame as a trusted anchor. */
static uint64_t warm_up(const struct scene *scene)
{
    uint64_t anchor = descend(scene, scene->left);

    image_arm(scene->image, anchor);
    assert_string_equal(image_sample(scene->image), LEFT);
    assert_int_equal(count(scene, COUNT_CACHE_HITS), 0);
    assert_string_equal(image_sample(scene->image), LEFT);
    assert_int_equal(count(scene, COUNT_CACHE_HITS), 1);
    return anchor;
}

static void a_hit_reads_no_caller_of_the_anchor(void **state)
{
    const struct scene *scene = *state;
    uint64_t anchor = warm_up(scene);

    scene->image->absent_start = anchor - 256;
    scene->image->absent_end = anchor;
    assert_string_equal(image_sample(scene->image), LEFT);
}

static void the_anchor_itself_may_have_run(void **state)
{
    const struct scene *scene = *state;

    image_run_to(scene->image, warm_up(scene), 4);
    assert_string_equal(image_sample(scene->image), "main:1 left:1 middle:5 leaf:1");
}

static void follows_the_anchor_down_the_stack(void **state)
{
    const struct scene *scene = *state;

    warm_up(scene);
    ascend(scene, 3);
    descend(scene, scene->right);
    assert_string_equal(image_sample(scene->image), RIGHT);
    assert_string_equal(image_sample(scene->image), RIGHT);
    assert_int_equal(count(scene, COUNT_CACHE_HITS), 2);
    assert_int_equal(count(scene, COUNT_CACHE_MISMATCHES), 0);
}

/* tests/interpreters/test_mutants.py shows that this fails if the sequence is ignored. */
static void a_reused_anchor_address_is_not_the_same_frame(void **state)
{
    const struct scene *scene = *state;
    uint64_t anchor = warm_up(scene);

    ascend(scene, 3);
    assert_int_equal(descend(scene, scene->right), anchor);
    image_arm(scene->image, anchor);
    assert_string_equal(image_sample(scene->image), RIGHT);
}

static void an_anchor_on_an_entry_frame_is_no_anchor(void **state)
{
    const struct scene *scene = *state;
    struct image *image = scene->image;

    image_call(image, scene->left);
    image_arm(image, image_call_from_c(image, scene->leaf));
    for (int round = 0; round < 4; round++) {
        assert_string_equal(image_sample(image),
                            round % 2 ? "main:1 right:1 leaf:1" : "main:1 left:1 leaf:1");
        ascend(scene, 2);
        image_call(image, round % 2 ? scene->left : scene->right);
        image_call_from_c(image, scene->leaf);
    }
    assert_int_equal(count(scene, COUNT_CACHE_HITS), 0);
}

/* Our write can take the anchor off a frame and put it back, with no trace in the sequence. */
static void our_own_write_ends_the_trust(void **state)
{
    const struct scene *scene = *state;
    uint64_t anchor = warm_up(scene);

    for (int step = 1; step <= 2; step++) {
        scene->image->walk->target.arm_clock++;
        image_arm(scene->image, 0);
        ascend(scene, 3);
        descend(scene, step == 1 ? scene->right : scene->left);
        image_arm(scene->image, anchor);
        assert_string_equal(image_sample(scene->image), step == 1 ? RIGHT : LEFT);
    }
    assert_int_equal(count(scene, COUNT_CACHE_HITS), 1);
}

static void an_audit_catches_an_invisible_write(void **state)
{
    const struct scene *scene = *state;
    uint64_t anchor = warm_up(scene), hits;

    image_arm(scene->image, 0);
    ascend(scene, 3);
    descend(scene, scene->right);
    image_arm(scene->image, anchor);
    for (int i = 0; i < 64; i++)
        image_sample(scene->image);
    assert_int_equal(count(scene, COUNT_CACHE_MISMATCHES), 1);
    hits = count(scene, COUNT_CACHE_HITS);
    assert_string_equal(image_sample(scene->image), RIGHT);
    assert_int_equal(count(scene, COUNT_CACHE_HITS), hits);
}

static void gives_way_to_another_profiler(void **state)
{
    const struct scene *scene = *state;
    uint64_t anchor = warm_up(scene);

    for (int i = 0; i < 8; i++) {
        image_arm(scene->image, i % 2 ? anchor : image_top(scene->image));
        assert_string_equal(image_sample(scene->image), LEFT);
    }
    assert_int_equal(count(scene, COUNT_CACHE_FOREIGN_WRITES), 1);
    assert_string_equal(image_sample(scene->image), LEFT);
    assert_int_equal(count(scene, COUNT_CACHE_HITS), 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_hit_reads_no_caller_of_the_anchor),
        TEST(the_anchor_itself_may_have_run),
        TEST(follows_the_anchor_down_the_stack),
        TEST(a_reused_anchor_address_is_not_the_same_frame),
        TEST(an_anchor_on_an_entry_frame_is_no_anchor),
        TEST(our_own_write_ends_the_trust),
        TEST(an_audit_catches_an_invisible_write),
        TEST(gives_way_to_another_profiler),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
