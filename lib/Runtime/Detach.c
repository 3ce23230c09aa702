// The dynamic loader maps a library from its file, so `cp` over that file would
// change the code under a running model, and undo its relocations.

#include "Fuse/Runtime/Deployed.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef ElfW(Phdr) Segment;

static int getProtection(const Segment *segment) {
  return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
         (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

/// Swaps pages for a copy in one step, so this very code may be among them.
/// They stay as they are where the system forbids executable memory.
static void replaceByCopy(char *pages, size_t bytes, int protection) {
  void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED)
    return;
  memcpy(copy, pages, bytes);
  if (protection & PROT_EXEC)
    __builtin___clear_cache(copy, (char *)copy + bytes);
  if (mprotect(copy, bytes, protection) != 0 ||
      mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, pages) ==
          MAP_FAILED)
    munmap(copy, bytes);
}

static bool holds(const struct dl_phdr_info *library, const void *address) {
  uintptr_t offset = (uintptr_t)address - library->dlpi_addr;
  for (int i = 0; i < library->dlpi_phnum; ++i) {
    const Segment *segment = &library->dlpi_phdr[i];
    if (segment->p_type == PT_LOAD &&
        offset - segment->p_vaddr < segment->p_memsz)
      return true;
  }
  return false;
}

static int detachIfHolds(struct dl_phdr_info *library, size_t size,
                         void *address) {
  (void)size;
  if (!holds(library, address))
    return 0;
  uintptr_t page = sysconf(_SC_PAGESIZE);
  // The segments to load come first in the table.
  for (int i = 0; i < library->dlpi_phnum; ++i) {
    const Segment *segment = &library->dlpi_phdr[i];
    uintptr_t start = library->dlpi_addr + segment->p_vaddr;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    char *pages = (char *)(start & -page);
    size_t bytes = start % page + segment->p_memsz;
    if (segment->p_type == PT_LOAD)
      replaceByCopy(pages, (bytes + page - 1) & -page, getProtection(segment));
    else if (segment->p_type == PT_GNU_RELRO)
      mprotect(pages, bytes & -page, PROT_READ);
  }
  return 1;
}

void fuseDeployedDetach(const FuseDeployedCode *code) {
  dl_iterate_phdr(detachIfHolds, (void *)code);
}
