/* A stand-in for Cray's libjob. Its state is the folder $LIBJOB_STATE, so that processes share it:
 *   reservation.RID   one line for each attached jid
 *   calls             every call, with its arguments
 *   FUNCTION.errno    makes that function fail with this errno
 */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *path(const char *format, ...) {
    static char text[4096];
    va_list arguments;
    va_start(arguments, format);
    int length = snprintf(text, sizeof text, "%s/", getenv("LIBJOB_STATE"));
    vsnprintf(text + length, sizeof text - length, format, arguments);
    va_end(arguments);
    return text;
}

/* Records the call. True, with errno set, if it has been told to fail. */
static int fails(const char *function, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    FILE *file = fopen(path("calls"), "a");
    fprintf(file, "%s", function);
    vfprintf(file, format, arguments);
    fclose(file);
    va_end(arguments);
    int code = 0;
    if ((file = fopen(path("%s.errno", function), "r"))) {
        if (fscanf(file, "%d", &code) != 1) abort();
        fclose(file);
    }
    return (errno = code);
}

uint64_t job_create(uint64_t wanted, uid_t uid, int options) {
    if (fails(__func__, "(%" PRIu64 ", %u, %d)\n", wanted, uid, options)) return -1;
    return UINT64_C(0xF000000000000000) + getpid();
}

uint64_t job_detachpid(pid_t pid) {
    return fails(__func__, "(%d)\n", pid) ? UINT64_MAX : UINT64_C(0xF000000000000000) + pid;
}

int job_create_reservation(uint64_t rid, int flags) {
    if (fails(__func__, "(%" PRIu64 ", %d)\n", rid, flags)) return -1;
    FILE *file = fopen(path("reservation.%" PRIu64, rid), "wx"); /* EEXIST */
    return file ? fclose(file) : -1;
}

int job_attach_reservation(uint64_t jid, uint64_t rid, int flags) {
    if (fails(__func__, "(%" PRIu64 ", %" PRIu64 ", %d)\n", jid, rid, flags)) return -1;
    FILE *file = fopen(path("reservation.%" PRIu64, rid), "r+"); /* ENOENT */
    if (!file) return -1;
    for (uint64_t attached; fscanf(file, "%" SCNu64, &attached) == 1;)
        if (attached == jid) {
            fclose(file);
            errno = EBUSY;
            return -1;
        }
    fprintf(file, "%" PRIu64 "\n", jid);
    return fclose(file);
}

int job_end_reservation(uint64_t rid, int flags) {
    if (fails(__func__, "(%" PRIu64 ", %d)\n", rid, flags)) return -1;
    return unlink(path("reservation.%" PRIu64, rid)); /* ENOENT */
}
