// RUN: fuse-opt %s --fuse-transformer-pipeline='stop-after=tile cpu=x86-64-v3 offload=none' \
// RUN:   | FileCheck %s
// REQUIRES: x86

// Each block of depth passes four panels, with one tile of each height.
// CHECK-LABEL: func private @dense
// CHECK:     step (18, 64)
// CHECK:     scf.for {{.*}} to %c576 step %c16
// CHECK:     scf.for {{.*}} to %c64 step %c16
// CHECK:     linalg.contract {{.*}} -> tensor<6x16xf32>
// CHECK-NOT: linalg.contract
// CHECK:     linalg.contract {{.*}} -> tensor<4x16xf32>
// CHECK-NOT: linalg.contract
// CHECK:     linalg.contract {{.*}} -> tensor<2x16xf32>
// CHECK-NOT: linalg.contract
// CHECK:     linalg.contract {{.*}} -> tensor<1x16xf32>
// CHECK-NOT: linalg.contract
// CHECK:     } else {
func.func @main(%x: tensor<?x576xf32>) -> tensor<?x1536xf32> {
  %w = fgraph.constant dense_resource<weights> : tensor<576x1536xf32>
  %0 = fgraph.dense %x, %w : (tensor<?x576xf32>, tensor<576x1536xf32>) -> tensor<?x1536xf32>
  return %0 : tensor<?x1536xf32>
}
