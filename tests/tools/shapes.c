/* shapes MODE [DIR]: workloads whose memory NEED (smallest limit they survive) is known.
 * Prints need_mib=N first. DIR must be on a real disk (default "."). "shapes list" names the modes.
 * Exits non-zero if any child was killed, so it can be bisected under a limit. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#define MIB (1UL << 20)
static const char *dir = ".";

static void die(const char *w) {
    perror(w);
    _exit(2);
}

static void sleep_ms(int n) {
    usleep(n * 1000);
}

static char *map(size_t mib, int prot, int flags, int fd) {
    char *p = mmap(0, mib * MIB, prot, flags, fd, 0);
    if (p == MAP_FAILED)
        die("mmap");
    return p;
}

static void touch(volatile char *p, size_t mib) {
    for (size_t i = 0; i < mib * MIB; i += 4096)
        p[i] = 1;
}

static void scan(volatile char *p, size_t mib) {
    for (size_t i = 0; i < mib * MIB; i += 4096)
        (void)p[i];
}

static char *heap(size_t mib) {
    char *p = map(mib, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    touch(p, mib);
    return p;
}

static void burst(size_t mib, int hold) {
    char *p = heap(mib);
    sleep_ms(hold);
    munmap(p, mib * MIB);
}

static int in_child(void) {
    pid_t p = fork();
    if (p < 0)
        die("fork");
    return !p;
}

static void reap(void) {
    int s;
    while (wait(&s) > 0)
        if (s)
            _exit(1);
}

static char buf[MIB / 4];

static int write_file(const char *d, size_t mib,
                      int sync) { /* nameless, so nothing is left behind */
    int fd = open(d, O_TMPFILE | O_RDWR, 0600);
    if (fd < 0)
        die(d);
    for (size_t i = 1; i <= mib * 4; i++) {
        if (write(fd, buf, sizeof buf) != sizeof buf)
            die("write");
        if (sync && i % 64 == 0)
            fdatasync(fd);
    }
    return fd;
}

static void readall(int fd) {
    lseek(fd, 0, SEEK_SET);
    while (read(fd, buf, sizeof buf) > 0) {
    }
}

/* n children each hold mib; all are at full size together for hold ms, then linger small */
static void together(int n, size_t mib, int before, int hold, int after) {
    int up[2], go[2];
    char c;
    if (pipe(up) || pipe(go))
        die("pipe");
    for (int i = 0; i < n; i++)
        if (in_child()) {
            close(go[1]);
            sleep_ms(before);
            char *p = heap(mib);
            if (write(up[1], "x", 1) != 1)
                die("write");
            close(up[1]);
            if (read(go[0], &c, 1) < 0)
                die("read");
            munmap(p, mib * MIB);
            sleep_ms(after);
            _exit(0);
        }
    close(up[1]);
    while (read(up[0], &c, 1) > 0) {
    }
    sleep_ms(hold);
    close(go[1]);
    reap();
}

static void steady(void) {
    heap(200);
    sleep_ms(2200);
}

static void spike(void) {
    heap(20);
    sleep_ms(1200);
    burst(280, 50);
    sleep_ms(800);
}

static void concurrent(void) {
    together(4, 80, 0, 2200, 0);
}

static void sequential(void) {
    for (int i = 0; i < 4; i++) {
        if (in_child()) {
            heap(120);
            sleep_ms(500);
            _exit(0);
        }
        reap();
    }
}

static void cow(void) {
    char *p = heap(240);
    for (int i = 0; i < 4; i++)
        if (in_child()) {
            scan(p, 240);
            heap(10);
            sleep_ms(2200);
            _exit(0);
        }
    reap();
}

