// RUN: fuse-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{'ftensor.constant' takes no value}}
%0 = arith.constant {ftensor.constant = false} dense<1.0> : tensor<f32>

// -----

// expected-error @below {{'ftensor.constant' marks only tensors}}
%0 = arith.constant {ftensor.constant} 1.0 : f32

// -----

// expected-error @below {{'ftensor.constant' marks only tensors}}
func.func private @f(index {ftensor.constant})

// -----

// expected-error @below {{'ftensor.saved_bytes' must be an i64 size, or -1 if it is dynamic}}
%0 = arith.constant {ftensor.saved_bytes = -2} dense<1.0> : tensor<f32>

// -----

// expected-error @below {{'ftensor.saved_bytes' must be an i64 size}}
%0 = arith.constant {ftensor.saved_bytes = "many"} dense<1.0> : tensor<f32>

// -----

// expected-error @below {{unknown attribute "ftensor.const"}}
%0 = arith.constant {ftensor.const} dense<1.0> : tensor<f32>

// -----

// expected-error @below {{unknown attribute "ftensor.saved_bytes" on an argument}}
func.func private @f(tensor<f32> {ftensor.saved_bytes = 4})
