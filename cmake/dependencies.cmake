# Finds a library, or stops with the names of the packages that provide it.
macro(einloom_require package debian_name conda_name)
  find_package(${package} QUIET)
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR
      "Einloom needs the library ${package}.\n"
      "  Debian or Ubuntu: sudo apt-get install ${debian_name}\n"
      "  conda-forge:      conda install -c conda-forge ${conda_name}\n")
  endif()
endmacro()

einloom_require(fmt libfmt-dev fmt)
if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)  # Keeps fmt::format in <fmt/core.h>.
endif()
einloom_require(hwy libhwy-dev libhwy)
einloom_require(TBB libtbb-dev tbb-devel)
einloom_require(nlohmann_json nlohmann-json3-dev nlohmann_json)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
einloom_require(XXH3 libxxhash-dev xxhash)
if(EINLOOM_TESTS)
  einloom_require(GTest "libgtest-dev libgmock-dev" "gtest gmock")
  einloom_require(ZLIB zlib1g-dev zlib)
endif()
