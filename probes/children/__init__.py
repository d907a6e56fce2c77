"""Runs a child process, such as a proof, amd-smi or a user's command, so that it can do no harm.

runner             starts it, reads its output, and ends it; start reading there
child              how it ended, and what it said
deadline           when to give up on it
trampoline         the program that confines it, and then becomes it
scratch            the directory that it may write in
working_directory  the directory that it starts in
memory_file        a file for its input that needs no disk
"""
