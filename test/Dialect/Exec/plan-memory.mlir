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
  // expected-error @below {{an entry has no control flow}}
  affine.for %i = 0 to 4 {}
  return
}

// -----

func.func @alias(%a: memref<f32>, %b: memref<f32>) attributes {fexec.entry} {
  %true = arith.constant true
  // expected-error @below {{hides the lifetime of a buffer from the plan}}
  %either = arith.select %true, %a, %b : memref<f32>
  return
}

// -----

func.func @computed_size() -> memref<?xf32> attributes {fexec.entry} {
  %size = memref.alloc() : memref<i64>
  fexec.invoke plan "p" run "r" (%size) : memref<i64>
  // expected-error @below {{gives a value that is not known before the call}}
  %loaded = memref.load %size[] : memref<i64>
  %n = arith.index_cast %loaded : i64 to index
  %y = memref.alloc(%n) : memref<?xf32>
  return %y : memref<?xf32>
}

// -----

func.func @returns_input(%x: memref<f32>) -> memref<f32> attributes {fexec.entry} {
  // expected-error @below {{result 0 has no buffer of its own}}
  return %x : memref<f32>
}
