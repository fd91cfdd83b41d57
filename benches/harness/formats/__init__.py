"""The benchmark of the readers, of `convert`, and of many ranks."""
