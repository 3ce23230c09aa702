// RUN: fuse-opt %s --split-input-file --verify-diagnostics --fuse-transformer-pipeline
// RUN: fuse-opt %s --split-input-file --verify-diagnostics --fuse-check-limits

// expected-error @+1 {{'tensor<4611686018427387904x4xf32>' has more than 1099511627776 elements}}
func.func @input(%x: tensor<4611686018427387904x4xf32>) -> tensor<4611686018427387904x4xf32> {
  return %x : tensor<4611686018427387904x4xf32>
}

// -----

func.func @result(%x: tensor<4294967296x1xf32>, %y: tensor<4294967296xf32>) -> tensor<f32> {
  // expected-error @+1 {{has more than 1099511627776 elements}}
  %0 = fgraph.add %x, %y
      : (tensor<4294967296x1xf32>, tensor<4294967296xf32>) -> tensor<4294967296x4294967296xf32>
  %1 = fgraph.sum %0 axes [0, 1] : tensor<4294967296x4294967296xf32> -> tensor<f32>
  return %1 : tensor<f32>
}

// -----

!deep = tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>

// expected-error @+1 {{rank 65 is above the limit of 64}}
func.func @rank(%x: !deep) -> !deep {
  return %x : !deep
}

// -----

func.func @axis(%x: tensor<?xf32>) -> tensor<?xf32> {
  %axis = arith.constant 5 : index
  // expected-error @+1 {{'tensor<?xf32>' has no axis 5}}
  %size = tensor.dim %x, %axis : tensor<?xf32>
  %0 = fgraph.reshape %x [%size] : tensor<?xf32> -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
