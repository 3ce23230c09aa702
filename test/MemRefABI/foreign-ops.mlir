// Ops that Fuse leaves are lowered afterwards, between graphs that it compiles.

// RUN: fuse-opt %s --fuse-transformer-pipeline=abi=memref -o %t
// RUN: FileCheck %s --check-prefix=LEFT < %t
// RUN: mlir-opt %t --pass-pipeline='builtin.module(func.func(tosa-to-linalg), \
// RUN:   one-shot-bufferize{bufferize-function-boundaries},convert-linalg-to-loops,convert-math-to-libm,%lower_the_rest)' \
// RUN:   | %run_main | FileCheck %s

func.func private @printMemrefF32(tensor<*xf32>)

// LEFT-LABEL: func.func @layer(
// LEFT: call @layer_graph_0
// LEFT: tosa.reduce_product
// LEFT: call @layer_graph_1
func.func @layer(%x: tensor<2x3xf32>) -> tensor<2x1xf32> attributes {no_inline} {
  %twice = arith.addf %x, %x : tensor<2x3xf32>
  %product = tosa.reduce_product %twice {axis = 1 : i32} : (tensor<2x3xf32>) -> tensor<2x1xf32>
  %y = arith.negf %product : tensor<2x1xf32>
  return %y : tensor<2x1xf32>
}

// The kernel and the host each call erf in libm.
func.func @both(%x: tensor<1xf64>, %s: f64) -> f64 attributes {no_inline} {
  %c0 = arith.constant 0 : index
  %y = math.erf %x : tensor<1xf64>
  %first = tensor.extract %y[%c0] : tensor<1xf64>
  %second = math.erf %s : f64
  %sum = arith.addf %first, %second : f64
  return %sum : f64
}

func.func private @printF64(f64)

func.func @main() {
  %x = arith.constant dense<[[1.0, 2.0, 3.0], [0.5, -1.0, 4.0]]> : tensor<2x3xf32>
  %y = call @layer(%x) : (tensor<2x3xf32>) -> tensor<2x1xf32>
  %unranked = tensor.cast %y : tensor<2x1xf32> to tensor<*xf32>
  // CHECK: {{\[}}[-48],
  // CHECK-NEXT: [16]]
  call @printMemrefF32(%unranked) : (tensor<*xf32>) -> ()
  %one = arith.constant dense<1.0> : tensor<1xf64>
  %half = arith.constant 0.5 : f64
  %sum = call @both(%one, %half) : (tensor<1xf64>, f64) -> f64
  // CHECK: 1.3632
  call @printF64(%sum) : (f64) -> ()
  return
}
