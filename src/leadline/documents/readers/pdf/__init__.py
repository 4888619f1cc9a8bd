"""Read PDF. `reader` runs in the main process; importing the package loads nothing."""
