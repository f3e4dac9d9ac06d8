file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp)
if(NOT TARGET einloom_cuda)
  list(FILTER test_sources EXCLUDE REGEX toolkit_test)
endif()
add_executable(einloom_tests ${test_sources})
target_include_directories(einloom_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
if(TARGET einloom_cuda)
  target_include_directories(einloom_tests SYSTEM PRIVATE ${EINLOOM_CUDA_INCLUDE_DIR})
endif()
target_link_libraries(einloom_tests PRIVATE
  einloom einloom_warnings fmt::fmt hwy::hwy GTest::gmock GTest::gtest_main)
# Test code builds several times faster unoptimised.
target_compile_options(einloom_tests PRIVATE -O0)
add_test(NAME einloom_tests COMMAND einloom_tests)

# tests/python/test_mpi.py starts these under a launcher.
if(MPI_FOUND)
  add_executable(own_communicator comm/own_communicator.cpp)
  target_link_libraries(own_communicator PRIVATE einloom einloom_warnings MPI::MPI_CXX)
  # The linker prefers this source to the library's MPI files, as in a build without MPI.
  add_executable(without_mpi comm/without_mpi.cpp ${without_mpi_source})
  target_link_libraries(without_mpi PRIVATE einloom einloom_warnings fmt::fmt)
endif()
