"""These helpers start the real server on the loopback address, and wait for things to happen."""

import contextlib
import threading
import time

import httpx2

from kmatch.pipelines.serve import opened
from kmatch.settings.serve import ServeSettings


@contextlib.contextmanager
def serving(*models, **settings):
    """Runs a server in a thread, on a free port. Yields a client, with the server's `service`."""
    settings = {"model": tuple(map(str, models)), **settings, "port": 0}
    with opened(ServeSettings(**settings)) as (server, listener):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener.dup()]], daemon=True)
        thread.start()
        try:
            with httpx2.Client(base_url=url, trust_env=False, timeout=120) as client:
                client.service = server.config.app.state.service
                yield client
        finally:
            server.should_exit = True
            thread.join()


def wait_until(condition):
    """The limit is there only so that a failure does not hang the tests."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def metric(client, name, **labels):
    return client.service.metrics.registry.get_sample_value(name, labels)
