// A stand-in rocminfo. Like the real one it colours its errors and prints them on stdout.
#include "sim.h"
#include <cstdio>

static void field(const char *label, const std::string &value, int indent = 2) {
    printf("%*s%-25s%-35s\n", indent, "", label, value.c_str());
}

int main() {
    if (int fault = sim_act("rocminfo"); fault > 0) return fault;
    puts(state("platform") == "wsl" ? "WSL environment detected." : "\033[37mROCk module is loaded\033[0m");
    std::vector<Gpu> gpus;
    if (!enumerate(gpus)) {
        puts("\033[31mhsa api call failure at: rocminfo.cc:1304");
        puts("Call returned HSA_STATUS_ERROR_OUT_OF_RESOURCES: The runtime failed to allocate.\033[0m");
        return 8;
    }
    puts("*******\nAgent 1\n*******");
    field("Name:", "Simulated CPU");
    field("Device Type:", "CPU");
    for (size_t i = 0; i < gpus.size(); i++) {
        printf("*******\nAgent %zu\n*******\n", i + 2);
        field("Name:", gpus[i].gfx);
        field("Marketing Name:", gpus[i].name);
        field("Device Type:", "GPU");
        field("BDFID:", std::to_string(gpus[i].bus << 8));
        field("Memory Properties:", gpus[i].integrated ? "APU" : "");
        field("Name:", "amdgcn-amd-amdhsa--" + gpus[i].gfx, 6);
    }
    puts("*** Done ***");
}
