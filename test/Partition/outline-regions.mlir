// RUN: fuse-opt %s --split-input-file --fuse-outline-regions | FileCheck %s

// Two kernels of a backend that follow each other are one region.
// CHECK-LABEL: func @chain
// CHECK-NEXT:    %[[W:.*]] = fgraph.constant
// CHECK-NEXT:    call @onednn_region(%arg0, %[[W]])
// CHECK:       func private @onednn_region(%{{.*}}, %{{.*}} {ftensor.constant}) {{.*}} {fuse.backend = "onednn"}
// CHECK-COUNT-2: ftensor.kernel dense
!t = tensor<8x8xf32>
func.func private @declared(!t) -> !t
func.func @chain(%x: !t) -> !t {
  %w = fgraph.constant dense<1.0> : !t
  %empty = tensor.empty() : !t
  %y = ftensor.kernel dense loops [8, 8, 8] over [2]
      prologue(%a = %x[d0, d2] : !t, %b = %w[d1, d2] : !t) { ftensor.yield %a, %b : f32, f32 }
      epilogue(%sum: f32) { ftensor.yield %sum : f32 }
      outs(%empty[d0, d1] : !t) {fuse.backend = "onednn"}
  %z = ftensor.kernel dense loops [8, 8, 8] over [2]
      prologue(%a = %y[d0, d2] : !t, %b = %w[d1, d2] : !t) { ftensor.yield %a, %b : f32, f32 }
      epilogue(%sum: f32) { ftensor.yield %sum : f32 }
      outs(%empty[d0, d1] : !t) {fuse.backend = "onednn"}
  return %z : !t
}

// -----

// A path between them that leaves the backend keeps them apart.
// CHECK-LABEL: func @detour
// CHECK:         %[[FIRST:.*]] = call @onednn_region(
// CHECK-NEXT:    %[[OTHER:.*]] = fgraph.sin %[[FIRST]]
// CHECK-NEXT:    call @onednn_region_0(%[[FIRST]], %[[OTHER]])
!t = tensor<8x8xf32>
func.func @detour(%x: !t) -> !t {
  cf.br ^next
^next:
  %empty = tensor.empty() : !t
  %y = ftensor.kernel dense loops [8, 8, 8] over [2]
      prologue(%a = %x[d0, d2] : !t, %b = %x[d1, d2] : !t) { ftensor.yield %a, %b : f32, f32 }
      epilogue(%sum: f32) { ftensor.yield %sum : f32 }
      outs(%empty[d0, d1] : !t) {fuse.backend = "onednn"}
  %w = fgraph.sin %y : !t
  %z = ftensor.kernel dense loops [8, 8, 8] over [2]
      prologue(%a = %y[d0, d2] : !t, %b = %w[d1, d2] : !t) { ftensor.yield %a, %b : f32, f32 }
      epilogue(%sum: f32) { ftensor.yield %sum : f32 }
      outs(%empty[d0, d1] : !t) {fuse.backend = "onednn"}
  return %z : !t
}
