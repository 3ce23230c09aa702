// RUN: fuse-opt %s --fgraph-slice-outputs='slice=logits[:,-1:],result1[None,-1,::-2]' | FileCheck %s
// RUN: not fuse-opt %s --fgraph-slice-outputs='slice=scores[0]' 2>&1 | FileCheck %s --check-prefix=NAME
// RUN: not fuse-opt %s --fgraph-slice-outputs='slice=result1[4]' 2>&1 | FileCheck %s --check-prefix=RANGE
// RUN: not fuse-opt %s --fgraph-slice-outputs='slice=result2[0]' 2>&1 | FileCheck %s --check-prefix=SCALAR

// NAME: cannot take 'scores[0]': the outputs are logits, result1, result2
// RANGE: cannot take 'result1[4]': an index is out of range for axis 0 of 'tensor<4x5xf32>'
// SCALAR: cannot take 'result2[0]': the output is no ranked tensor

// CHECK-LABEL: func @main
// CHECK-SAME: -> (tensor<?x?x8xf32> {fuse.dims = ["batch", "", ""], fuse.name = "logits"}, tensor<1x3xf32>, f32)
// CHECK: %[[COUNT:.*]] = arith.minsi
// CHECK: fgraph.slice %arg0 offsets [0, %{{.*}}, 0] sizes [%{{.*}}, %[[COUNT]], 8]
// CHECK: fgraph.slice %arg1 offsets [3, 4] sizes [1, 3] steps [1, -2]
func.func @main(%x: tensor<?x?x8xf32>, %y: tensor<4x5xf32>, %z: f32)
    -> (tensor<?x?x8xf32> {fuse.dims = ["batch", "length", ""], fuse.name = "logits"}, tensor<4x5xf32>, f32) {
  return %x, %y, %z : tensor<?x?x8xf32>, tensor<4x5xf32>, f32
}
