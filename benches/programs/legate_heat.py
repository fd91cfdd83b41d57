"""Spreads heat over a plate with cuPyNumeric: `python legate_heat.py STEPS`."""

import sys

import cupynumeric as np  # type: ignore[import-not-found]

SIDE = 64


def main() -> None:
    plate = np.zeros((SIDE, SIDE))
    plate[0, :] = 100.0
    inner = plate[1:-1, 1:-1]
    for step in range(int(sys.argv[1])):
        around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
        inner[:] = around / 4
        # Whichever way the plate is split, one of these sums crosses the pieces.
        hottest = inner.sum(axis=0).max() + inner.sum(axis=1).max()
        print(f"step {step}: {float(hottest)}", flush=True)


if __name__ == "__main__":
    main()
