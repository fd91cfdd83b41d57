"""Prints each rank's span, idle and compute time, in µs, by Holistic Trace Analysis.

Usage: hta_pass.py DIRECTORY
"""

import json
import sys

from hta.trace_analysis import TraceAnalysis

if __name__ == "__main__":
    analysis = TraceAnalysis(trace_dir=sys.argv[1])
    breakdown = analysis.get_temporal_breakdown(visualize=False).sort_values("rank")
    analysis.get_comm_comp_overlap(visualize=False)
    columns = ["rank", "kernel_time(us)", "idle_time(us)", "compute_time(us)"]
    print(json.dumps(breakdown[columns].astype(int).to_numpy().tolist()))
