// RUN: fuse-opt %s --fuse-inline-graphs | FileCheck %s --implicit-check-not=@activation

// CHECK-LABEL: func.func @main
// CHECK-NEXT:  fgraph.relu
// CHECK-NEXT:  call @declared
// CHECK-NEXT:  call @recursive
// CHECK-NEXT:  call @branching
// CHECK-NEXT:  arith.addi
func.func @main(%x: tensor<4xf32>, %n: index) -> (tensor<4xf32>, index) {
  %0 = call @activation(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = call @declared(%0) : (tensor<4xf32>) -> tensor<4xf32>
  %2 = call @recursive(%1) : (tensor<4xf32>) -> tensor<4xf32>
  %3 = call @branching(%2) : (tensor<4xf32>) -> tensor<4xf32>
  %4 = call @twice(%n) : (index) -> index
  return %3, %4 : tensor<4xf32>, index
}

// CHECK-LABEL: func.func @no_graph
// CHECK-NEXT:  call @twice
func.func @no_graph(%n: index) -> index {
  %0 = call @twice(%n) : (index) -> index
  return %0 : index
}

func.func private @activation(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = fgraph.relu %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

func.func private @declared(tensor<4xf32>) -> tensor<4xf32>

func.func private @recursive(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = call @recursive(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

func.func private @branching(%x: tensor<4xf32>) -> tensor<4xf32> {
  cf.br ^end
^end:
  return %x : tensor<4xf32>
}

func.func private @twice(%n: index) -> index {
  %0 = arith.addi %n, %n : index
  return %0 : index
}
