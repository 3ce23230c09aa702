// Each numbered constraint, broken.
// RUN: fuse-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4x8xf32>, %s: f32) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{mix tensors and scalars (C1)}}
  %0 = fgraph.add %x, %s : (tensor<4x8xf32>, f32) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %y: tensor<4xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{do not broadcast (C2)}}
  %0 = fgraph.mul %x, %y : (tensor<4x8xf32>, tensor<4xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %y: tensor<8xf16>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{'f32' and 'f16' differ (C3)}}
  %0 = fgraph.sub %x, %y : (tensor<4x8xf32>, tensor<8xf16>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{incompatible with return type}}
  %0 = fgraph.add %x, %x : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<?x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{expected 2 operand types}}
  %0 = fgraph.add %x, %x : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%i: tensor<8xi32>) {
  // expected-error @+1 {{must be floating-point}}
  %0 = fgraph.exp %i : tensor<8xi32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{more than the element type (C1)}}
  %0 = fgraph.cast %x : tensor<4x8xf32> -> tensor<32xf16>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{dense resource or a file (C1)}}
  %0 = fgraph.constant sparse<[[0]], [1.0]> : tensor<2xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{static shape, not 'tensor<?xf32>' (C1)}}
  %0 = fgraph.constant #fgraph.file<"/w", offset = 0, hash = 0> : tensor<?xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{is not absolute (C2)}}
  %0 = fgraph.constant #fgraph.file<"w", offset = 0, hash = 0> : tensor<2xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{which is the result's (C1)}}
  %0 = fgraph.iota [3] : tensor<4xi64>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{the size -1 is negative (C1)}}
  %0 = fgraph.reshape %x [-1] : tensor<4x8xf32> -> tensor<32xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{overflows (C1)}}
  %0 = fgraph.broadcast %x [9223372036854775807, 4, 8] : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{number of elements (C2)}}
  %0 = fgraph.reshape %x [31] : tensor<4x8xf32> -> tensor<31xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{does not broadcast to 'tensor<8x8xf32>' (C2)}}
  %0 = fgraph.broadcast %x [8, 8] : tensor<4x8xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{no permutation}}
  %0 = fgraph.transpose %x [0, 0] : tensor<4x8xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{no permutation}}
  %0 = fgraph.transpose %x [-1, 2] : tensor<4x8xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{other than 0 (C2)}}
  %0 = fgraph.slice %x offsets [0, 0] sizes [4, 8] steps [1, 0] : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{outside axis 1}}
  %0 = fgraph.slice %x offsets [0, 6] sizes [4, 8] steps [1, -1] : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{has no axis 2 (C1)}}
  %0 = fgraph.concat %x axis 2 : (tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %y: tensor<4x7xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{along axis 0 (C2)}}
  %0 = fgraph.concat %x, %y axis 0 : (tensor<4x8xf32>, tensor<4x7xf32>) -> tensor<8x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %i: tensor<5x3xi64>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{has no axis -1 (C1)}}
  %0 = fgraph.gather %x, %i axis -1 : (tensor<4x8xf32>, tensor<5x3xi64>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %i: tensor<5x3xi64>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{do not fit}}
  %0 = fgraph.gather_elements %x, %i axis 1 : (tensor<4x8xf32>, tensor<5x3xi64>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %i: tensor<5x3xi64>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{batch axes (C1)}}
  %0 = fgraph.gather_nd %x, %i batch_dims 1 : (tensor<4x8xf32>, tensor<5x3xi64>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %i: tensor<5x3xi64>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{does not index}}
  %0 = fgraph.gather_nd %x, %i batch_dims 0 : (tensor<4x8xf32>, tensor<5x3xi64>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %w: tensor<8xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{weights with two}}
  %0 = fgraph.dense %x, %w : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{summed over (C2)}}
  %0 = fgraph.dense %x, %x : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %w: tensor<8x8xf16>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{differ (C3)}}
  %0 = fgraph.dense %x, %w : (tensor<4x8xf32>, tensor<8x8xf16>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %w: tensor<8xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{at least two axes (C1)}}
  %0 = fgraph.matmul %x, %w : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%a: tensor<2x1x1xf32>, %b: tensor<3x1x1xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{do not broadcast (C4)}}
  %0 = fgraph.matmul %a, %b : (tensor<2x1x1xf32>, tensor<3x1x1xf32>) -> tensor<3x1x1xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{do not increase (C1)}}
  %0 = fgraph.sum %x axes [1, 1] : tensor<4x8xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<0xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{is empty (C2)}}
  %0 = fgraph.arg_max %x axis 0 : tensor<0xf32> -> tensor<i64>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{cannot take 9}}
  %0:2 = fgraph.top_k %x axis 1 k 9 : tensor<4x8xf32> -> tensor<4x9xf32>, tensor<4x9xi64>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{has no axis 2 (C1)}}
  %0 = fgraph.softmax %x axis 2 : tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{has no axis 2 (C1)}}
  %0 = fgraph.cumsum %x axis 2 : tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %g: tensor<8xf16>) {
  // expected-error @+1 {{differ (C2)}}
  %0 = fgraph.rms_norm %x scale %g axis 1 epsilon 0.0 : (tensor<4x8xf32>, tensor<8xf16>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %b: tensor<2x4x8xf32>) {
  // expected-error @+1 {{(C3)}}
  %0 = fgraph.layer_norm %x shift %b axis 1 epsilon 0.0 : (tensor<4x8xf32>, tensor<2x4x8xf32>) -> tensor<4x8xf32>
  return
}
