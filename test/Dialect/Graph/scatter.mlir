// RUN: fuse-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @valid
func.func @valid(%x: tensor<?x8xf32>, %rows: tensor<2xi64>, %all: tensor<2x8xi32>, %u: tensor<2x8xf32>) -> i64 {
  // CHECK: fgraph.scatter replace %{{.+}} axis 0 : (tensor<?x8xf32>, tensor<2xi64>, tensor<2x8xf32>) -> tensor<?x8xf32>
  %0 = fgraph.scatter replace %x, %rows, %u axis 0
      : (tensor<?x8xf32>, tensor<2xi64>, tensor<2x8xf32>) -> tensor<?x8xf32>
  // CHECK: fgraph.scatter max %{{.+}} axis 1
  %1 = fgraph.scatter max %x, %all, %u axis 1
      : (tensor<?x8xf32>, tensor<2x8xi32>, tensor<2x8xf32>) -> tensor<?x8xf32>
  // CHECK: fgraph.entropy
  %key = fgraph.entropy
  return %key : i64
}

// -----

func.func @f(%x: tensor<4x8xf32>, %i: tensor<2xi64>, %u: tensor<2x8xf32>) {
  // expected-error @+1 {{has no axis 2 (C1)}}
  %0 = fgraph.scatter add %x, %i, %u axis 2
      : (tensor<4x8xf32>, tensor<2xi64>, tensor<2x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %i: tensor<2xi64>, %u: tensor<2x8xf16>) {
  // expected-error @+1 {{differ (C2)}}
  %0 = fgraph.scatter add %x, %i, %u axis 0
      : (tensor<4x8xf32>, tensor<2xi64>, tensor<2x8xf16>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %i: tensor<2xi64>, %u: tensor<2x7xf32>) {
  // expected-error @+1 {{that do not fit 'tensor<4x8xf32>' (C2)}}
  %0 = fgraph.scatter add %x, %i, %u axis 0
      : (tensor<4x8xf32>, tensor<2xi64>, tensor<2x7xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %i: tensor<3xi64>, %u: tensor<2x8xf32>) {
  // expected-error @+1 {{that do not fit 'tensor<2x8xf32>' (C3)}}
  %0 = fgraph.scatter add %x, %i, %u axis 0
      : (tensor<4x8xf32>, tensor<3xi64>, tensor<2x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %i: tensor<2x1xi64>, %u: tensor<2x8xf32>) {
  // expected-error @+1 {{that do not fit 'tensor<2x8xf32>' (C3)}}
  %0 = fgraph.scatter add %x, %i, %u axis 0
      : (tensor<4x8xf32>, tensor<2x1xi64>, tensor<2x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xi1>, %i: tensor<2xi64>, %u: tensor<2x8xi1>) {
  // expected-error @+1 {{cannot add or multiply booleans (C4)}}
  %0 = fgraph.scatter add %x, %i, %u axis 0
      : (tensor<4x8xi1>, tensor<2xi64>, tensor<2x8xi1>) -> tensor<4x8xi1>
  return
}
