"""Records pipeline.py with VizTracer into pipeline.json.gz, less this machine's paths and files."""

import gzip
import json
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Importing the program before VizTracer starts keeps its imports out of the recording.
LAUNCHER = "import pipeline, viztracer.main; viztracer.main.main()"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder, "pipeline.json")
        viztracer = [sys.executable, "-c", LAUNCHER, "--quiet", "--magic_comment"]
        subprocess.run([*viztracer, "-o", recording, HERE / "pipeline.py"], check=True, cwd=HERE)
        trace = json.loads(recording.read_bytes())
    del trace["file_info"]
    text = json.dumps(trace, separators=(",", ":"))
    for prefix in (sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"), HERE):
        text = text.replace(f"{prefix}/", "")
    (HERE / "pipeline.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
