// RUN: fuse-opt --split-input-file --fuse-transformer-pipeline='stop-after=tile' %s | FileCheck %s

// CHECK-LABEL: func @masked
// CHECK:       scf.for
// CHECK:         %[[SKIPS:.+]] = scf.if {{.+}} -> (i1)
// CHECK:         scf.if %[[SKIPS]]
// CHECK:         } else {
// CHECK:           linalg.contract
func.func @masked(%q: tensor<8x4xf32>, %k: tensor<4x500xf32>, %v: tensor<500x4xf32>,
                  %mask: tensor<500xf32>) -> tensor<8x4xf32> {
  %0 = fgraph.matmul %q, %k : (tensor<8x4xf32>, tensor<4x500xf32>) -> tensor<8x500xf32>
  %1 = fgraph.add %mask, %0 : (tensor<500xf32>, tensor<8x500xf32>) -> tensor<8x500xf32>
  %2 = fgraph.softmax %1 axis 1 : tensor<8x500xf32>
  %3 = fgraph.matmul %2, %v : (tensor<8x500xf32>, tensor<500x4xf32>) -> tensor<8x4xf32>
  return %3 : tensor<8x4xf32>
}

// -----

// A factor could lift any score above the mask.
// CHECK-LABEL: func @multiplied
// CHECK-NOT:   scf.if
func.func @multiplied(%q: tensor<8x4xf32>, %k: tensor<4x500xf32>, %v: tensor<500x4xf32>,
                      %mask: tensor<500xf32>) -> tensor<8x4xf32> {
  %0 = fgraph.matmul %q, %k : (tensor<8x4xf32>, tensor<4x500xf32>) -> tensor<8x500xf32>
  %1 = fgraph.fma %0, %mask, %mask : (tensor<8x500xf32>, tensor<500xf32>, tensor<500xf32>) -> tensor<8x500xf32>
  %2 = fgraph.softmax %1 axis 1 : tensor<8x500xf32>
  %3 = fgraph.matmul %2, %v : (tensor<8x500xf32>, tensor<500x4xf32>) -> tensor<8x4xf32>
  return %3 : tensor<8x4xf32>
}
