// RUN: fuse-opt %s --fuse-gather-ranges --split-input-file --verify-diagnostics | FileCheck %s --implicit-check-not=ftensor.range

func.func private @declared(memref<8xf32>)

// Each strategy's tasks keep their own extremes, and merge them at their end.
// CHECK-LABEL: @strategies
// CHECK: scf.if
// CHECK: scf.forall
// CHECK-COUNT-3: memref.alloc
// CHECK: vector.transfer_write
// CHECK: arith.maxsi
// CHECK: memref.atomic_rmw minimumf %{{.*}}, %arg3[]
// CHECK: memref.atomic_rmw maximumf %{{.*}}, %arg4[]
// CHECK: } else {
// CHECK-COUNT-3: memref.alloc
// CHECK: scf.for
// CHECK: memref.store
// CHECK: arith.maxsi
// CHECK: memref.atomic_rmw minimumf %{{.*}}, %arg3[]
// CHECK: memref.atomic_rmw maximumf %{{.*}}, %arg4[]
// CHECK: scf.yield
func.func @strategies(%many: i1, %x: f32, %y: memref<8xf32>, %low: memref<f32>, %high: memref<f32>) -> memref<8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %result = scf.if %many -> memref<8xf32> {
    scf.forall (%i) = (0) to (8) step (4) {
      %tile = vector.broadcast %x : f32 to vector<4xf32>
      vector.transfer_write %tile, %y[%i] {in_bounds = [true]} : vector<4xf32>, memref<8xf32>
    }
    scf.yield %y : memref<8xf32>
  } else {
    scf.for %i = %c0 to %c8 step %c1 {
      memref.store %x, %y[%i] : memref<8xf32>
    }
    scf.yield %y : memref<8xf32>
  }
  ftensor.range %result outs(%low, %high) : memref<8xf32>, memref<f32>
  return %result : memref<8xf32>
}

// -----

func.func @of_an_input(%x: memref<8xf32>, %low: memref<f32>, %high: memref<f32>) {
  // expected-error @below {{is the range of no result of its kernel}}
  ftensor.range %x outs(%low, %high) : memref<8xf32>, memref<f32>
  return
}

// -----

func.func private @fill(memref<8xf32>)

func.func @hidden_stores(%y: memref<8xf32>, %low: memref<f32>, %high: memref<f32>) -> memref<8xf32> {
  // expected-error @below {{writes a tensor whose range is gathered, but is no store of f32}}
  call @fill(%y) : (memref<8xf32>) -> ()
  ftensor.range %y outs(%low, %high) : memref<8xf32>, memref<f32>
  return %y : memref<8xf32>
}

// -----

func.func @on_tensors(%y: tensor<8xf32>, %start: tensor<f32>) -> tensor<f32> {
  // expected-error @below {{must be in the one block of a bufferized kernel}}
  %low, %high = ftensor.range %y outs(%start, %start) : tensor<8xf32>, tensor<f32> -> tensor<f32>, tensor<f32>
  return %low : tensor<f32>
}
