// Counts the cores that the process may use. More threads than a container's
// quota would be throttled in the middle of a kernel.

#include "Cores.h"
#include "Fuse/Runtime/Runtime.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }

/// The number after `skip` others in the file, or 0.
static int64_t readNumber(const char *folder, const char *name, int skip) {
  char path[PATH_MAX], text[64] = "";
  if (snprintf(path, sizeof path, "%s/%s", folder, name) >= PATH_MAX)
    return 0;
  FILE *file = fopen(path, "re");
  if (!file)
    return 0;
  char *rest = fgets(text, sizeof text, file);
  fclose(file);
  int64_t number = 0;
  for (int index = 0; rest && index <= skip; ++index)
    number = strtoll(rest, &rest, 10);
  return number;
}

static int64_t folderQuota(const char *folder, bool unified) {
  int64_t quota =
      readNumber(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
  int64_t period = unified ? readNumber(folder, "cpu.max", 1)
                           : readNumber(folder, "cpu.cfs_period_us", 0);
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT64_MAX;
}

static bool hasCpuController(char *controllers) {
  while (controllers)
    if (strcmp(strsep(&controllers, ","), "cpu") == 0)
      return true;
  return false;
}

int64_t fuseQuotaCores(const char *membership, const char *root) {
  int64_t cores = INT64_MAX;
  FILE *file = fopen(membership, "re");
  if (!file)
    return cores;
  // A line is "id:controllers:path", with no controllers in cgroup v2.
  for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
    char *rest = line;
    strsep(&rest, ":");
    char *controllers = strsep(&rest, ":");
    char *group = strsep(&rest, "\n");
    if (!group)
      continue;
    bool unified = !*controllers;
    if (!unified && !hasCpuController(controllers))
      continue;
    for (char *cut = strchr(group, '\0'); cut; cut = strrchr(group, '/')) {
      *cut = '\0';
      char folder[PATH_MAX];
      if (snprintf(folder, sizeof folder, "%s%s%s", root, unified ? "" : "/cpu",
                   group) < PATH_MAX)
        cores = min(cores, folderQuota(folder, unified));
    }
  }
  fclose(file);
  return cores;
}

int64_t fuseDefaultThreads(void) {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : sysconf(_SC_NPROCESSORS_ONLN);
  cores = min(cores, fuseQuotaCores("/proc/self/cgroup", "/sys/fs/cgroup"));
  return cores < 1 ? 1 : min(cores, FUSE_MAX_THREADS);
}
