// Allocates weights and workspaces.

#include "Fuse/Runtime/Runtime.h"

#include <stddef.h>
#include <sys/mman.h>

enum { HugePageBytes = 2 << 20 };

/// From half of a huge page on, the TLB's relief is worth the waste.
int64_t fuseCountMappedBytes(int64_t bytes) {
  if (bytes < HugePageBytes / 2)
    return bytes > 0 ? bytes : 1;
  return ((size_t)bytes + HugePageBytes - 1) / HugePageBytes * HugePageBytes;
}

void *fuseAllocate(int64_t bytes) {
  if (bytes < 0)
    return NULL;
  size_t size = fuseCountMappedBytes(bytes);
  size_t slack = size >= HugePageBytes ? HugePageBytes : 0;
  char *base = mmap(NULL, size + slack, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED)
    return NULL;
  if (!slack)
    return base;

  size_t lead = -(uintptr_t)base % HugePageBytes;
  if (lead)
    munmap(base, lead);
  munmap(base + lead + size, slack - lead);
  madvise(base + lead, size, MADV_HUGEPAGE);
  return base + lead;
}

void fuseRelease(void *memory, int64_t bytes) {
  if (memory)
    munmap(memory, fuseCountMappedBytes(bytes));
}
