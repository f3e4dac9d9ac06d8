file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(einloom_tests ${test_sources})
target_include_directories(einloom_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(einloom_tests PRIVATE
  einloom einloom_warnings fmt::fmt hwy::hwy GTest::gmock GTest::gtest_main)
# Test code builds several times faster unoptimised.
target_compile_options(einloom_tests PRIVATE -O0)
add_test(NAME einloom_tests COMMAND einloom_tests)
