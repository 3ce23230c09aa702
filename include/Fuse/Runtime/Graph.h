// What code that was lowered with `abi=memref` calls. Its callers cannot take a
// status, so a failure prints its message and aborts, as `cf.assert` does.

#ifndef FUSE_RUNTIME_GRAPH_H
#define FUSE_RUNTIME_GRAPH_H

#include "Fuse/Runtime/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

// Generated code relies on the order of the fields in these structs, and on
// each being eight bytes wide.

typedef struct FuseGraphCode {
  FuseEntryPoint plan, run;
} FuseGraphCode;

/// A constant that lies in the weights as it is.
typedef struct FuseGraphCopy {
  const void *data;
  int64_t bytes, offset;
} FuseGraphCopy;

/// One compiled graph, in a global of the program that calls it.
typedef struct FuseGraph {
  /// For messages.
  const char *name;
  FuseGraphCode code;
  const char *cpu, *features;
  /// 0 leaves the count to `fuseDefaultThreads`.
  int64_t threads;
  int64_t suitsTeam;
  int64_t inputCount, inputDimCount, outputDimCount;

  int64_t weightsBytes;
  int64_t copyCount;
  const FuseGraphCopy *copies;
  /// Computes the rest of the weights, unless `preparedCount` is 0.
  FuseGraphCode prepare;
  const void *const *sources;
  const int64_t *sourceDims;
  int64_t preparedCount;
  const int64_t *preparedOffsets;

  /// The runtime's. It is null until the first call builds the weights.
  struct FuseLoadedGraph *loaded;
} FuseGraph;

/// An input, as a memref describes it. Its offset and strides count elements.
typedef struct FuseOperand {
  const char *data;
  int64_t offset, elementBytes, rank;
  const int64_t *sizes, *strides;
} FuseOperand;

/// Fills `outputDims` with every dimension of every output.
void fusePlanGraph(FuseGraph *graph, const FuseOperand *inputs,
                   int64_t *outputDims);
/// Writes the outputs, which are dense and row-major. Any number of threads may
/// run a graph at once.
void fuseRunGraph(FuseGraph *graph, const FuseOperand *inputs,
                  void *const *outputs);
/// Frees what calls have made for `graph`, once none runs.
void fuseReleaseGraph(FuseGraph *graph);

#ifdef __cplusplus
}
#endif

#endif // FUSE_RUNTIME_GRAPH_H
