"""The sidecar's process: its threads, and what puts them together.

sidecar            wires everything up, and turns the verdict into actions; start reading there
first_state        the state that the settings give an instance at its start
schedule           runs the rounds, and the checks that have a thread of their own
workload_watch     asks the app, scans /proc, and runs the checks on both
output/            the checks of what CMD prints
state_log          writes the log's lines about the state
reallocation       asks SaladCloud for another node
supervisor_client  tells the supervisor when to start and to stop CMD
ending             works out why `run` ends
shortage_watch     samples OOM kills and /dev/shm for that
failed_start       pushes why the sidecar cannot start
store              keeps what must outlive this process
threads            repeats a step in a thread
"""
