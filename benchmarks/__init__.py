"""`make bench`. Every figure is set against a baseline that is measured in the same run."""
