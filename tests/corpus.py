"""Other tools' traces, which are kept beside the repository rather than in it."""

from pathlib import Path

import pytest

CORPUS = Path(__file__).parents[2] / "shared"
TRACES = CORPUS / "traces"

needs_corpus = pytest.mark.skipif(
    not CORPUS.is_dir(), reason="left out: the corpus in ../shared is not here"
)
