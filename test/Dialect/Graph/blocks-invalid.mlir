// Each constraint of fgraph.dequantize_blocks, broken.
// RUN: fuse-opt %s --split-input-file --verify-diagnostics

func.func @f(%b: tensor<?x8xui8>, %s: tensor<4x1xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{(C1)}}
  %0 = fgraph.dequantize_blocks %b, %s bits 4 block 16 axis 1 columns 16
      : (tensor<?x8xui8>, tensor<4x1xf32>) -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%b: tensor<4x8xui8>, %s: tensor<4x1xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{cannot take fields of 3 bits in blocks of 16 along axis 1 (C2)}}
  %0 = fgraph.dequantize_blocks %b, %s bits 3 block 16 axis 1 columns 16
      : (tensor<4x8xui8>, tensor<4x1xf32>) -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%b: tensor<4x7xui8>, %s: tensor<4x1xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{cannot hold 16 fields (C3)}}
  %0 = fgraph.dequantize_blocks %b, %s bits 4 block 16 axis 1 columns 16
      : (tensor<4x7xui8>, tensor<4x1xf32>) -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%b: tensor<4x8xui8>, %s: tensor<4x2xf32>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{(C4)}}
  %0 = fgraph.dequantize_blocks %b, %s bits 4 block 16 axis 1 columns 16
      : (tensor<4x8xui8>, tensor<4x2xf32>) -> tensor<4x16xf32>
  return
}

// -----

func.func @f(%b: tensor<4x8xui8>, %s: tensor<4x1xf32>, %z: tensor<4x1xi8>) {
  // expected-error @+2 {{failed to infer}}
  // expected-error @+1 {{(C5)}}
  %0 = fgraph.dequantize_blocks %b, %s, %z bits 4 block 16 axis 1 columns 16
      : (tensor<4x8xui8>, tensor<4x1xf32>, tensor<4x1xi8>) -> tensor<4x16xf32>
  return
}
