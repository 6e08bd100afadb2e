"""From a class and a sample to results: tiles go through reducers. It knows no class by name."""
