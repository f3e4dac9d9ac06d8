# Compiles each folder of a target as one unit. Its files then share their headers and template
# instantiations, which makes a full build and clang-tidy several times faster. So names in the
# anonymous namespaces of one folder must differ. Files with flags of their own stay apart.
option(EINLOOM_UNITY "Compile each folder as one unit" ON)

function(einloom_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${EINLOOM_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
