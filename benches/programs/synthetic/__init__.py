"""Made-up profiles in the shape of real ones. Each format's module has a function `write`."""
