"""The driver, which runs in the user's Python to reach Ray. Nodes get its code with each task."""
