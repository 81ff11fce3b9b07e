from threadpoolctl import threadpool_limits

from billhook.jit.blas import _blas, one_thread


def threads():
    return {library["num_threads"] for library in _blas().info()}


def test_prunes_that_overlap_each_get_one_thread_and_leave_the_process_its_own():
    with threadpool_limits(3, "blas"):
        first, second = one_thread(), one_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        during = threads()
        second.__exit__(None, None, None)
        assert (during, threads()) == ({1}, {3})
