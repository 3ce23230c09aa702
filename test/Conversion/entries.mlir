// RUN: fuse-opt %s --split-input-file --verify-diagnostics --fuse-tensor-to-linalg | FileCheck %s

// Each public function with a body becomes an entry, and its ports are listed.
// CHECK:      fuse.entries = [#fexec.entry<name = "main", inputs = [
// CHECK-SAME:   #fexec.port<name = "x", type = tensor<?xi1>, dims = ["n"]>,
// CHECK-SAME:   #fexec.port<name = "arg1", type = tensor<f32>>], weights = <bytes = 0>>]
// CHECK:      func private @declared(){{$}}
// CHECK:      func @main(%arg0: tensor<?xi8> {{.*}} attributes {fexec.entry}
func.func private @declared()
func.func @main(%x: tensor<?xi1> {fuse.name = "x", fuse.dims = ["n"]}, %y: tensor<f32>) {
  return
}

// -----

// Scalars become tensors of rank 0, and control flow passes on storage types.
// CHECK-LABEL: func @scalars(%arg0: tensor<i8>, %arg1: tensor<i64>, %arg2: tensor<4xi8>) -> tensor<i8>
// CHECK:       %[[BYTE:.+]] = tensor.extract %arg0[]
// CHECK:       %[[FLAG:.+]] = arith.cmpi ne, %[[BYTE]]
// CHECK:       %[[CHOSEN:.+]] = scf.if %[[FLAG]] -> (tensor<4xi8>)
// CHECK:       cf.assert %{{.+}}, "arith.remui divides by 0"
// CHECK:       tensor.extract %[[CHOSEN]]
// CHECK:       tensor.insert %{{.+}} into %{{.+}}[] : tensor<i8>
func.func @scalars(%flag: i1, %n: index, %x: tensor<4xi1>) -> i1 {
  %chosen = scf.if %flag -> tensor<4xi1> {
    scf.yield %x : tensor<4xi1>
  } else {
    %none = arith.constant dense<false> : tensor<4xi1>
    scf.yield %none : tensor<4xi1>
  }
  %three = arith.constant 3 : index
  %i = arith.remui %three, %n : index
  %y = tensor.extract %chosen[%i] : tensor<4xi1>
  return %y : i1
}

// -----

// expected-error @below {{Fuse cannot compile a function with branches}}
func.func @main() {
  cf.br ^next
^next:
  return
}

// -----

// expected-error @below {{no kernel of its own writes result 0}}
func.func @main() -> tensor<4xf32> {
  %unwritten = tensor.empty() : tensor<4xf32>
  return %unwritten : tensor<4xf32>
}
