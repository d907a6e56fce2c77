"""The servers that rocready knows, such as vLLM: how to find each one, and how to ask it.

kind      what a module such as vllm.py says about its server; start reading there
table     lists those modules
finder    finds running servers among the workload's processes
launch    reads a server's options from its command line and variables
address   finds the socket on which it serves HTTP
asking    asks each running server's health path, and starts a follower once it is up
caller    repeats one request without piling requests up, for a health path and for APP_URL
follower  reads a server's counters, and sends its canaries
work      decides from those whether it has stalled, or needs a canary
canary    sends one canary, and says what the reply means
client    the requests that a module such as vllm.py can make
"""
