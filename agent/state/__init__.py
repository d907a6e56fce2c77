"""What the sidecar knows. One thread owns it, takes events, and publishes snapshots.

owner            that thread; start reading there
events           what other threads can tell it
snapshot         what other threads read
latest           the latest result of every check
telemetry        joins each tool's readings to a GPU
history          the recent changes of state
time_spent       what the paid time went on
last_good_proof  dates a wrong result
"""
