// Usage: fail-io FOLDER N once|always|kill COMMAND...
//
// Runs COMMAND, and counts the calls with which it writes or syncs a file under FOLDER, or renames,
// creates or removes any folder entry. With `once` the Nth call fails, with `always` that call and
// all later ones fail, and with `kill` the command is killed just before the Nth call. With N = 0,
// nothing fails. When the command ends, the number of calls is printed on stderr.
//
// It intercepts the calls with seccomp, because a static program loads no preloaded library.
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

static const int ON_DESCRIPTOR[] = {SYS_write, SYS_writev,    SYS_pwrite64,        SYS_pwritev,
                                    SYS_fsync, SYS_fdatasync, SYS_sync_file_range, SYS_ftruncate};
static const int ON_PATH[] = {SYS_rename, SYS_renameat, SYS_renameat2, SYS_unlink,
                              SYS_unlinkat, SYS_rmdir,  SYS_mkdir,     SYS_mkdirat};

static void die(const char *step) {
  perror(step);
  _exit(125);
}

// Returns the descriptor on which the calls of this process and its threads arrive from now on.
static int intercept_calls(void) {
  struct sock_filter code[2 * (COUNT(ON_DESCRIPTOR) + COUNT(ON_PATH)) + 2];
  unsigned short length = 0;
  code[length++] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                                                offsetof(struct seccomp_data, nr));
  for (size_t i = 0; i < COUNT(ON_DESCRIPTOR) + COUNT(ON_PATH); i++) {
    int call = i < COUNT(ON_DESCRIPTOR) ? ON_DESCRIPTOR[i] : ON_PATH[i - COUNT(ON_DESCRIPTOR)];
    code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1);
    code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
  }
  code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  struct sock_fprog program = {length, code};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) die("prctl");
  int calls =
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
  if (calls < 0) die("seccomp");
  return calls;
}

static int is_counted(const struct seccomp_notif *call, const char *folder) {
  for (size_t i = 0; i < COUNT(ON_PATH); i++) {
    if (call->data.nr == ON_PATH[i]) return 1;
  }
  char link[64], path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/%d/fd/%d", call->pid, (int)call->data.args[0]);
  return readlink(link, path, sizeof path - 1) > 0 && !strncmp(path, folder, strlen(folder));
}

int main(int argc, char **argv) {
  if (argc < 5) return 2;
  const char *folder = argv[1], *mode = argv[3];
  long target = atol(argv[2]), count = 0;

  // The child shares this process's descriptors until it starts the command, so it only has to
  // pass on the number of the new one.
  volatile int *calls =
      mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pid_t child = syscall(SYS_clone, CLONE_FILES | CLONE_VFORK | SIGCHLD, 0, 0, 0, 0);
  if (child < 0) die("clone");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    *calls = intercept_calls();
    execv(argv[4], argv + 4);
    _exit(127);
  }

  struct pollfd events[] = {{*calls, POLLIN, 0}, {syscall(SYS_pidfd_open, child, 0), POLLIN, 0}};
  while (poll(events, COUNT(events), -1) > 0 && !events[1].revents) {
    struct seccomp_notif call = {0};
    if (!(events[0].revents & POLLIN) || ioctl(*calls, SECCOMP_IOCTL_NOTIF_RECV, &call)) continue;
    struct seccomp_notif_resp answer = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    if (is_counted(&call, folder) && ++count >= target && target > 0) {
      if (!strcmp(mode, "kill")) {
        kill(child, SIGKILL);
        continue;
      }
      if (!strcmp(mode, "always") || count == target) {
        answer = (struct seccomp_notif_resp){.id = call.id, .error = -EIO};
      }
    }
    ioctl(*calls, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
  int status;
  waitpid(child, &status, 0);
  fprintf(stderr, "fail-io: %ld calls\n", count);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
