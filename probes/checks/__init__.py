"""One module per check. probes.prober runs them in order."""
