// A generator of the runtime's own would be state that threads share, and that
// a forked process repeats.

#include "Fuse/Runtime/Entropy.h"

#include <unistd.h>

int32_t fuseDrawEntropy(FuseCall *call, uint64_t *bits) {
  if (getentropy(bits, sizeof *bits) == 0)
    return FUSE_OK;
  call->message = "the system has no random numbers: allow getrandom, or give "
                  "the model's random operators a seed";
  return FUSE_LIBRARY_ERROR;
}
