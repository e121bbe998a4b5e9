"""A Dask scheduler and its workers, each a process on loopback, and work to give them."""

import asyncio
import logging
import multiprocessing
import os
import signal
import time

import distributed

_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
# Forked, because importing the package again would cost each process seconds.
_forking = multiprocessing.get_context("fork")


class DaskCluster:
    def __init__(self):
        self._processes = []

    def __enter__(self):
        self.scheduler, self.address = self._start(lambda: distributed.Scheduler(port=0, **_LOOPBACK))
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.join()

    def add_worker(self):
        return self._start(lambda: distributed.Worker(self.address, nthreads=1, **_LOOPBACK))[0]

    def _start(self, make_server):
        addresses, address = _forking.Pipe(duplex=False)

        async def serve():
            logging.disable(logging.CRITICAL)
            async with make_server() as server:
                address.send(server.address)
                await server.finished()

        self._processes.append(_forking.Process(target=lambda: asyncio.run(serve()), daemon=True))
        self._processes[-1].start()
        assert addresses.poll(60), "Dask did not start"
        return self._processes[-1], addresses.recv()


def square_after_one_death(project, number):
    """The first worker to get the number 3 dies."""
    if number == 3 and project.store.objects.put_if_absent("died", b""):
        os.kill(os.getpid(), signal.SIGKILL)
    return number * number


def sleep(project, seconds):
    time.sleep(seconds)
