find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(_core PRIVATE einloom einloom_warnings fmt::fmt Python::NumPy)

einloom_compile_by_folder(_core)
# NumPy's header defines `import_array` as a macro.
set_source_files_properties(bindings/array_caster.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The stubs are generated under the module's full name, so it is built inside a bare package.
set(package ${CMAKE_CURRENT_BINARY_DIR}/einloom)
file(WRITE ${package}/__init__.py "")
configure_file(einloom/_dimension.py ${package} COPYONLY)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
nanobind_add_stub(core_stub MODULE einloom._core RECURSIVE OUTPUT_PATH stubs
  OUTPUT stubs/_core/__init__.pyi PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} DEPENDS _core)

# The compiled submodules have no files, so type checkers need these for `import einloom.layers`.
foreach(name auto initializers layers learning_rate_schedules models optimize transformer)
  file(CONFIGURE OUTPUT stubs/${name}.pyi CONTENT "from einloom._core.${name} import *\n")
endforeach()

install(TARGETS _core LIBRARY DESTINATION einloom COMPONENT python)
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stubs/ DESTINATION einloom COMPONENT python)
