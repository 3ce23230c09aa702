// Takes the place of the other files in a build without oneDNN. The compiler is
// refused every kernel, and code that was compiled elsewhere gets an error.

#include "Fuse/Runtime/DNNL.h"

const char *fuseDnnlCheck(const int64_t *arguments) {
  return "this Fuse was built without oneDNN";
}

int32_t fuseDnnlPlan(FuseCall *call, const int64_t *arguments,
                     int64_t scratchOffset) {
  call->message = fuseDnnlCheck(arguments);
  return FUSE_LIBRARY_ERROR;
}

int32_t fuseDnnlRun(FuseCall *call, const int64_t *arguments,
                    int64_t scratchOffset, int64_t kernel) {
  return fuseDnnlPlan(call, arguments, scratchOffset);
}

int64_t fuseDnnlGetLibraryVersion(void) { return 0; }
