"""A mock `nsys export`: it copies $EXPORT to the output, or fails with $ERROR_MESSAGE."""

import argparse
import os
import shutil
import sys
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("command", choices=["export"])
parser.add_argument("-t", "--type", choices=["sqlite"], required=True)
parser.add_argument("-o", "--output", type=Path, required=True)
parser.add_argument("-f", "--force-overwrite", choices=["true", "false"])
parser.add_argument("-q", "--quiet", choices=["true", "false"])
parser.add_argument("report", type=Path)
arguments = parser.parse_args()

if "ERROR_MESSAGE" in os.environ:
    sys.exit(os.environ["ERROR_MESSAGE"])
if not arguments.report.is_file():
    sys.exit(f"Exportation error: File not found: '{arguments.report}'.")
if arguments.output.exists() and arguments.force_overwrite != "true":
    sys.exit("Exportation error: File exists.")
# The real one also writes to standard output.
print("Processing 42 events: ")
shutil.copyfile(os.environ["EXPORT"], arguments.output)
