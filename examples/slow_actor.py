"""A Ray actor that answers slowly, because a second thread keeps taking the GIL. Ctrl-C ends it."""

import json
import threading
import time

import ray


class Ranker:
    def __init__(self) -> None:
        self.scores = {str(item): item * 7919 % 1000 for item in range(100_000)}
        threading.Thread(target=self.keep_saving, name="checkpoint", daemon=True).start()

    def keep_saving(self) -> None:
        while True:
            self.save()
            time.sleep(0.05)

    def save(self) -> None:
        self.saved = json.dumps(self.scores, indent=1)

    def best(self, count: int) -> list[str]:
        return sorted(self.scores, key=lambda item: -self.scores[item])[:count]


if __name__ == "__main__":
    ray.init("auto")
    ranker = ray.remote(Ranker).options(name="ranker").remote()
    while True:
        start = time.monotonic()
        for _ in range(20):
            ray.get(ranker.best.remote(10))
        print(f"{(time.monotonic() - start) / 20 * 1000:.0f} ms a call", flush=True)
