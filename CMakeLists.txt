cmake_minimum_required(VERSION 3.22)
project(einloom VERSION 0.1.0 LANGUAGES CXX)

option(EINLOOM_PYTHON "Build the Python module" OFF)
option(EINLOOM_FFTW "Use FFTW, which is under the GPL, if it is installed" ON)
option(EINLOOM_TESTS "Build the C++ tests and examples" OFF)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/dependencies.cmake)
include(cmake/unity.cmake)
include(cmake/sanitizers.cmake)

add_library(einloom_warnings INTERFACE)
target_compile_options(einloom_warnings INTERFACE
  -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers -Wno-psabi)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/einloom/*.cpp)
include(cmake/mpi.cmake)
include(cmake/cuda.cmake)
add_library(einloom STATIC ${library_sources})
add_library(einloom::einloom ALIAS einloom)
target_compile_features(einloom PUBLIC cxx_std_20)
target_include_directories(einloom PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src> $<INSTALL_INTERFACE:include>)
target_link_libraries(einloom PRIVATE
  fmt::fmt hwy::hwy TBB::tbb $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> $<BUILD_INTERFACE:XXH3::XXH3>
  ${CMAKE_DL_LIBS}
  $<BUILD_INTERFACE:einloom_warnings>)
include(cmake/vector_targets.cmake)
# Neither flag changes a value; they let sqrt and comparisons vectorise.
target_compile_options(einloom PRIVATE -fno-math-errno -fno-trapping-math)

if(EINLOOM_FFTW)
  find_package(FFTW)
endif()
if(EINLOOM_FFTW AND FFTW_FOUND)
  set_source_files_properties(src/einloom/backend/cpu/fftw.cpp PROPERTIES
    COMPILE_DEFINITIONS EINLOOM_HAS_FFTW)
  target_include_directories(einloom PRIVATE ${FFTW_INCLUDE_DIR})
  target_link_libraries(einloom PRIVATE ${FFTW_DOUBLE_LIBRARY} ${FFTW_SINGLE_LIBRARY})
endif()

# Planning code gains nothing from -O3, and builds faster without it.
target_compile_options(einloom PRIVATE $<$<CONFIG:Release>:-O2>)
set(kernel_sources ${library_sources})
list(FILTER kernel_sources INCLUDE REGEX "/src/einloom/backend/cpu/")
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
einloom_compile_by_folder(einloom)

# An element's value must not depend on which of a fused loop's products the compiler made an FMA.
set(fused_sources ${library_sources})
list(FILTER fused_sources INCLUDE REGEX "/backend/(cpu|reference)/fused|/prim/scalar_math")
set_property(SOURCE ${fused_sources} APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)

einloom_adapt_to_sanitizers(${kernel_sources})
if(TARGET einloom_cuda)
  target_sources(einloom PRIVATE $<TARGET_OBJECTS:einloom_cuda>)
endif()
include(cmake/install.cmake)

if(EINLOOM_PYTHON)
  add_subdirectory(python)
endif()
if(EINLOOM_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(fuzz)
endif()
