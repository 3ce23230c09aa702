add_fuse_library(FuseConversion
  GraphToTensor/GraphToTensor.cpp
  TensorToLinalg/Attention.cpp
  TensorToLinalg/Contraction.cpp
  TensorToLinalg/KernelFunction.cpp
  TensorToLinalg/KernelLowering.cpp
  TensorToLinalg/Scalars.cpp
  TensorToLinalg/StandaloneOps.cpp
  TensorToLinalg/TensorToLinalg.cpp
  TensorToLinalg/Windows.cpp
  TensorToLLVM/CallingConvention.cpp
  TensorToLLVM/TensorToLLVM.cpp

  LINK_LIBS
  FuseCodegen
  FuseGraphTransforms
  FuseTensorDialect
  )
