"""Records rounds of varied standard-library work with VizTracer.

Usage: record_viztracer.py OUT.json ROUNDS [--no-sources]
"""

import argparse
import ast
import configparser
import csv
import difflib
import email
import email.message
import email.policy
import fractions
import html.parser
import inspect
import io
import logging
import pprint
import random
import statistics
import textwrap
import tokenize
import tomllib
import urllib.parse

from viztracer import VizTracer

# Well above what a round makes, so that VizTracer's ring buffer never wraps.
EVENTS_PER_ROUND = 40_000
SOURCE = inspect.getsource(textwrap.dedent)
WORDS = sorted(
    {word.lower() for word in str(textwrap.TextWrapper.__doc__).split() if word.isalpha()}
)


def compile_source() -> None:
    list(tokenize.generate_tokens(io.StringIO(SOURCE).readline))
    ast.unparse(ast.parse(SOURCE))


def compare_texts(rng: random.Random) -> None:
    before = textwrap.wrap(" ".join(rng.choices(WORDS, k=120)), width=40)
    after = [line.title() if rng.random() < 0.3 else line for line in before]
    list(difflib.unified_diff(before, after))
    difflib.get_close_matches(rng.choice(WORDS), WORDS[:30])


def exchange_mail(rng: random.Random) -> None:
    message = email.message.EmailMessage()
    message["To"] = f"{rng.choice(WORDS)}@example.org"
    message["Subject"] = " ".join(rng.choices(WORDS, k=4))
    email.message_from_bytes(message.as_bytes(), policy=email.policy.default).get("Subject")


def read_settings(rng: random.Random) -> None:
    settings = {word: rng.randrange(1000) for word in rng.sample(WORDS, 12)}
    text = "[main]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items())
    configparser.ConfigParser().read_string(text)
    pprint.pformat(tomllib.loads(text), width=30)
    query = urllib.parse.urlencode(settings)
    html.parser.HTMLParser().feed(f'<p class="link"><a href="/find?{query}">find</a></p>' * 3)


def summarise(rng: random.Random, log: logging.Logger) -> None:
    values = [fractions.Fraction(rng.randrange(1, 100), rng.randrange(1, 9)) for _ in range(20)]
    csv.writer(io.StringIO()).writerow(values)
    for measure in (statistics.mean, statistics.median, statistics.variance):
        log.warning("%s: %s", measure.__name__, measure(values))


def one_round(rng: random.Random, log: logging.Logger) -> None:
    compile_source()
    compare_texts(rng)
    exchange_mail(rng)
    read_settings(rng)
    summarise(rng, log)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("rounds", type=int)
    parser.add_argument("--no-sources", action="store_true", help="embed no source files")
    args = parser.parse_args()

    rng = random.Random(0)
    log = logging.getLogger("workload")
    log.addHandler(logging.StreamHandler(io.StringIO()))
    # Lazy imports and regex compilation would make the first round unlike the rest.
    one_round(rng, log)
    with VizTracer(
        tracer_entries=args.rounds * EVENTS_PER_ROUND,
        output_file=args.out,
        file_info=not args.no_sources,
        verbose=0,
    ):
        for _ in range(args.rounds):
            one_round(rng, log)


if __name__ == "__main__":
    main()
