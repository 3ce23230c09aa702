// REQUIRES: x86
// DEFINE: %{plan} = fuse-opt %s --fgraph-resolve-shapes --fuse-graph-to-tensor
// DEFINE: %{select} = fuse-opt --mlir-print-local-scope --fuse-select-strategy
// RUN: %{plan} --fuse-choose-target=cpu=znver4 | %{select} | FileCheck %s --check-prefix=SEVERAL
// RUN: %{plan} --fuse-choose-target=cpu=znver5 | %{select} | FileCheck %s --check-prefix=ONE

// Few rows read panels side by side, or one at a time with requests further ahead.
// SEVERAL: task_panels = 4, depth_block = 16, {{.*}} prefetch_weights = <distance = 4096, min_rows = 6>
// ONE: task_rows = 18, depth_block = 16, {{.*}} prefetch_weights = <distance = 8192>
func.func @few(%x: tensor<?x256xf32>) -> tensor<?x1024xf32> {
  %w = fgraph.constant dense_resource<weights> : tensor<256x1024xf32>
  %0 = fgraph.dense %x, %w : (tensor<?x256xf32>, tensor<256x1024xf32>) -> tensor<?x1024xf32>
  return %0 : tensor<?x1024xf32>
}
