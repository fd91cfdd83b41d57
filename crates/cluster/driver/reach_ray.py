"""Among Ray's jobs, ours are known by the name of this file."""

from tracewell_driver.main import main

main()
