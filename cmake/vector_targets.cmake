# The Highway targets that every kernel is compiled for, one of which is chosen at run time:
# AVX-512 and AVX2 on x86, NEON on Arm, and portable code for any other processor. Each further
# target would add a whole copy of the kernels to the build.
# `HWY_NEON*2` is NEON without AES, which only newer versions of Highway have a name for.
target_compile_definitions(einloom PRIVATE
  "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_NEON*2|HWY_EMU128|HWY_SCALAR)")

# Highway compiles NEON with this extension, and its vectors cannot be members of a struct whose
# implicit constructor is compiled without. No kernel uses the instructions that it adds.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  target_compile_options(einloom PRIVATE -march=armv8-a+crypto)
endif()
