"""The benchmark of recording: every call beside VizTracer, and samples beside py-spy."""
