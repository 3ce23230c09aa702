// RUN: fuse-opt %s --fuse-transformer-pipeline=stop-after=linalg --split-input-file --verify-diagnostics

// Only a kernel can take a range, and it writes to the bounds in place.

module attributes {fuse.stage = "partition"} {
  func.func @of_an_input(%x: tensor<8xf32>, %start: tensor<f32>) -> tensor<f32> {
    // expected-error @below {{must read a kernel that runs in each call}}
    %low, %high = ftensor.range %x outs(%start, %start) : tensor<8xf32>, tensor<f32> -> tensor<f32>, tensor<f32>
    return %low : tensor<f32>
  }
}

// -----

module attributes {fuse.stage = "partition"} {
  func.func @into_inputs(%x: tensor<8xf32>, %a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
    %empty = tensor.empty() : tensor<8xf32>
    %y = ftensor.kernel map loops [8] epilogue(%element = %x[d0] : tensor<8xf32>) {
      %0 = fgraph.neg %element : f32
      ftensor.yield %0 : f32
    } outs(%empty[d0] : tensor<8xf32>)
    // expected-error @below {{have bounds that earlier kernels make for it alone}}
    %low, %high = ftensor.range %y outs(%a, %b) : tensor<8xf32>, tensor<f32> -> tensor<f32>, tensor<f32>
    return %low : tensor<f32>
  }
}
