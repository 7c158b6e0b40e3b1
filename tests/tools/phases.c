// phases WORKERS SECONDS...: in each phase, that many processes each compute for that much CPU time.
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv) {
    for (int phase = 1; phase + 1 < argc; phase += 2) {
        for (int worker = 0; worker < atoi(argv[phase]); worker++) {
            if (fork()) continue;
            while (clock() < atof(argv[phase + 1]) * CLOCKS_PER_SEC)
                for (volatile int spin = 0; spin < 100000; spin++) {}
            return 0;
        }
        while (wait(NULL) > 0) {}
    }
    return 0;
}