static void memfd(void) {
    int fd = memfd_create("shapes", 0);
    if (fd < 0 || ftruncate(fd, 200 * MIB))
        die("memfd");
    char *p = map(200, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
    touch(p, 200);
    for (int i = 0; i < 3; i++)
        if (in_child()) {
            scan(p, 200);
            sleep_ms(2000);
            _exit(0);
        }
    reap();
}

static void shmfile(void) {
    heap(20);
    write_file("/dev/shm", 180, 0);
    sleep_ms(2000);
}

static void cache(void) {
    heap(40);
    int fd = write_file(dir, 400, 1);
    readall(fd);
    readall(fd);
    sleep_ms(1200);
}

static void mmapfile(void) {
    heap(40);
    scan(map(400, PROT_READ, MAP_SHARED, write_file(dir, 400, 1)), 400);
    sleep_ms(1200);
}

static void virt(void) {
    heap(40);
    map(8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    sleep_ms(2000);
}

static void orphan(void) {
    int p[2];
    char c;
    if (pipe(p))
        die("pipe");
    if (in_child()) {
        if (in_child()) {
            setsid();
            heap(200);
            sleep_ms(2000);
            _exit(write(p[1], "x", 1) != 1);
        }
        _exit(0);
    }
    close(p[1]);
    reap();
    if (read(p[0], &c, 1) != 1)
        _exit(1);
    sleep_ms(100);
}

static void shortlived(void) {
    for (int i = 0; i < 200; i++) {
        if (in_child()) {
            heap(i == 130 ? 60 : 4);
            _exit(0);
        }
        reap();
        sleep_ms(4);
    }
}

static void cospike(void) {
    together(4, 80, 1200, 100, 700);
}

static void cachespike(void) {
    heap(40);
    write_file(dir, 300, 1);
    sleep_ms(700);
    burst(200, 50);
    sleep_ms(700);
}

/* harder cases, aimed at the methods that pass the ones above */
static void stagger(void) { /* long-lived workers that peak in turn */
    int turn[2];
    char c;
    if (pipe(turn) || write(turn[1], "x", 1) != 1)
        die("pipe");
    for (int i = 0; i < 4; i++)
        if (in_child()) {
            prctl(PR_SET_PDEATHSIG,
                  SIGKILL); /* do not wait for a turn that a killed worker holds */
            if (read(turn[0], &c, 1) != 1)
                die("read");
            burst(120, 50);
            if (write(turn[1], "x", 1) != 1)
                die("write");
            sleep_ms(1500);
            _exit(0);
        }
    reap();
}

static void masked(void) {
    close(write_file(dir, 400, 1));
    together(4, 60, 900, 100, 500);
} /* peak below an older cache peak */

static void churn(void) {
    heap(40);
    for (int i = 0; i < 5; i++) {
        sleep_ms(300);
        close(write_file(dir, 100, 1));
    }
} /* cache comes and goes */

static void spikecache(void) {
    heap(40);
    sleep_ms(1000);
    burst(200, 50);
    write_file(dir, 300, 1);
    sleep_ms(900);
} /* cache arrives right after the spike */

static void cachecospike(void) {
    write_file(dir, 300, 1);
    together(4, 60, 900, 100, 1200);
} /* hardest when run under a limit */

static const struct {
    const char *name;
    int need;
    void (*run)(void);
} modes[] = {{"steady", 200, steady},
             {"spike", 300, spike},
             {"concurrent", 320, concurrent},
             {"sequential", 120, sequential},
             {"cow", 280, cow},
             {"memfd", 200, memfd},
             {"shmfile", 200, shmfile},
             {"cache", 40, cache},
             {"mmapfile", 40, mmapfile},
             {"virtual", 40, virt},
             {"orphan", 200, orphan},
             {"short", 60, shortlived},
             {"cospike", 320, cospike},
             {"cachespike", 240, cachespike},
             {"stagger", 120, stagger},
             {"masked", 240, masked},
             {"churn", 40, churn},
             {"spikecache", 240, spikecache},
             {"cachecospike", 240, cachecospike}};

int main(int argc, char **argv) {
    if (argc > 2)
        dir = argv[2];
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (!strcmp(argv[1], "list"))
            printf("%s %d\n", modes[i].name, modes[i].need);
        else if (!strcmp(argv[1], modes[i].name)) {
            printf("need_mib=%d\n", modes[i].need);
            fflush(stdout);
            modes[i].run();
            return 0;
        }
    }
    if (argc > 1 && !strcmp(argv[1], "list"))
        return 0;
    fputs("usage: shapes list | MODE [DIR]\n", stderr);
    return 2;
}
