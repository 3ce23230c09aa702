// Valid IR that most passes do not expect.

module @empty {}

// -----

module @declarations {
  func.func private @on_tensors(tensor<?xf32>) -> tensor<?xf32>
  func.func private @on_memrefs(memref<?xf32>)
  func.func @main(%x: tensor<?xf32>, %buffer: memref<?xf32>) -> tensor<?xf32> {
    call @on_memrefs(%buffer) : (memref<?xf32>) -> ()
    %0 = call @on_tensors(%x) : (tensor<?xf32>) -> tensor<?xf32>
    return %0 : tensor<?xf32>
  }
}

// -----

module @no_ports {
  func.func @main() {
    return
  }
}

// -----

module @two_blocks {
  func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
    cf.br ^next
  ^next:
    return %x : tensor<?xf32>
  }
}

// -----

module @block_arguments {
  func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
    %0 = fgraph.exp %x : tensor<?xf32>
    cf.br ^next(%0 : tensor<?xf32>)
  ^next(%y: tensor<?xf32>):
    %1 = fgraph.softmax %y axis 0 : tensor<?xf32>
    return %1 : tensor<?xf32>
  }
}

// -----

module @no_return {
  func.func @main(%buffer: memref<4xf32>) {
    cf.br ^again
  ^again:
    %scratch = memref.alloc() : memref<4xf32>
    memref.copy %buffer, %scratch : memref<4xf32> to memref<4xf32>
    cf.br ^again
  }
}

// -----

module @recursion {
  func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
    %0 = call @helper(%x) : (tensor<4xf32>) -> tensor<4xf32>
    return %0 : tensor<4xf32>
  }
  func.func private @helper(%x: tensor<4xf32>) -> tensor<4xf32> {
    %0 = call @main(%x) : (tensor<4xf32>) -> tensor<4xf32>
    return %0 : tensor<4xf32>
  }
}

// -----

module @unranked {
  func.func @main(%x: tensor<*xf32>, %buffer: memref<*xf32>) -> (tensor<*xf32>, memref<*xf32>) {
    %0 = math.exp %x : tensor<*xf32>
    return %0, %buffer : tensor<*xf32>, memref<*xf32>
  }
}

// -----

module @scalar_ports {
  func.func @main(%x: f32, %count: index, %lanes: vector<[4]xf32>) -> (f32, index, vector<[4]xf32>) {
    %0 = fgraph.exp %x : f32
    %1 = math.exp %lanes : vector<[4]xf32>
    return %0, %count, %1 : f32, index, vector<[4]xf32>
  }
}

// -----

module @element_types {
  func.func @main(%x: tensor<4xcomplex<f32>>, %y: tensor<4xindex>, %z: tensor<4xf80>)
      -> (tensor<4xcomplex<f32>>, tensor<4xindex>, tensor<4xf80>) {
    %0 = arith.addi %y, %y : tensor<4xindex>
    %1 = math.tanh %z : tensor<4xf80>
    return %x, %0, %1 : tensor<4xcomplex<f32>>, tensor<4xindex>, tensor<4xf80>
  }
}

// -----

module @kernel_in_a_loop {
  func.func @main(%x: tensor<3x4xf32>, %count: index) -> tensor<3x4xf32> {
    %one = arith.constant 1 : index
    %result = scf.for %i = %one to %count step %one iter_args(%y = %x) -> tensor<3x4xf32> {
      %empty = tensor.empty() : tensor<3x4xf32>
      %0 = ftensor.kernel dense loops [3, 4, 4] over [2]
        prologue(%a = %y[d0, d2] : tensor<3x4xf32>, %b = %x[1, d1] : tensor<3x4xf32>) {
          ftensor.yield %a, %b : f32, f32
        }
        epilogue(%sum: f32) { ftensor.yield %sum : f32 }
        outs(%empty[d0, d1] : tensor<3x4xf32>)
      scf.yield %0 : tensor<3x4xf32>
    }
    return %result : tensor<3x4xf32>
  }
}

// -----

module @plain_linalg {
  func.func @main(%x: tensor<?x0xf32>, %w: tensor<0x?xf32>, %start: tensor<?x?xf32>) -> tensor<?x?xf32> {
    %0 = linalg.matmul ins(%x, %w : tensor<?x0xf32>, tensor<0x?xf32>) outs(%start : tensor<?x?xf32>) -> tensor<?x?xf32>
    return %0 : tensor<?x?xf32>
  }
}

// -----

module @plain_buffers {
  func.func @main(%x: memref<?x?xf32, strided<[?, ?], offset: ?>>, %count: index) -> memref<?x?xf32> {
    %result = memref.alloc(%count, %count) : memref<?x?xf32>
    scf.forall (%i) in (%count) {
      %scratch = memref.alloc(%i, %i) : memref<?x?xf32>
      linalg.copy ins(%x : memref<?x?xf32, strided<[?, ?], offset: ?>>) outs(%scratch : memref<?x?xf32>)
      memref.copy %scratch, %result : memref<?x?xf32> to memref<?x?xf32>
    }
    return %result : memref<?x?xf32>
  }
}

// -----

module @nested {
  module @inner {
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %0 = fgraph.relu %x : tensor<4xf32>
      return %0 : tensor<4xf32>
    }
  }
  %outside = fgraph.constant dense<1.0> : tensor<4xf32>
}

// -----

module @kernels_in_two_blocks {
  func.func @main(%x: tensor<4x8xf32>, %w: tensor<8x8xf32>) -> tensor<4x8xf32> {
    %empty = tensor.empty() : tensor<4x8xf32>
    %0 = ftensor.kernel dense loops [4, 8, 8] over [2]
      prologue(%a = %x[d0, d2] : tensor<4x8xf32>, %b = %w[d2, d1] : tensor<8x8xf32>) {
        ftensor.yield %a, %b : f32, f32
      }
      epilogue(%sum: f32) { ftensor.yield %sum : f32 }
      outs(%empty[d0, d1] : tensor<4x8xf32>) {fuse.backend = "onednn"}
    cf.br ^next(%0 : tensor<4x8xf32>)
  ^next(%y: tensor<4x8xf32>):
    %1 = ftensor.kernel dense loops [4, 8, 8] over [2]
      prologue(%a = %y[d0, d2] : tensor<4x8xf32>, %b = %w[d2, d1] : tensor<8x8xf32>) {
        ftensor.yield %a, %b : f32, f32
      }
      epilogue(%sum: f32) { ftensor.yield %sum : f32 }
      outs(%empty[d0, d1] : tensor<4x8xf32>) {fuse.backend = "onednn"}
    %unused = ftensor.kernel dense loops [4, 8, 8] over [2]
      prologue(%a = %0[d0, d2] : tensor<4x8xf32>, %b = %w[d2, d1] : tensor<8x8xf32>) {
        ftensor.yield %a, %b : f32, f32
      }
      epilogue(%sum: f32) { ftensor.yield %sum : f32 }
      outs(%empty[d0, d1] : tensor<4x8xf32>)
    return %1 : tensor<4x8xf32>
  }
}
