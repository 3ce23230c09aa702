// RUN: fuse-opt %s --fuse-transformer-pipeline='stop-after=bufferize cpu=x86-64-v4 offload=none' -o %t
// RUN: fuse-opt %t --fuse-prefetch-tiles --cse | FileCheck %s --check-prefix=TILES
// RUN: fuse-opt %t --fuse-lower-contractions --canonicalize --cse | FileCheck %s --check-prefix=PANEL
// RUN: fuse-opt %s --fuse-transformer-pipeline='stop-after=bufferize cpu=znver4 offload=none' | fuse-opt --fuse-lower-contractions --canonicalize --cse | FileCheck %s --check-prefix=ZEN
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
func.func @main(%x: tensor<96x200xf32>, %residual: tensor<96x192xf32>) -> tensor<96x192xf32> {
  %w = fgraph.constant dense_resource<weights> : tensor<200x192xf32>
  %p = fgraph.dense %x, %w : (tensor<96x200xf32>, tensor<200x192xf32>) -> tensor<96x192xf32>
  %y = fgraph.add %p, %residual : (tensor<96x192xf32>, tensor<96x192xf32>) -> tensor<96x192xf32>
  return %y : tensor<96x192xf32>
}

// Four tiles fetch the next 128 of the depth, in four streams of 2048 elements.
// PANEL-LABEL: func private @dense_1(
// PANEL:      scf.for %[[START:.*]] = %c0 to %c512 step %c128
// PANEL-DAG:    %[[STREAM:.*]] = arith.remui %{{.*}}, %c4
// PANEL-DAG:    arith.muli %[[STREAM]], %c2048
// PANEL-DAG:    %[[NEXT:.*]] = arith.addi %[[START]], %c128
// PANEL-COUNT-4: memref.prefetch %arg1[%{{[0-9]+}}, %[[NEXT]], %{{.*}}], read
// PANEL-NOT:    memref.prefetch
// On AMD's cores they are one stream.
// ZEN-LABEL:  func private @dense_1(
// ZEN-NOT:      arith.remui
// ZEN-COUNT-4:  memref.prefetch
func.func @few(%x: tensor<16x512xf32>) -> tensor<16x128xf32> {
  %w = fgraph.constant dense_resource<deep> : tensor<512x128xf32>
  %y = fgraph.dense %x, %w : (tensor<16x512xf32>, tensor<512x128xf32>) -> tensor<16x128xf32>
  return %y : tensor<16x128xf32>
}

// PANEL-LABEL: func private @dense_{{[0-9]+}}_variant0(

// In four steps, each of 16 tiles or more asks for one line, and each of fewer for eight.
// The short tiles after them ask for none.
// PANEL-LABEL: func private @dense_{{[0-9]+}}_variant1(
// PANEL:         arith.cmpi uge, %{{.*}}, %c96
// PANEL:         scf.if
// PANEL:           memref.prefetch
// PANEL-NOT:       memref.prefetch
// PANEL:         } else {
// PANEL-COUNT-8:   memref.prefetch
// PANEL-NOT:     memref.prefetch
func.func @dynamic(%x: tensor<?x64xf32>) -> tensor<?x128xf32> {
  %w = fgraph.constant dense_resource<shallow> : tensor<64x128xf32>
  %y = fgraph.dense %x, %w : (tensor<?x64xf32>, tensor<64x128xf32>) -> tensor<?x128xf32>
  return %y : tensor<?x128xf32>
}
