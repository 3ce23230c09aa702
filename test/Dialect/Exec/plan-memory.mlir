// RUN: fuse-opt %s --split-input-file --verify-diagnostics --fuse-plan-memory \
// RUN:   | FileCheck %s --implicit-check-not=memref.alloc

!t = memref<100xf32>
func.func private @step(%in: !t, %out: !t, %task: index, %scratch: memref<?xi8>)
    attributes {fexec.task} {
  return
}

// Three intermediates in a chain need two slots, each rounded up to 448 bytes.
// CHECK-LABEL: func @chain(%arg0: memref<100xf32>) attributes {fexec.entry} {
// CHECK: %[[OUT:.*]] = fexec.output 0 [%c100]
// CHECK: %[[SPACE:.*]] = fexec.workspace %c896 scratch %c64
// CHECK: %[[A:.*]] = memref.view %[[SPACE]][%c0]
// CHECK: %[[B:.*]] = memref.view %[[SPACE]][%c448]
// CHECK: %[[Y:.*]] = memref.view %[[OUT]][%c0]
// CHECK: launch @step(%arg0, %[[A]])
// CHECK: launch @step(%[[A]], %[[B]])
// CHECK: launch @step(%[[B]], %[[A]])
// CHECK: launch @step(%[[A]], %[[Y]])
func.func @chain(%x: !t) -> !t attributes {fexec.entry} {
  %one = arith.constant 1 : index
  %some = arith.constant 64 : index
  %a = memref.alloc() : !t
  %b = memref.alloc() : !t
  %c = memref.alloc() : !t
  %y = memref.alloc() : !t
  fexec.launch @step(%x, %a) tasks %one scratch %one flops %one bytes %one : !t, !t
  fexec.launch @step(%a, %b) tasks %one scratch %some flops %one bytes %one : !t, !t
  fexec.launch @step(%b, %c) tasks %one scratch %one flops %one bytes %one : !t, !t
  fexec.launch @step(%c, %y) tasks %one scratch %one flops %one bytes %one : !t, !t
  return %y : !t
}

// -----

// A copy keeps both of its buffers alive.
// CHECK-LABEL: func @copy
// CHECK: fexec.workspace %c128
func.func @copy(%x: memref<4xf32>) attributes {fexec.entry} {
  %a = memref.alloc() : memref<4xf32>
  %b = memref.alloc() : memref<4xf32>
  fexec.invoke plan "p" run "r" (%a) : memref<4xf32>
  memref.copy %a, %b : memref<4xf32> to memref<4xf32>
  fexec.invoke plan "p" run "r" (%b) : memref<4xf32>
  return
}

// -----

// CHECK-LABEL: func @no_entry
// CHECK-NEXT: cf.br
func.func @no_entry(%a: tensor<?xf32>) -> tensor<?xf32> {
  cf.br ^next
^next:
  return %a : tensor<?xf32>
}

// -----

// expected-error @below {{has tensors: run fuse-bufferize first}}
func.func @tensors(%a: tensor<?xf32>) attributes {fexec.entry} {
  return
}

// -----

// expected-error @below {{an entry must be one block that returns}}
func.func @two_blocks() attributes {fexec.entry} {
  cf.br ^next
^next:
  return
}

// -----

func.func @loop() attributes {fexec.entry} {
  // expected-error @below {{an entry's control flow is scf.if, scf.for and scf.while}}
  affine.for %i = 0 to 4 {}
  return
}

// -----

func.func private @unknown() -> memref<f32>
func.func @alias() attributes {fexec.entry} {
  // expected-error @below {{hides the lifetime of a buffer from the plan}}
  %any = func.call @unknown() : () -> memref<f32>
  return
}

// -----

// CHECK-LABEL: func @computed_size
// CHECK: %[[N:.+]] = arith.index_cast
// CHECK: %[[BYTES:.+]] = arith.muli %[[N]], %c4
// CHECK: fexec.reserve %[[BYTES]] in 0
// CHECK: fexec.hand_over 0 from 0 [%[[N]]]
func.func @computed_size() -> memref<?xf32> attributes {fexec.entry} {
  %size = memref.alloc() : memref<i64>
  fexec.invoke plan "p" run "r" (%size) : memref<i64>
  %loaded = memref.load %size[] : memref<i64>
  %n = arith.index_cast %loaded : i64 to index
  %y = memref.alloc(%n) : memref<?xf32>
  return %y : memref<?xf32>
}

