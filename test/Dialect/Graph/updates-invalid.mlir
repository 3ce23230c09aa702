// The constraints of insert and append, broken.
// RUN: fuse-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<2x3xf32>, %y: tensor<2x8xf32>) {
  // expected-error @below {{an offset for each axis (C1)}}
  %0 = fgraph.insert %x [0, 1] into %y offsets [0] : tensor<2x3xf32> into tensor<2x8xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %y: tensor<2x8xf32>) {
  // expected-error @below {{(C2)}}
  %0 = fgraph.insert %x [1, 1] into %y offsets [0, 0] : tensor<2x3xf32> into tensor<2x8xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %y: tensor<2x8xf32>) {
  // expected-error @below {{outside axis 1}}
  %0 = fgraph.insert %x [0, 1] into %y offsets [0, 6] : tensor<2x3xf32> into tensor<2x8xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %y: tensor<2x8xf32>, %p: tensor<2x4xi64>) {
  // expected-error @below {{(C4)}}
  %0 = fgraph.insert %x [0, 1] into %y offsets [0, 0] at %p axis 1 : tensor<2x3xf32> into tensor<2x8xf32> at tensor<2x4xi64>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %y: tensor<2x8xf32>, %s: tensor<2xi64>, %n: index) {
  // expected-error @below {{after its rows (C1)}}
  // expected-error @below {{failed to infer}}
  %0 = "fgraph.append"(%y, %x, %s, %n) <{axis = 0}> : (tensor<2x8xf32>, tensor<2x3xf32>, tensor<2xi64>, index) -> tensor<2x?xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %y: tensor<2x8xf32>, %s: tensor<3xi64>, %n: index) {
  // expected-error @below {{(C2)}}
  // expected-error @below {{failed to infer}}
  %0 = "fgraph.append"(%y, %x, %s, %n) <{axis = 1}> : (tensor<2x8xf32>, tensor<2x3xf32>, tensor<3xi64>, index) -> tensor<2x?xf32>
  return
}
