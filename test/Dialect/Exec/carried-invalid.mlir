// The constraints on carried tensors and on insertions in place, broken.
// RUN: fuse-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{must be a list of #fexec.carried}}
module attributes {fuse.carried = [1]} {}

// -----

// expected-error @below {{(1) a carried tensor needs a known kind}}
module attributes {fuse.carried = [#fexec.carried<kind = "lost", input = 0, output = 0>]} {}

// -----

// expected-error @below {{(2) a carried tensor has a negative number}}
module attributes {fuse.carried = [#fexec.carried<kind = "flag", input = 0, sizes = [1]>]} {}

// -----

// expected-error @below {{(3) a cache needs an axis}}
module attributes {fuse.carried = [#fexec.carried<kind = "kept", input = 0, output = 0>]} {}

// -----

// expected-error @below {{must be an i64 from 0, on a tensor or memref}}
func.func private @f(index {fexec.cache = 0})

// -----

func.func @f(%x: tensor<4xf32>, %m: memref<8xf32>, %y: tensor<8xf32>, %n: index) {
  // expected-error @below {{(1) mixes tensors and memrefs}}
  ftensor.insert %x [%n] into %m offset %n strides [%n] : tensor<4xf32> into memref<8xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %m: memref<8xf32>, %y: tensor<8xf32>, %n: index) {
  // expected-error @below {{(2) needs a stride for each size}}
  ftensor.insert %m [%n] into %m offset %n strides [] : memref<8xf32> into memref<8xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %m: memref<8xf32>, %y: tensor<8xf32>, %n: index) {
  // expected-error @below {{(3) needs positions}}
  ftensor.insert %m [%n, %n] into %m offset %n strides [%n, %n] {axis = 1} : memref<8xf32> into memref<8xf32>
  return
}
