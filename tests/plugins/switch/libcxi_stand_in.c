/* Stands in for libcxi's service calls, with two NICs: cxi0 and cxi2.
 *
 * A service is the file STATE/DEVICE-ID, so that every process and the test see the same ones.
 * STATE/busy makes destroying fail with EBUSY, and STATE/full makes creating one on cxi2 fail with ENOSPC. */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_SERVICES = 64 };

struct descriptor {
    uint8_t only_members : 1, only_vnis : 1, only_classes : 1, limited : 1, enabled : 1, system : 1, pool : 2;
    uint8_t vni_count;
    uint16_t vnis[4];
    bool classes[5];
    struct { unsigned id; enum { IGNORED, USER, GROUP } type; } members[2];
    struct { uint16_t most, reserved; } limits[8];
    unsigned id;
};
struct service_list { unsigned count; struct descriptor entries[]; };

static FILE *open_service(unsigned device, unsigned id, const char *mode, char *path) {
    sprintf(path, STATE "/cxi%u-%u", device, id);
    return fopen(path, mode);
}

int cxil_get_device_list(unsigned **list) { *list = malloc(sizeof **list); **list = 2; return 0; }
void cxil_free_device_list(unsigned *list) { free(list); }
void cxil_close_device(unsigned *device) { free(device); }
void cxil_free_svc_list(struct service_list *list) { free(list); }

int cxil_open_device(uint32_t number, unsigned **device) {
    if (number != 0 && number != 2) return -ENOENT;
    *device = malloc(sizeof **device);
    **device = number;
    return 0;
}

int cxil_alloc_svc(unsigned *device, const struct descriptor *d, void *failure) {
    char path[4096];
    if (!(d->only_members && d->only_vnis && d->only_classes && d->enabled) || d->limited || d->system
        || d->members[0].type != USER || d->members[1].type != IGNORED || !d->vni_count || d->vni_count > 4)
        return -EINVAL;
    if (*device == 2 && access(STATE "/full", F_OK) == 0) return -ENOSPC;
    unsigned classes = 0;
    for (int i = 0; i < 5; i++) classes |= d->classes[i] << i;
    for (unsigned id = 2 + *device; id < MAX_SERVICES; id++) {
        FILE *file = open_service(*device, id, "wx", path);
        if (!file) continue;
        fprintf(file, "uid %u classes %u vnis", d->members[0].id, classes);
        for (int i = 0; i < d->vni_count; i++) fprintf(file, " %u", d->vnis[i]);
        fclose(file);
        return id;
    }
    return -ENOSPC;
}

int cxil_destroy_svc(unsigned *device, unsigned id) {
    char path[4096];
    FILE *file = open_service(*device, id, "r", path);
    if (!file) return -EINVAL;
    fclose(file);
    if (access(STATE "/busy", F_OK) == 0) return -EBUSY;
    return unlink(path) ? -EINVAL : 0;
}

int cxil_get_svc_list(unsigned *device, struct service_list **result) {
    char path[4096];
    struct service_list *list = *result = calloc(1, sizeof *list + MAX_SERVICES * sizeof *list->entries);
    list->entries[list->count++] = (struct descriptor){.system = 1, .vni_count = 2, .vnis = {1, 10}, .id = 1};
    for (unsigned id = 2; id < MAX_SERVICES; id++) {
        FILE *file = open_service(*device, id, "r", path);
        if (!file) continue;
        struct descriptor d = {.only_members = 1, .only_vnis = 1, .members = {{.type = USER}}, .id = id};
        int read = fscanf(file, "uid %u classes %*u vnis %hu %hu", &d.members[0].id, d.vnis, d.vnis + 1);
        fclose(file);
        d.vni_count = read - 1;
        if (read > 1) list->entries[list->count++] = d;
    }
    return 0;
}
