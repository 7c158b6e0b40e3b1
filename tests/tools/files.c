/* Uses one file in a way whose working set is known: files MODE FILE [PASSES]
 *   read      reads the file from start to end, PASSES times
 *   scan      maps the file and works through it, PASSES times
 *   index     maps the file, loads all of it in order, and then looks up random places
 *   populate  does the same, but has the kernel load the file
 *   evict     removes the file from the page cache */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static volatile uint64_t sink;

/* Returns the CPU time so far. Work is paced by it, so that it lasts as long on any machine. */
static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void work_for(double seconds) {
    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) {}
}

static void scan(const unsigned char *data, size_t size, double seconds) {
    for (size_t at = 0; at < size; at += 4096) {
        sink += data[at];
        if (at % (1 << 20) == 0) work_for(seconds * (1 << 20) / size);
    }
}

int main(int argc, char **argv) {
    struct stat file;
    int fd = argc >= 3 ? open(argv[2], O_RDONLY) : -1;
    if (fd < 0 || fstat(fd, &file) != 0) return 2;
    const char *mode = argv[1];
    int passes = argc > 3 ? atoi(argv[3]) : 1;
    size_t size = file.st_size;

    if (!strcmp(mode, "evict")) return fdatasync(fd) || posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    if (!strcmp(mode, "read")) {
        static char block[1 << 20];
        for (int pass = 0; pass < passes; pass++) {
            lseek(fd, 0, SEEK_SET);
            while (read(fd, block, sizeof block) > 0) work_for(0.2 * sizeof block / size);
        }
        return 0;
    }
    int flags = MAP_SHARED | (strcmp(mode, "populate") ? 0 : MAP_POPULATE);
    const unsigned char *data = mmap(NULL, size, PROT_READ, flags, fd, 0);
    if (data == MAP_FAILED) return 1;
    if (!strcmp(mode, "scan")) {
        for (int pass = 0; pass < passes; pass++) scan(data, size, 4.0 / passes);
        return 0;
    }
    scan(data, size, 0.5);
    for (double end = cpu_seconds() + 0.7; cpu_seconds() < end;) sink += data[random() % size];
    return 0;
}
