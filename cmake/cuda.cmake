# The CUDA back end takes only headers from the toolkit. It compiles its kernels with NVRTC, and
# loads NVIDIA's libraries when a GPU is first used.
set(EINLOOM_CUDA AUTO CACHE STRING "Support CUDA: ON, OFF, or AUTO for wherever it is installed")
if(EINLOOM_CUDA)
  find_program(EINLOOM_NVCC nvcc HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
  cmake_path(SET toolkit NORMALIZE "${EINLOOM_NVCC}/../..")
  set(header_hints HINTS ${CUDAToolkit_ROOT} ${toolkit} ENV CUDA_HOME /usr/local/cuda
    PATH_SUFFIXES include targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
  find_path(EINLOOM_CUDA_INCLUDE_DIR nvrtc.h ${header_hints})
endif()
set(cuda_version 0)
if(EINLOOM_CUDA AND EINLOOM_CUDA_INCLUDE_DIR)
  file(STRINGS ${EINLOOM_CUDA_INCLUDE_DIR}/cuda.h cuda_version REGEX "^#define CUDA_VERSION ")
  string(REGEX REPLACE "[^0-9]*([0-9]+)[0-9][0-9][0-9]" "\\1" cuda_version "${cuda_version}")
endif()

set(cuda_folder ${PROJECT_SOURCE_DIR}/src/einloom/backend/cuda)
if(NOT cuda_version EQUAL 13)
  if(EINLOOM_CUDA AND NOT EINLOOM_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "EINLOOM_CUDA needs the headers of CUDA 13. Set CUDAToolkit_ROOT.")
  endif()
  list(FILTER library_sources EXCLUDE REGEX "/backend/cuda/run/")
  return()
endif()
list(REMOVE_ITEM library_sources ${cuda_folder}/absent.cpp)

set(cuda_includes ${EINLOOM_CUDA_INCLUDE_DIR})
# Where libraries are looked for after the loader's path.
find_path(EINLOOM_CUDA_LIBRARY_DIR libnvrtc.so.13 HINTS ${EINLOOM_CUDA_INCLUDE_DIR}/..
  PATH_SUFFIXES lib64 lib)
set(cuda_definitions EINLOOM_CUDA_LIBRARY_DIR="${EINLOOM_CUDA_LIBRARY_DIR}")

# Generated kernels do the work of cuDNN, and the hosts that of NCCL, where these are missing.
macro(einloom_cuda_option name header source)
  find_path(EINLOOM_${name}_INCLUDE_DIR ${header} ${header_hints})
  if(EINLOOM_${name}_INCLUDE_DIR AND ${ARGN})
    list(APPEND cuda_includes ${EINLOOM_${name}_INCLUDE_DIR})
    list(APPEND cuda_definitions EINLOOM_HAS_${name})
  else()
    list(REMOVE_ITEM library_sources ${cuda_folder}/run/${source})
  endif()
endmacro()
einloom_cuda_option(NCCL nccl.h nccl.cpp ON)
einloom_cuda_option(CUDNN cudnn.h cudnn.cpp ON)
einloom_cuda_option(CUDNN_FRONTEND cudnn_frontend.h cudnn_attention.cpp EINLOOM_CUDNN_INCLUDE_DIR)
message(STATUS "CUDA back end: ${cuda_definitions}")

# Kernels include these. Those shared with the CPU lose the includes that NVRTC doesn't have.
file(GLOB kernel_headers CONFIGURE_DEPENDS ${cuda_folder}/kernels/*.cuh)
foreach(shared base/odd_rounding.h prim/random_bits.h prim/scalar_function.h prim/scalar_math.h
    prim/scalar_math.cpp)
  list(APPEND kernel_headers ${PROJECT_SOURCE_DIR}/src/einloom/${shared})
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_headers})
set(embedded_headers "")
foreach(path IN LISTS kernel_headers)
  file(READ ${path} text)
  string(REGEX REPLACE "#include (<|\"einloom/base/)[^\n]*" "" text "${text}")
  string(REGEX REPLACE ".*/(src|kernels|base)/" "" name ${path})
  string(APPEND embedded_headers "{\"${name}\", R\"kernel(${text})kernel\"},\n")
endforeach()
configure_file(cmake/kernel_headers.cpp.in cuda/kernel_headers.cpp @ONLY)

# A target of its own keeps the toolkit's headers from the rest.
set(cuda_sources ${library_sources})
list(FILTER cuda_sources INCLUDE REGEX "/backend/cuda/run/")
list(REMOVE_ITEM library_sources ${cuda_sources})
add_library(einloom_cuda OBJECT ${cuda_sources} ${PROJECT_BINARY_DIR}/cuda/kernel_headers.cpp)
target_include_directories(einloom_cuda PRIVATE src)
target_include_directories(einloom_cuda SYSTEM PRIVATE ${cuda_includes})
target_compile_definitions(einloom_cuda PRIVATE ${cuda_definitions})
target_compile_options(einloom_cuda PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(einloom_cuda PRIVATE fmt::fmt XXH3::XXH3 einloom_warnings)
einloom_compile_by_folder(einloom_cuda)
# The front end's headers are long, and their speed doesn't matter.
set_property(SOURCE ${cuda_folder}/run/cudnn_attention.cpp PROPERTY COMPILE_OPTIONS -O0)
