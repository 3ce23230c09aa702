// Allocates weights and workspaces, and maps weights files.

#include "Fuse/Runtime/Runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(sizeof(FuseWeightsHeader) == FUSE_ALIGNMENT,
               "the header must keep the data aligned");

enum { HugePageBytes = 2 << 20 };

/// From half of a huge page on, the TLB's relief is worth the waste.
static size_t mappedBytes(int64_t bytes) {
  if (bytes < HugePageBytes / 2)
    return bytes > 0 ? bytes : 1;
  return ((size_t)bytes + HugePageBytes - 1) / HugePageBytes * HugePageBytes;
}

void *fuseAllocate(int64_t bytes) {
  if (bytes < 0)
    return NULL;
  size_t size = mappedBytes(bytes);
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
    munmap(memory, mappedBytes(bytes));
}

static const char *mapOpenWeights(int file, uint64_t id, const void **weights) {
  FuseWeightsHeader header;
  if (read(file, &header, sizeof header) != sizeof header ||
      memcmp(header.magic, FUSE_WEIGHTS_MAGIC, sizeof header.magic) != 0)
    return "it is not a weights file";
  if (header.version != FUSE_WEIGHTS_VERSION)
    return "its format has another version";
  if (header.id != id)
    return "it belongs to another object";

  struct stat status;
  if (fstat(file, &status) != 0)
    return strerror(errno);
  if (status.st_size - (int64_t)sizeof header != header.bytes)
    return "its size is not the one in its header";
  char *base = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  if (base == MAP_FAILED)
    return strerror(errno);
  *weights = base + sizeof header;
  return NULL;
}

const char *fuseMapWeights(const char *path, uint64_t id,
                           const void **weights) {
  *weights = NULL;
  // Without O_NONBLOCK, opening a pipe would wait for ever.
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0)
    return strerror(errno);
  const char *failure = mapOpenWeights(file, id, weights);
  close(file);
  return failure;
}

void fuseUnmapWeights(const void *weights) {
  if (!weights)
    return;
  FuseWeightsHeader *header = (FuseWeightsHeader *)weights - 1;
  munmap(header, sizeof *header + header->bytes);
}
