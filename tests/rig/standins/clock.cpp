// Preloaded, it moves the wall clock by the seconds in the file $SIM_CLOCK.
#include <cstdlib>
#include <ctime>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

extern "C" int clock_gettime(clockid_t clock, timespec *time) noexcept {
    int result = syscall(SYS_clock_gettime, clock, time);
    char text[32] = {};
    int file = clock == CLOCK_REALTIME ? open(getenv("SIM_CLOCK") ?: "", O_RDONLY | O_CLOEXEC) : -1;
    if (file >= 0 && read(file, text, sizeof text - 1) > 0) time->tv_sec += atol(text);
    if (file >= 0) close(file);
    return result;
}
