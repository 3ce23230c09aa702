// RUN: fuse-opt %s --split-input-file --verify-diagnostics --fuse-inline-graphs=all \
// RUN:   | FileCheck %s --implicit-check-not=@twice

// CHECK-LABEL: func.func @scalars
// CHECK-NEXT:  arith.addi
func.func @scalars(%n: i32) -> i32 {
  %0 = call @twice(%n) : (i32) -> i32
  return %0 : i32
}
func.func private @twice(%n: i32) -> i32 {
  %0 = arith.addi %n, %n : i32
  return %0 : i32
}

// -----

func.func private @printMemrefF32(tensor<*xf32>)
func.func @main(%x: tensor<4xf32>) {
  %unranked = tensor.cast %x : tensor<4xf32> to tensor<*xf32>
  // expected-error-re @below {{cannot compile the call of @printMemrefF32: {{.*}} Use abi=memref}}
  call @printMemrefF32(%unranked) : (tensor<*xf32>) -> ()
  return
}
