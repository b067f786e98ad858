import threading

import pytest

from ubix_engine import UbixError
from ubix_viewer.services.error_log import get_log_path
from ubix_viewer.services.executor import Executor


def raise_input_error(_):
    raise UbixError("invalid input")


def test_tasks_run_in_order_after_a_pause_and_a_key_replaces_a_pending_task():
    executor, results = Executor("test"), []
    executor.set_paused(True)
    executor.submit(lambda _: "first", on_result=results.append)
    executor.submit(lambda _: "replaced", on_result=results.append, key="same")
    executor.submit(lambda _: "second", on_result=results.append, key="same")
    assert not executor.wait(0.02)
    assert results == []
    executor.set_paused(False)
    assert executor.wait()
    assert results == ["first", "second"]
    assert executor.completed_count == executor.total_count


def test_a_failed_task_reports_its_error_and_does_not_block_later_tasks():
    executor, results, errors, signalled_errors = Executor("test"), [], [], []
    executor.failed.connect(signalled_errors.append)
    executor.submit(raise_input_error, on_result=results.append, on_error=errors.append)
    executor.submit(lambda _: 1 / 0, on_error=errors.append)
    executor.submit(lambda _: None, on_result=lambda _: {}["missing key"])
    executor.submit(lambda _: "later", on_result=results.append)
    executor.wait()
    assert (results, errors[0], len(errors)) == (["later"], "invalid input", 2)
    assert signalled_errors == errors
    assert all(name in get_log_path().read_text() for name in ("ZeroDivisionError", "KeyError"))


def test_cancel_stops_the_running_task_and_drops_pending_tasks():
    executor, results, started = Executor("test"), [], threading.Event()

    def run_until_cancelled(context):
        started.set()
        while True:
            context.check_cancelled()

    executor.submit(run_until_cancelled, on_error=results.append)
    executor.submit(lambda _: results.append("pending"))
    started.wait()
    executor.cancel()
    executor.wait()
    assert (results, executor.is_busy) == ([], False)


@pytest.mark.parametrize("use_key", [False, True])
def test_a_stale_result_is_dropped_even_after_it_was_dispatched(use_key):
    callbacks, results = [], []
    executor = Executor("test", max_workers=None, dispatch=callbacks.append)
    key = "scan" if use_key else None
    executor.submit(lambda context: context.post(results.append, "partial"), on_result=results.append, key=key)
    executor.wait()
    if not use_key:
        executor.cancel()
    executor.submit(lambda _: "current", on_result=results.append, key=key)
    executor.wait()
    for callback in callbacks:
        callback()
    assert results == ["current"]


def test_a_delayed_task_does_not_hold_up_other_tasks():
    executor, finished, results = Executor("test"), threading.Event(), []
    executor.submit(lambda _: results.append("delayed"), delay=60)
    executor.submit(lambda _: finished.set())
    assert finished.wait(30)
    executor.cancel()
    assert executor.wait(30)
    assert results == []
