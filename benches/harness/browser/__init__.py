"""The benchmark of the viewer in Chromium."""
