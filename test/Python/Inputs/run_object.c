// Makes one call of an emitted object, for emulation.py: run_object WEIGHTS
//
// It reads the numbers of inputs and outputs; each input's rank, dimensions,
// bytes and data; and each output's rank and bytes of an element. It writes
// each output's dimensions and data. All numbers are int64_t.

#include "Fuse/Runtime/Features.h"
#include "Fuse/Runtime/Runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

extern const char fuse_main_cpu[], fuse_main_features[];
extern const uint64_t fuse_main_weights_id;
int32_t fuse_main_plan(FuseCall *call);
int32_t fuse_main_run(FuseCall *call);

enum { MaxPorts = 64, MaxDims = 1024 };

static void check(const char *failure) {
  if (!failure)
    return;
  fprintf(stderr, "%s\n", failure);
  exit(1);
}

static void *readBytes(void *data, size_t bytes) {
  check(fread(data, 1, bytes, stdin) == bytes ? NULL : "the request is short");
  return data;
}

static int64_t readNumber(int64_t most) {
  int64_t number;
  readBytes(&number, sizeof number);
  check(number <= most ? NULL : "the request is too large");
  return number;
}

/// An access past its end faults.
static void *allocateGuarded(size_t bytes) {
  size_t page = sysconf(_SC_PAGESIZE), usable = (bytes + page - 1) & -page;
  char *pages = mmap(NULL, usable + page, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages + usable, page, PROT_NONE))
    check("out of memory");
  return pages + usable - bytes;
}

/// Negative if a dimension depends on data.
static int64_t countElements(const int64_t *dims, int64_t rank) {
  int64_t count = 1;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (dims[axis] < 0)
      return -1;
    count *= dims[axis];
  }
  return count;
}

int main(int argc, char **argv) {
  static int64_t inputDims[MaxDims], outputDims[MaxDims];
  static int64_t ranks[MaxPorts], widths[MaxPorts];
  static const void *inputs[MaxPorts];
  static void *outputs[MaxPorts], *results[MaxPorts];
  FuseCall call = {.inputDims = inputDims,
                   .threads = 2,
                   .outputDims = outputDims,
                   .inputs = inputs,
                   .outputs = outputs,
                   .state = fuseCreateState()};
  check(argc == 2 ? NULL : "usage: run_object WEIGHTS");
  check(fuseCheckCpu(fuse_main_cpu, fuse_main_features));
  check(fuseReadWeights(argv[1], fuse_main_weights_id, &call.weights));

  int64_t numInputs = readNumber(MaxPorts), numOutputs = readNumber(MaxPorts);
  int64_t *dims = inputDims;
  for (int64_t i = 0; i < numInputs; ++i) {
    int64_t rank = readNumber(MaxDims / MaxPorts);
    readBytes(dims, rank * sizeof *dims);
    dims += rank;
    int64_t bytes = readNumber(INT64_MAX);
    inputs[i] = readBytes(allocateGuarded(bytes), bytes);
  }
  check(fuse_main_plan(&call) == FUSE_OK ? NULL : call.message);

  dims = outputDims;
  for (int64_t i = 0; i < numOutputs; dims += ranks[i++]) {
    ranks[i] = readNumber(MaxDims / MaxPorts);
    widths[i] = readNumber(INT64_MAX);
    int64_t count = countElements(dims, ranks[i]);
    if (count < 0)
      outputs[i] = &results[i];
    else
      outputs[i] = results[i] = allocateGuarded(count * widths[i]);
  }
  call.workspace = fuseAllocate(call.workspaceBytes);
  check(call.workspace ? NULL : "out of memory");
  check(fuseRunWithTeam(fuse_main_run, &call) == FUSE_OK ? NULL : call.message);

  dims = outputDims;
  for (int64_t i = 0; i < numOutputs; dims += ranks[i++]) {
    fwrite(dims, sizeof *dims, ranks[i], stdout);
    fwrite(results[i], widths[i], countElements(dims, ranks[i]), stdout);
  }
  return 0;
}
