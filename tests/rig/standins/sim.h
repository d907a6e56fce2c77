// What the stand-ins share: the node's state, the faults to act out, and how ROCm finds a GPU.
// $SIM_NODE/state holds one file per fact or fault. node.py lists them.
#pragma once
#include <string>
#include <vector>

struct Gpu {
    std::string gfx, name;
    int bus;
    bool integrated;
};

std::string state(const std::string &key);
std::string node_path(const std::string &name);

// Logs the call, then acts out its fault. Returns an error code, CORRUPT, SKIP or 0.
enum { CORRUPT = -1, SKIP = -2 };
extern "C" int sim_act(const char *call);

// The GPUs that the HSA runtime would list. False if it would fail to start.
bool enumerate(std::vector<Gpu> &gpus);
void keep_visible(std::vector<Gpu> &gpus, const char *variable);
