# libFuzzer targets for the parsers. They need Clang, so `make fuzz` builds this folder on its own,
# with only the sources that the parsers need.
cmake_minimum_required(VERSION 3.22)
project(einloom_fuzz LANGUAGES CXX)

if(NOT PROJECT_IS_TOP_LEVEL)
  # Never built: this only tells the linter how to compile them.
  file(GLOB fuzz_sources CONFIGURE_DEPENDS *.cpp)
  add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
  target_link_libraries(fuzz_targets PRIVATE einloom fmt::fmt)
  return()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
include(../cmake/dependencies.cmake)
add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined
  -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=fuzzer,address,undefined)

set(sources
  base/array base/dtype base/extents base/memory base/shape base/system_limits
  io/boxes io/checkpoint_index io/file io/reader io/safetensors_header
  ops/einsum/equation ops/einsum/partial_shape ops/einsum/resolve shard/layout_rules)
list(TRANSFORM sources REPLACE ".+" "../src/einloom/\\0.cpp")
add_library(parsers STATIC entry.cpp ${sources})
target_include_directories(parsers PUBLIC ../src)
target_link_libraries(parsers PUBLIC fmt::fmt nlohmann_json::nlohmann_json XXH3::XXH3)

foreach(target equation shape layout_rules safetensors checkpoint_index)
  add_executable(${target} ${target}.cpp)
  target_link_libraries(${target} PRIVATE parsers)
endforeach()
