// Reads and maps weights files, and checks them against their hashes.

#include "Fuse/Runtime/Runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

_Static_assert(sizeof(FuseWeightsHeader) == FUSE_ALIGNMENT,
               "the header must keep the data aligned");

/// Small enough to be hashed from L2 once it is read.
enum { ChunkBytes = 256 << 10 };

static const char kWrongSize[] = "its size is not the one in its header";
static const char kDamaged[] = "it is damaged; copy it again, or recompile";

static const char *readHeader(int file, uint64_t id,
                              FuseWeightsHeader *header) {
  if (read(file, header, sizeof *header) != sizeof *header ||
      memcmp(header->magic, FUSE_WEIGHTS_MAGIC, sizeof header->magic) != 0)
    return "it is not a weights file";
  if (header->version != FUSE_WEIGHTS_VERSION)
    return "its format has another version";
  if (header->id != id)
    return "it belongs to another object";
  struct stat status;
  if (fstat(file, &status) != 0)
    return strerror(errno);
  return status.st_size - (int64_t)sizeof *header == header->bytes ? NULL
                                                                   : kWrongSize;
}

static const char *readData(int file, const FuseWeightsHeader *header,
                            char *data) {
  XXH3_state_t hash;
  XXH3_64bits_reset(&hash);
  for (int64_t left = header->bytes; left > 0;) {
    ssize_t count = read(file, data, left < ChunkBytes ? left : ChunkBytes);
    if (count < 0 && errno == EINTR)
      continue;
    if (count <= 0)
      return count < 0 ? strerror(errno) : kWrongSize;
    XXH3_64bits_update(&hash, data, count);
    data += count;
    left -= count;
  }
  return XXH3_64bits_digest(&hash) == header->id ? NULL : kDamaged;
}

// Either way the header stays in front of the data, and says what to free.
static const char *copyWeights(int file, const FuseWeightsHeader *header,
                               const void **weights) {
  FuseWeightsHeader *copy = fuseAllocate(sizeof *header + header->bytes);
  if (!copy)
    return strerror(ENOMEM);
  *copy = *header;
  const char *failure = readData(file, header, (char *)(copy + 1));
  if (failure)
    fuseReleaseWeights(copy + 1);
  else
    *weights = copy + 1;
  return failure;
}

static const char *mapWeights(int file, const FuseWeightsHeader *header,
                              const void **weights) {
  size_t bytes = sizeof *header + header->bytes;
  FuseWeightsHeader *mapped =
      mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, file, 0);
  if (mapped == MAP_FAILED)
    return strerror(errno);
  if (XXH3_64bits(mapped + 1, header->bytes) != header->id) {
    munmap(mapped, bytes);
    return kDamaged;
  }
  *weights = mapped + 1;
  return NULL;
}

static const char *openWeights(
    const char *path, uint64_t id, const void **weights,
    const char *(*take)(int, const FuseWeightsHeader *, const void **)) {
  *weights = NULL;
  // Without O_NONBLOCK, opening a pipe would wait for ever.
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0)
    return strerror(errno);
  FuseWeightsHeader header;
  const char *failure = readHeader(file, id, &header);
  if (!failure)
    failure = take(file, &header, weights);
  close(file);
  return failure;
}

const char *fuseReadWeights(const char *path, uint64_t id,
                            const void **weights) {
  return openWeights(path, id, weights, copyWeights);
}

const char *fuseMapWeights(const char *path, uint64_t id,
                           const void **weights) {
  return openWeights(path, id, weights, mapWeights);
}

void fuseReleaseWeights(const void *weights) {
  if (!weights)
    return;
  FuseWeightsHeader *header = (FuseWeightsHeader *)weights - 1;
  fuseRelease(header, sizeof *header + header->bytes);
}

void fuseUnmapWeights(const void *weights) {
  if (!weights)
    return;
  FuseWeightsHeader *header = (FuseWeightsHeader *)weights - 1;
  munmap(header, sizeof *header + header->bytes);
}
