// A producer's sizes are simplified before its ops are raised, so its broadcast is no gather.

// RUN: fuse-opt %s --fuse-transformer-pipeline='abi=memref stop-after=normalize' \
// RUN:   | FileCheck %s --implicit-check-not=fgraph.gather --implicit-check-not=main_graph_1

// CHECK: fgraph.exp
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %empty = tensor.empty(%n) : tensor<?xf32>
  %same = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<?xf32>) {
  ^bb0(%unused: f32):
    %i = linalg.index 0 : index
    %one = arith.cmpi eq, %n, %c1 : index
    %at = arith.select %one, %c0, %i : index
    %element = tensor.extract %x[%at] : tensor<?xf32>
    linalg.yield %element : f32
  } -> tensor<?xf32>
  %y = math.exp %same : tensor<?xf32>
  return %y : tensor<?xf32>
}
