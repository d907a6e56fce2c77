"""What the checks that work on the GPU share: `hip`, `torch` and `speed`.

attempts        runs one child for each GPU, and makes one result; start reading there
failure         the finding for a child that gave no proof, from the next three
symptom         what the child's own error points to
container_room  whether the container was out of memory, processes or temporary space
card_room       whether the card was full
vram            how much of the card is free
hip_status      the HIP statuses that mean something to us
shared_files    excuses a failure after the workload has replaced ROCm's files
"""
