# xxHash 0.8 or newer, used as a header alone. Debian's package has no CMake files.
find_path(XXH3_INCLUDE_DIR xxhash.h)
include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(XXH3 REQUIRED_VARS XXH3_INCLUDE_DIR)
if(XXH3_FOUND AND NOT TARGET XXH3::XXH3)
  add_library(XXH3::XXH3 INTERFACE IMPORTED)
  target_include_directories(XXH3::XXH3 INTERFACE ${XXH3_INCLUDE_DIR})
endif()
