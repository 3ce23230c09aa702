add_fuse_library(FuseCAPI SHARED
  Model.cpp
  State.cpp

  LINK_LIBS
  FuseDeploy
  FuseExecution
  )
if(FUSE_WHEEL)
  link_mlir_statically(FuseCAPI)
endif()

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
set_target_properties(FuseCAPI PROPERTIES
  OUTPUT_NAME Fuse
  INTERFACE_LINK_LIBRARIES ""
  LINK_DEPENDS ${exports})
target_link_options(FuseCAPI PRIVATE LINKER:--version-script=${exports})
set_property(GLOBAL APPEND PROPERTY FUSE_TOOLS FuseCAPI)
