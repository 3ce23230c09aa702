// RUN: fuse-opt %s --ftensor-fuse-kernels --mlir-print-debuginfo --mlir-print-local-scope \
// RUN:   | FileCheck %s --implicit-check-not=ftensor.kernel
// RUN: not fuse-opt %s --ftensor-fuse-kernels=disable=magic 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: error: no family of rules is 'magic'

!v = tensor<8xf32>

func.func private @declared(!v) -> !v

// CHECK-LABEL: @dense_with_bias
// CHECK: ftensor.kernel dense
// CHECK: fgraph.add
// CHECK: outs({{.*}}fuse.rule = "DenseEpilogue"
func.func @dense_with_bias(%x: !v, %w: tensor<8x8xf32>, %bias: !v) -> !v {
  %empty = tensor.empty() : !v
  %0 = ftensor.kernel dense loops [8, 8] over [1]
    prologue(%a = %x[d1] : !v, %b = %w[d0, d1] : tensor<8x8xf32>) { ftensor.yield %a, %b : f32, f32 }
    epilogue(%sum: f32) { ftensor.yield %sum : f32 }
    outs(%empty[d0] : !v)
  %1 = ftensor.kernel map loops [8]
    epilogue(%a = %0[d0] : !v, %b = %bias[d0] : !v) {
      %y = fgraph.add %a, %b : f32
      ftensor.yield %y : f32
    }
    outs(%empty[d0] : !v)
  return %1 : !v
}

// CHECK-LABEL: @in_two_blocks
// CHECK: ftensor.kernel map
// CHECK: ^bb1
// CHECK: ftensor.kernel map
func.func @in_two_blocks(%x: !v, %c: i1) -> !v {
  %empty = tensor.empty() : !v
  %0 = ftensor.kernel map loops [8] epilogue(%a = %x[d0] : !v) {
    %y = fgraph.exp %a : f32
    ftensor.yield %y : f32
  } outs(%empty[d0] : !v)
  cf.cond_br %c, ^negate, ^keep
^negate:
  %1 = ftensor.kernel map loops [8] epilogue(%a = %0[d0] : !v) {
    %y = fgraph.neg %a : f32
    ftensor.yield %y : f32
  } outs(%empty[d0] : !v)
  return %1 : !v
^keep:
  return %0 : !v
}

// The view makes other numbers of the same bytes.
// CHECK-LABEL: @reinterpreted
// CHECK-COUNT-2: ftensor.kernel map
func.func @reinterpreted(%x: !v) -> !v {
  %bytes = tensor.empty() : tensor<8xui8>
  %0 = ftensor.kernel map loops [8] epilogue(%a = %x[d0] : !v) {
    %y = fgraph.cast %a : f32 -> ui8
    ftensor.yield %y : ui8
  } outs(%bytes[d0] : tensor<8xui8>)
  %signed = ftensor.view %0 [8] : tensor<8xui8> to tensor<8xi8>
  %empty = tensor.empty() : !v
  %1 = ftensor.kernel map loops [8] epilogue(%a = %signed[d0] : tensor<8xi8>) {
    %y = fgraph.cast %a : i8 -> f32
    ftensor.yield %y : f32
  } outs(%empty[d0] : !v)
  return %1 : !v
}
