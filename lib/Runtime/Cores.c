// Counts the cores that the process may use. More threads than a container's
// quota would be throttled in the middle of a kernel.

#include "Cores.h"
#include "Fuse/Runtime/Runtime.h"
#include "OpenMP.h"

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

static int64_t countAllowedCores(void) {
  // OpenMP has then narrowed this thread's affinity to the first place.
  if (omp_get_proc_bind() != OmpProcBindFalse && omp_get_num_places() > 0) {
    int64_t cores = 0;
    for (int place = 0; place < omp_get_num_places(); ++place)
      cores += omp_get_place_num_procs(place);
    return min(cores, omp_get_num_procs());
  }
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0
             ? CPU_COUNT(&allowed)
             : sysconf(_SC_NPROCESSORS_ONLN);
}

int64_t fuseDefaultThreads(void) {
  // It may be a list, whose first number is for the outermost regions.
  const char *asked = getenv("OMP_NUM_THREADS");
  int64_t threads = asked ? strtoll(asked, NULL, 10) : 0;
  if (threads < 1)
    threads = min(countAllowedCores(),
                  fuseQuotaCores("/proc/self/cgroup", "/sys/fs/cgroup"));
  threads = min(threads, omp_get_thread_limit());
  return threads < 1 ? 1 : min(threads, FUSE_MAX_THREADS);
}
