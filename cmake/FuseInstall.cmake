# Installs Fuse as a relocatable tree, in two components. `Runtime` compiles and
# runs models. `Development` adds what another CMake project builds against.

include(CMakePackageConfigHelpers)

# LLVM and oneDNN stay where they were found. Everything else is relative.
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

set(FUSE_INCLUDE_DIRS ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include
  CACHE INTERNAL "Where TableGen and PDLL find Fuse's definitions")

# Installs a target in a component. Other projects know FuseX as Fuse::X, from
# find_package and from add_subdirectory.
function(install_fuse_target target component)
  string(REGEX REPLACE "^Fuse" "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "EXECUTABLE")
    add_executable(Fuse::${name} ALIAS ${target})
  else()
    add_library(Fuse::${name} ALIAS ${target})
    target_include_directories(${target} INTERFACE
      $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
  endif()
  install(TARGETS ${target} EXPORT FuseTargets
    RUNTIME DESTINATION bin COMPONENT ${component}
    LIBRARY DESTINATION lib COMPONENT ${component}
    ARCHIVE DESTINATION lib COMPONENT ${component})
endfunction()

# Installs a static library whose headers include MLIR's.
function(install_fuse_mlir_library target)
  install_fuse_target(${target} Development)
  target_compile_features(${target} INTERFACE cxx_std_17)
  # The installed package takes MLIR's folders from the MLIR that it finds.
  foreach(folder ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/include)
    target_include_directories(${target} SYSTEM INTERFACE $<BUILD_INTERFACE:${folder}>)
  endforeach()
  get_target_property(name ${target} EXPORT_NAME)
  set_property(GLOBAL APPEND PROPERTY FUSE_MLIR_LIBRARIES Fuse::${name})
endfunction()

# Installs the headers and the package, once every target is defined.
function(install_fuse_package)
  install(DIRECTORY include/Fuse-c DESTINATION include COMPONENT Runtime)
  install(DIRECTORY include/Fuse/Runtime DESTINATION include/Fuse COMPONENT Runtime)
  install(DIRECTORY include/Fuse ${PROJECT_BINARY_DIR}/include/Fuse
    DESTINATION include COMPONENT Development
    FILES_MATCHING REGEX "\\.(h|h\\.inc|td|pdll)$" PATTERN CMakeFiles EXCLUDE)

  get_property(FUSE_MLIR_LIBRARIES GLOBAL PROPERTY FUSE_MLIR_LIBRARIES)
  if(TARGET FuseOneDNN)
    get_target_property(library FuseOneDNN IMPORTED_LOCATION)
    cmake_path(GET library PARENT_PATH FUSE_ONEDNN_FOLDER)
  endif()
  set(folder lib/cmake/Fuse)
  set(config ${PROJECT_BINARY_DIR}/package/FuseConfig)
  configure_package_config_file(cmake/FuseConfig.cmake.in ${config}.cmake
    INSTALL_DESTINATION ${folder})
  write_basic_package_version_file(${config}Version.cmake
    COMPATIBILITY SameMinorVersion)
  install(FILES ${config}.cmake ${config}Version.cmake
    DESTINATION ${folder} COMPONENT Development)
  install(EXPORT FuseTargets NAMESPACE Fuse::
    DESTINATION ${folder} COMPONENT Development)
endfunction()
