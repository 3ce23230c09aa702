set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name Exec)
add_fuse_tablegen_target(FuseExecPassesIncGen)
