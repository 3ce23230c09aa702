// REQUIRES: onednn
// RUN: fuse-opt %s --split-input-file --verify-diagnostics --fuse-lower-regions \
// RUN:   | FileCheck %s --implicit-check-not=@region --implicit-check-not=ftensor.kernel

// CHECK-LABEL: func @main
// CHECK:         %[[PRODUCT:.*]] = dnnl.matmul
// CHECK:         dnnl.execute %[[PRODUCT]] src(%arg0 {{.*}} {fuse.backend = "onednn", fuse.kind = "dense"}
!t = tensor<8x8xf32>
func.func @main(%x: !t, %w: !t) -> !t {
  %y = call @region(%x, %w) : (!t, !t) -> !t
  return %y : !t
}
func.func private @region(%x: !t, %w: !t) -> !t attributes {fuse.backend = "onednn"} {
  %empty = tensor.empty() : !t
  %y = ftensor.kernel dense loops [8, 8, 8] over [2]
      prologue(%a = %x[d0, d2] : !t, %b = %w[d1, d2] : !t) { ftensor.yield %a, %b : f32, f32 }
      epilogue(%sum: f32) { ftensor.yield %sum : f32 }
      outs(%empty[d0, d1] : !t)
  return %y : !t
}

// -----

!t = tensor<8x8xf32>
func.func private @region(%x: !t, %w: !t) -> !t attributes {fuse.backend = "onednn"} {
  %empty = tensor.empty() : !t
  // expected-error @below {{oneDNN cannot run this kernel}}
  %y = ftensor.kernel dense loops [8, 8, 8] over [2]
      prologue(%a = %x[d0, d2] : !t, %b = %w[d1, d2] : !t) { ftensor.yield %a, %b : f32, f32 }
      epilogue(%sum: f32) {
        %sin = fgraph.sin %sum : f32
        ftensor.yield %sin : f32
      }
      outs(%empty[d0, d1] : !t)
  return %y : !t
}

// -----

// expected-error @below {{a region must be private, with one block and no calls}}
func.func private @region() attributes {fuse.backend = "onednn"}

// -----

// expected-error @below {{there is no backend "abacus"}}
func.func private @region() attributes {fuse.backend = "abacus"} {
  return
}
