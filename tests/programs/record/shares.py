"""Prints its pid, then spends 60%, 30% and 10% of its time in three functions until input ends."""

import os
import random
import select

from json_lines import allow_attaching, say


def burn(rounds):
    for _ in range(rounds):
        pass


def large(rounds):
    burn(6 * rounds)


def medium(rounds):
    burn(3 * rounds)


def small(rounds):
    burn(rounds)


def main():
    say(os.getpid())
    while not select.select([0], [], [], 0)[0]:
        # No sampler can fall into step with rounds of random lengths.
        rounds = random.randrange(5_000, 20_000)
        large(rounds)
        medium(rounds)
        small(rounds)


allow_attaching()
main()
