/* Preloaded into a process, this reports and refuses every socket, whichever library asks. */
#include <errno.h>
#include <unistd.h>

int socket(int domain, int type, int protocol) {
    static const char report[] = "SOCKET REQUESTED\n";
    if (write(STDERR_FILENO, report, sizeof report - 1) < 0) _exit(99);
    errno = EACCES;
    return -1;
}
