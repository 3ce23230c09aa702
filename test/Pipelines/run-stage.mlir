// RUN: fuse-opt %s --split-input-file --fuse-run-stage='stage=fuse passes=builtin.module(symbol-dce)' | FileCheck %s
// RUN: not fuse-opt %s --fuse-run-stage=stage=bake 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: the option 'stage' must be one of normalize, fuse, partition

// CHECK:      module @fresh attributes {fuse.stage = "fuse"}
// CHECK-NEXT: }
module @fresh {
  func.func private @unused()
}

// -----

// CHECK:      module @earlier attributes {fuse.stage = "fuse"}
// CHECK-NEXT: }
module @earlier attributes {fuse.stage = "normalize"} {
  func.func private @unused()
}

// -----

// CHECK:      module @same attributes {fuse.stage = "fuse"}
// CHECK-NEXT: @unused
module @same attributes {fuse.stage = "fuse"} {
  func.func private @unused()
}

// -----

// CHECK:      module @later attributes {fuse.stage = "partition"}
// CHECK-NEXT: @unused
module @later attributes {fuse.stage = "partition"} {
  func.func private @unused()
}
