// RUN: fuse-opt --split-input-file --verify-diagnostics %s

// expected-error @below {{(1) needs one offset, from 1 to 6 sizes, and as many strides}}
%0 = dnnl.layout [2, 3] strides [1] offset [0]

// -----

%matrix = dnnl.layout [2, 2] strides [2, 1] offset [0]
%vector = dnnl.layout [2] strides [1] offset [0]
// expected-error @below {{(1) needs layouts of one rank}}
%0 = dnnl.matmul src(%matrix) weights(%matrix) bias(%vector) dst(%matrix)

// -----

%matrix = dnnl.layout [2, 3] strides [3, 1] offset [0]
// expected-error @below {{(2) has sizes that do not fit a matrix product}}
%0 = dnnl.matmul src(%matrix) weights(%matrix) dst(%matrix)

// -----

%matrix = dnnl.layout [2, 2] strides [2, 1] offset [0]
// expected-error @below {{(3) needs at most 32 post-ops, and an operand for each binary one}}
%0 = dnnl.matmul src(%matrix) weights(%matrix) dst(%matrix) post_ops <tanh, mul>

// -----

%matrix = dnnl.layout [2, 3] strides [3, 1] offset [0]
%column = dnnl.layout [2] strides [1] offset [0]
// expected-error @below {{(1) needs a matrix, and vectors as long as its rows}}
%0 = dnnl.layer_norm data(%matrix) scale(%column) epsilon 0.5

// -----

%matrix = dnnl.layout [2, 3] strides [3, 1] offset [0]
// expected-error @below {{(1) has no axis 2}}
%0 = dnnl.softmax data(%matrix) axis 2

// -----

func.func @extra_buffer(%x: memref<6xf32>) {
  %matrix = dnnl.layout [2, 3] strides [3, 1] offset [0]
  %softmax = dnnl.softmax data(%matrix) axis 1
  // expected-error @below {{(1) needs a buffer for each operand of a primitive}}
  dnnl.execute %softmax src(%x : memref<6xf32>) scale(%x : memref<6xf32>) dst(%x : memref<6xf32>)
  return
}

// -----

func.func @strided(%x: memref<6xf32, strided<[2]>>, %y: memref<6xf32>) {
  %matrix = dnnl.layout [2, 3] strides [3, 1] offset [0]
  %softmax = dnnl.softmax data(%matrix) axis 1
  // expected-error @below {{(2) needs tensors and a result, or row-major memrefs}}
  dnnl.execute %softmax src(%x : memref<6xf32, strided<[2]>>) dst(%y : memref<6xf32>)
  return
}

// -----

func.func @overrun(%x: memref<6xf32>, %y: memref<7xf32>) {
  %matrix = dnnl.layout [2, 3] strides [3, 1] offset [1]
  %softmax = dnnl.softmax data(%matrix) axis 1
  // expected-error @below {{(3) has a layout that reaches outside of 'memref<6xf32>'}}
  dnnl.execute %softmax src(%x : memref<6xf32>) dst(%y : memref<7xf32>)
  return
}

// -----

func.func @no_stride() {
  %image = dnnl.layout [1, 5, 4] strides [20, 4, 1] offset [0]
  %weights = dnnl.layout [3, 4, 4] strides [16, 4, 1] offset [0]
  // expected-error @below {{(1) does not describe from 1 to 3 spatial axes}}
  %0 = dnnl.convolution src(%image) weights(%weights) dst(%image)
      strides [0] dilations [1] pads [1]
  return
}

// -----

func.func @groups() {
  %image = dnnl.layout [1, 5, 4] strides [20, 4, 1] offset [0]
  %weights = dnnl.layout [3, 4, 2, 2] strides [16, 4, 2, 1] offset [0]
  // expected-error @below {{(2) has sizes that do not fit a convolution}}
  %0 = dnnl.convolution src(%image) weights(%weights) dst(%image)
      strides [1] dilations [1] pads [1]
  return
}

// -----

func.func @no_residual() {
  %image = dnnl.layout [1, 5, 4] strides [20, 4, 1] offset [0]
  %weights = dnnl.layout [3, 4, 4] strides [16, 4, 1] offset [0]
  // expected-error @below {{(3) needs at most 32 post-ops}}
  %0 = dnnl.convolution src(%image) weights(%weights) dst(%image)
      strides [1] dilations [1] pads [1] post_ops <add>
  return
}

// -----

%bytes = dnnl.layout [2, 2] strides [2, 1] offset [0] of s8
%sums = dnnl.layout [2, 2] strides [2, 1] offset [0] of s32
// expected-error @below {{(4) needs floats, or a bare product of bytes in s32}}
%0 = dnnl.matmul src(%bytes) weights(%bytes) dst(%sums) post_ops <abs>

// -----

func.func @elements(%x: tensor<2x2xbf16>) -> tensor<2x2xbf16> {
  %data = dnnl.layout [2, 2] strides [2, 1] offset [0] of bf16
  %softmax = dnnl.softmax data(%data) axis 1
  // expected-error @below {{(4) cannot take 'tensor<2x2xbf16>' as bf16}}
  %y = dnnl.execute %softmax src(%x : tensor<2x2xbf16>) dst(%x : tensor<2x2xbf16>) -> tensor<2x2xbf16>
  return %y : tensor<2x2xbf16>
}
