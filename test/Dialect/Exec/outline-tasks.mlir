// RUN: fuse-opt %s --split-input-file --verify-diagnostics --fuse-outline-tasks | fuse-opt --split-input-file --canonicalize | FileCheck %s

// A small temporary goes to the stack, and a large one to the scratch.
// CHECK-LABEL: func private @fill(%arg0: memref<20xf32>,
// CHECK-SAME:    %[[TASK:.*]]: index, %[[SCRATCH:.*]]: memref<?xi8>) attributes {fexec.task}
// CHECK:         memref.alloca() {alignment = 64 : i64} : memref<4xf32>
// CHECK:         memref.view %[[SCRATCH]][%c0][] : memref<?xi8> to memref<2000xf32>
// CHECK:         arith.muli %[[TASK]], %c8
// CHECK-NOT:     scf.forall
// CHECK-LABEL: func @main
// CHECK:         fexec.launch @fill(%arg0) tasks %c3 scratch %c8000 flops %c20 bytes %c80
// CHECK-NEXT:    return %arg0
!t = memref<20xf32>
func.func private @fill(%y: !t) -> !t attributes {fexec.kernel = #fexec.work<() -> (20, 80)>} {
  %c0 = arith.constant 0 : index
  %small = memref.alloc() : memref<4xf32>
  %large = memref.alloc() : memref<2000xf32>
  scf.forall (%i) = (0) to (20) step (8) {
    %a = memref.load %small[%c0] : memref<4xf32>
    %b = memref.load %large[%i] : memref<2000xf32>
    %sum = arith.addf %a, %b : f32
    memref.store %sum, %y[%i] : !t
  }
  return %y : !t
}
func.func @main(%y: !t) -> !t attributes {fexec.entry} {
  %result = call @fill(%y) : (!t) -> !t
  return %result : !t
}

// -----

// Where the size is known, so are the variant, its tasks and its scratch.
// CHECK-LABEL: func @known_sizes
// CHECK:         launch @fill_variant0, @fill_variant1(%c4, %arg0) choice %c0 tasks %c1 scratch %c64
// CHECK:         launch @fill_variant0, @fill_variant1(%c5, %arg0) choice %c1 tasks %c3 scratch %c0
!t = memref<?xf32>
func.func private @fill(%n: index, %y: !t) attributes {fexec.kernel = #fexec.work<()[n] -> (0, n)>} {
  %c4 = arith.constant 4 : index
  %one = arith.constant 1.0 : f32
  %temporary = memref.alloc(%n) : !t
  %isFew = arith.cmpi sle, %n, %c4 : index
  scf.if %isFew {
    linalg.copy ins(%temporary : !t) outs(%y : !t)
  } else {
    scf.forall (%i) = (0) to (%n) step (2) {
      memref.store %one, %y[%i] : !t
    }
  }
  return
}
func.func @known_sizes(%y: !t) attributes {fexec.entry} {
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  call @fill(%c4, %y) : (index, !t) -> ()
  call @fill(%c5, %y) : (index, !t) -> ()
  return
}

// -----

// expected-error @below {{the variants of a kernel write a result to different arguments}}
func.func private @either(%n: index, %a: memref<f32>, %b: memref<f32>) -> memref<f32>
    attributes {fexec.kernel = #fexec.work<() -> (0, 0)>} {
  %c0 = arith.constant 0 : index
  %isEmpty = arith.cmpi eq, %n, %c0 : index
  %result = scf.if %isEmpty -> memref<f32> {
    scf.yield %a : memref<f32>
  } else {
    scf.yield %b : memref<f32>
  }
  return %result : memref<f32>
}

// -----

// expected-error @below {{a kernel must be one block that returns}}
func.func private @branches() attributes {fexec.kernel = #fexec.work<() -> (0, 0)>} {
  cf.br ^next
^next:
  return
}

// -----

// expected-error @below {{has tensors: run fuse-bufferize first}}
func.func private @tensors(%x: tensor<f32>) attributes {fexec.kernel = #fexec.work<() -> (0, 0)>} {
  return
}

// -----

// expected-error @below {{a kernel does not write its result in place}}
func.func private @allocates() -> memref<f32> attributes {fexec.kernel = #fexec.work<() -> (0, 0)>} {
  %new = memref.alloc() : memref<f32>
  return %new : memref<f32>
}

// -----

func.func private @indices() attributes {fexec.kernel = #fexec.work<() -> (0, 0)>} {
  // expected-error @below {{only a row-major buffer of numbers can be placed}}
  %new = memref.alloc() : memref<4xindex>
  return
}

// -----

func.func private @unbounded(%size: memref<index>) attributes {fexec.kernel = #fexec.work<() -> (0, 0)>} {
  %n = memref.load %size[] : memref<index>
  // expected-error @below {{a kernel has a temporary of unbounded size}}
  %new = memref.alloc(%n) : memref<?xf32>
  return
}

// -----

func.func private @outside(%y: memref<f32>) attributes {fexec.kernel = #fexec.work<() -> (0, 0)>} {
  %one = arith.constant 1.0 : f32
  // expected-error @below {{a kernel has work outside its parallel loop}}
  memref.store %one, %y[] : memref<f32>
  scf.forall (%i) in (4) {}
  return
}

// -----

// expected-error @below {{the number of a kernel's tasks is not known before it runs}}
func.func private @loaded(%size: memref<index>) attributes {fexec.kernel = #fexec.work<() -> (0, 0)>} {
  %n = memref.load %size[] : memref<index>
  scf.forall (%i) in (%n) {}
  return
}
func.func @main(%size: memref<index>) attributes {fexec.entry} {
  call @loaded(%size) : (memref<index>) -> ()
  return
}

// -----

func.func private @nothing() attributes {fexec.kernel = #fexec.work<() -> (0, 0)>} {
  return
}
func.func @no_entry() {
  // expected-error @below {{only an entry may call a kernel}}
  call @nothing() : () -> ()
  return
}
