"""The test rig: a simulated node, AMD's real runtime on a simulated driver, and real agents."""