// -----

// Both branches have a temporary and a result, in the same two slots.
// CHECK-LABEL: func @branches
// CHECK: fexec.workspace %c128
!t = memref<16xf32>
func.func @branches(%flag: memref<i1>) attributes {fexec.entry} {
  %taken = memref.load %flag[] : memref<i1>
  %y = scf.if %taken -> !t {
    %a = memref.alloc() : !t
    %b = memref.alloc() : !t
    fexec.invoke plan "p" run "first" (%a, %b) : !t, !t
    scf.yield %b : !t
  } else {
    %a = memref.alloc() : !t
    %b = memref.alloc() : !t
    fexec.invoke plan "p" run "second" (%a, %b) : !t, !t
    scf.yield %b : !t
  }
  fexec.invoke plan "p" run "r" (%y) : !t
  return
}

// -----

// One slot for what every iteration reads, one for a temporary, and two that
// the carried tensor alternates between.
// CHECK-LABEL: func @carried
// CHECK: %[[SPACE:.+]] = fexec.workspace %c256
// CHECK: iter_args(%[[OLD:.+]] = %arg0)
// CHECK: %[[HELD:.+]] = memref.extract_aligned_pointer_as_index %[[OLD]]
// CHECK: %[[IS_HELD:.+]] = arith.cmpi eq, %[[HELD]]
// CHECK: %[[OFFSET:.+]] = arith.select %[[IS_HELD]]
// CHECK: memref.view %[[SPACE]][%[[OFFSET]]]
!t = memref<16xf32>
func.func @carried(%x: !t) attributes {fexec.entry} {
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %outer = memref.alloc() : !t
  %y = scf.for %i = %c1 to %c9 step %c1 iter_args(%old = %x) -> !t {
    %a = memref.alloc() : !t
    fexec.invoke plan "p" run "r" (%outer, %a) : !t, !t
    %new = memref.alloc() : !t
    fexec.invoke plan "p" run "r" (%old, %a, %new) : !t, !t, !t
    scf.yield %new : !t
  }
  fexec.invoke plan "p" run "r" (%y) : !t
  return
}

// -----

// A region that may not run has its share of the workspace only up to the size
// of an input.
// CHECK-LABEL: func @bounded
// CHECK: %[[SPACE:.+]] = fexec.workspace
// CHECK: scf.if
// CHECK: memref.view %[[SPACE]]{{.*}} to memref<?x4xf32>
// CHECK: %[[BLOCK:.+]] = fexec.reserve
// CHECK: memref.view %[[BLOCK]]{{.*}} to memref<?x?xf32>
func.func @bounded(%x: memref<?xf32>, %flag: memref<i1>) attributes {fexec.entry} {
  %taken = memref.load %flag[] : memref<i1>
  scf.if %taken {
    %c0 = arith.constant 0 : index
    %n = memref.dim %x, %c0 : memref<?xf32>
    %rows = memref.alloc(%n) : memref<?x4xf32>
    %square = memref.alloc(%n, %n) : memref<?x?xf32>
    fexec.invoke plan "p" run "r" (%rows, %square) : memref<?x4xf32>, memref<?x?xf32>
  }
  return
}

// -----

func.func @returns_input(%x: memref<f32>) -> memref<f32> attributes {fexec.entry} {
  // expected-error @below {{result 0 has no buffer of its own}}
  return %x : memref<f32>
}

// -----

// CHECK-LABEL: func @result_of_branches
// CHECK: %[[OUTPUT:.+]] = fexec.output 0
// CHECK-COUNT-2: memref.view %[[OUTPUT]]
!t = memref<16xf32>
func.func @result_of_branches(%flag: memref<i1>) -> !t attributes {fexec.entry} {
  %taken = memref.load %flag[] : memref<i1>
  %y = scf.if %taken -> !t {
    %a = memref.alloc() : !t
    fexec.invoke plan "p" run "first" (%a) : !t
    scf.yield %a : !t
  } else {
    %b = memref.alloc() : !t
    fexec.invoke plan "p" run "second" (%b) : !t
    scf.yield %b : !t
  }
  return %y : !t
}
