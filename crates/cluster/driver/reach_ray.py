"""The driver's entry point. The name of this file identifies tracewell's jobs among Ray's."""

from tracewell_driver.main import main

main()
