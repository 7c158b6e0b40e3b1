// hold MIB SECONDS: touches that much memory and keeps it. Exits with 1 if it is refused.
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    size_t size = (size_t)atoi(argv[1]) << 20;
    volatile char *memory = malloc(size);
    if (!memory) return 1;
    for (size_t offset = 0; offset < size; offset += 4096) memory[offset] = 1;
    usleep(atof(argv[2]) * 1e6);
    return 0;
}
