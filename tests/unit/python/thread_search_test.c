/* Which thread state the walker takes for that of the running thread. */
#include "unit/python/walking.h"

static void finds_its_thread_among_thousands(void **state)
{
    (void)state;
    EACH_IMAGE(image, 7, 15) {
        start_main(image);
        for (uint64_t i = 1; i <= 2000; i++)
            image_add_thread(image, i << 32);
        assert_string_equal(image_sample(image), "[unknown]");
        assert_int_equal(image->result, WALK_SEARCH_UNFINISHED);
        assert_steady(image, "main:11");
        assert_int_equal(image->walk->counters[COUNT_THREAD_SEARCHES], 2);
    }
}

static void passes_over_a_new_state_that_has_its_creators_id(void **state)
{
    (void)state;
    EACH_IMAGE(image, 7, 11) {
        start_main(image);
        image_add_thread(image, image->walk->target.thread_pointer);
        assert_string_equal(image_sample(image), "main:11");
    }
}

static void drops_a_state_that_was_freed(void **state)
{
    (void)state;
    EACH_IMAGE(image, 7, 15) {
        start_main(image);
        assert_steady(image, "main:11");
        image_set(image, image->interp + image->layout.interp_threads, 0, 8);
        assert_string_equal(image_sample(image), "[no-python]");
        image->thread = image_add_thread(image, image->walk->target.thread_pointer);
        image_call_from_c(image, code(image, "next"));
        assert_steady(image, "next:11");
    }
}

static void does_not_take_over_the_state_of_a_dead_thread(void **state)
{
    (void)state;
    EACH_IMAGE(image, 11, 15) {
        start_main(image);
        image_set(image, image->thread + image->layout.thread_native_id, 500, 8);
        image->walk->target.native_id = 500;
        assert_string_equal(image_sample(image), "main:11");
        image->memo = (struct thread_memo){0};
        image->walk->target.native_id = 501;
        assert_string_equal(image_sample(image), "[no-python]");
    }
}

static void a_thread_state_that_is_not_resident_is_a_fault(void **state)
{
    (void)state;
    EACH_IMAGE(image, 7, 15) {
        const uint64_t starts[] = {image->runtime, image->interp, image->thread};

        start_main(image);
        for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
            assert_steady(image, "main:11");
            image->absent_start = starts[i];
            image->absent_end = starts[i] + (i ? 8192 : 4096);
            assert_steady(image, "[unknown]");
            assert_int_equal(image->result, WALK_FAULT);
            assert_in_range(image->walk->fault_address, image->absent_start, image->absent_end);
            image->absent_end = 0;
        }
    }
}

/* Another thread runs in a subinterpreter that we created, in the state that has our id. */
static void is_not_given_the_stack_of_a_borrowed_state(void **state)
{
    (void)state;
    EACH_IMAGE(image, 7, 12) {
        const struct python_layout *layout = &image->layout;
        uint64_t ours = image->thread, main_interp = image->interp, borrowed;
        uint64_t stack = image->walk->target.stack_pointer;

        start_main(image);
        image->interp = image_alloc(image, 8192);
        image_set(image, image->interp + layout->interp_next, main_interp, 8);
        image_set(image, image->interp + layout->interp_id, 1, 8);
        image_set(image, image->runtime + layout->runtime_interpreters, image->interp, 8);
        image->thread = borrowed = image_add_thread(image, image->walk->target.thread_pointer);
        image->c_stack_top = stack - 4096;
        image_call_from_c(image, code(image, "borrower"));
        if (minor == 10) {
            image_set(image, ours + layout->thread_cframe, stack + 64, 8);
            image_set(image, borrowed + layout->thread_cframe, stack - 64, 8);
        } else if (minor < 10) {
            assert_string_equal(image_sample(image), "[unknown]");
            image_set(image, image->runtime + layout->runtime_current_thread, ours, 8);
        }
        assert_steady(image, "main:11");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_its_thread_among_thousands),
        cmocka_unit_test(passes_over_a_new_state_that_has_its_creators_id),
        cmocka_unit_test(drops_a_state_that_was_freed),
        cmocka_unit_test(does_not_take_over_the_state_of_a_dead_thread),
        cmocka_unit_test(a_thread_state_that_is_not_resident_is_a_fault),
        cmocka_unit_test(is_not_given_the_stack_of_a_borrowed_state),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
