// RUN: fuse-opt %s --fuse-transformer-pipeline='stop-after=bufferize cpu=x86-64-v4 offload=none' -o %t
// RUN: fuse-opt %t --fuse-prefetch-tiles --cse | FileCheck %s --check-prefix=TILES
// RUN: fuse-opt %t --fuse-lower-contractions --canonicalize | FileCheck %s --check-prefix=PANEL
// REQUIRES: x86

// The residual and the result are asked for before the product, four lines to a row.
// TILES-LABEL: func private @dense(
// TILES:      scf.for {{.*}} step %c6
// TILES:        %[[RESIDUAL:.*]] = memref.subview {{.*}} [6, 64]
// TILES-COUNT-4:  memref.prefetch %[[RESIDUAL]]{{.*}}, read
// TILES:        %[[RESULT:.*]] = memref.subview {{.*}} [6, 64]
// TILES-COUNT-4:  memref.prefetch %[[RESULT]]{{.*}}, write
// TILES-NOT:    memref.prefetch
// TILES:        vector.contract

// The next panel starts where the depth of this one ends.
// PANEL-LABEL: func private @dense(
// PANEL:      memref.prefetch %arg1[%{{[0-9]+}}, %c200, %{{.*}}], read
func.func @main(%x: tensor<24x200xf32>, %residual: tensor<24x192xf32>) -> tensor<24x192xf32> {
  %w = fgraph.constant dense_resource<weights> : tensor<200x192xf32>
  %p = fgraph.dense %x, %w : (tensor<24x200xf32>, tensor<200x192xf32>) -> tensor<24x192xf32>
  %y = fgraph.add %p, %residual : (tensor<24x192xf32>, tensor<24x192xf32>) -> tensor<24x192xf32>
  return %y : tensor<24x192xf32>
}
