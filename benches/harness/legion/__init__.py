"""The benchmark of the Legion reader, and the recording of its logs."""
