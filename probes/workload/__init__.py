"""The workload's processes, their sockets, and whether they have the GPU.

processes     lists them, and says how each is related to us; start reading there
gpu_access    how far each got towards a GPU
libraries     which GPU libraries each has loaded
command_line  what its command line says about it
sockets       which TCP ports it listens on
proc          reads /proc for all of these
"""
