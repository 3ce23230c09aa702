// REQUIRES: onednn
// RUN: fuse-opt %s --fuse-assign-backends=all | FileCheck %s
// RUN: fuse-opt %s --fuse-assign-backends | FileCheck %s --check-prefix=AUTO --implicit-check-not=fuse.backend

!t = tensor<8x8xf32>

func.func private @declared(!t) -> !t

// A call of the library costs more than a product this small.
// AUTO-COUNT-2: fuse.reason = "estimated at {{.*}} us generated, {{.*}} us in onednn"

// CHECK-LABEL: func @whole
// CHECK:         {fuse.backend = "onednn", fuse.reason = "offload=all"}
func.func @whole(%x: !t, %w: !t) -> !t {
  %empty = tensor.empty() : !t
  %y = ftensor.kernel dense loops [8, 8, 8] over [2]
      prologue(%a = %x[d0, d2] : !t, %b = %w[d1, d2] : !t) { ftensor.yield %a, %b : f32, f32 }
      epilogue(%sum: f32) { ftensor.yield %sum : f32 }
      outs(%empty[d0, d1] : !t)
  return %y : !t
}

// oneDNN has no sine, so the kernel is split.
// CHECK-LABEL: func @split_in_second_block
// CHECK:         ftensor.kernel dense
// CHECK-NOT:       fgraph.sin
// CHECK:           fuse.backend = "onednn"
// CHECK:         ftensor.kernel map
// CHECK:           fgraph.sin
// CHECK:           fuse.reason = "it finishes the epilogue for onednn
func.func @split_in_second_block(%x: !t, %w: !t) -> !t {
  cf.br ^next
^next:
  %empty = tensor.empty() : !t
  %y = ftensor.kernel dense loops [8, 8, 8] over [2]
      prologue(%a = %x[d0, d2] : !t, %b = %w[d1, d2] : !t) { ftensor.yield %a, %b : f32, f32 }
      epilogue(%sum: f32) {
        %sin = fgraph.sin %sum : f32
        ftensor.yield %sin : f32
      }
      outs(%empty[d0, d1] : !t)
  return %y : !t
}
