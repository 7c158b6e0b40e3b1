"""The drivers of the system tests for Ray. The argument names one of the functions below."""

import os
import signal
import sys
import time

import ray
import ray.data

MIB = 1 << 20


def filled(mib: int) -> bytes:
    return b"x" * (mib * MIB)


@ray.remote(max_retries=0)
def hold(mib: int, seconds: float) -> int:
    block = filled(mib)
    time.sleep(seconds)
    return len(block)


@ray.remote(max_retries=0)
def fail() -> None:
    time.sleep(1)
    raise ValueError("this task fails on purpose")


@ray.remote(max_retries=0)
def grow() -> None:
    blocks = []
    while True:
        blocks.append(filled(50))
        time.sleep(0.1)


@ray.remote
class Model:
    def load(self, mib: int) -> None:
        self.weights = filled(mib)
        time.sleep(1)


def tasks_and_actors() -> None:
    own = filled(400)
    stored = ray.put(filled(100))
    model = Model.options(name="model", lifetime="detached").remote()
    ray.get(model.load.remote(150))
    ray.get([hold.remote(300, 4), hold.remote(50, 4)])
    del own, stored


def data() -> None:
    def slowly(batch: dict[str, object]) -> dict[str, object]:
        time.sleep(0.5)
        return batch

    ray.data.range(1000, override_num_blocks=4).map_batches(slowly).materialize()


def uncaught() -> None:
    ray.get(fail.remote())


def caught() -> None:
    ray.wait([fail.remote()])
    # Ray passes a task's state on to the head once a second.
    time.sleep(2)


def exhausted() -> None:
    ray.wait([grow.remote()])
    time.sleep(2)


def killed() -> None:
    ray.get(hold.remote(10, 3))
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    ray.init(address="127.0.0.1:6379", namespace="test")
    globals()[sys.argv[1]]()
