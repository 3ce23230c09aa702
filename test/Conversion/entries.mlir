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

// expected-error @below {{'arg0' of @main is 'f32', not a ranked tensor of numbers}}
func.func @main(%x: f32) {
  return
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
