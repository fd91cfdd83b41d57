"""The benchmark behind `benches/run.py`. It needs Linux and only the standard library."""
