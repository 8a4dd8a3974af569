// Runs a command in which some system calls fail, as on an old kernel or in a container:
//   refusing ERRNO HIGHEST [NUMBER...] -- COMMAND...
// Calls above HIGHEST fail too.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv) {
    struct sock_filter code[64], *next = code;
    if (argc < 5) return 2;
    struct sock_filter refuse = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | atoi(argv[1]));
    *next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, atoi(argv[2]), 0, 1);
    *next++ = refuse;
    for (argv += 3; *argv && strcmp(*argv, "--") != 0 && next < code + 60; argv++) {
        *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, atoi(*argv), 0, 1);
        *next++ = refuse;
    }
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog program = {next - code, code};
    if (*argv && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0)
        execvp(argv[1], argv + 1);
    perror("refusing");
    return 127;
}
