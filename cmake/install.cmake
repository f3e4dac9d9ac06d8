# `cmake --install BUILD --component cpp` gives a package for find_package(einloom).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/einloom)

install(TARGETS einloom EXPORT einloom ARCHIVE COMPONENT cpp)
install(DIRECTORY src/einloom TYPE INCLUDE COMPONENT cpp FILES_MATCHING PATTERN "*.h")
install(EXPORT einloom NAMESPACE einloom:: FILE einloomTargets.cmake
  DESTINATION ${package_directory} COMPONENT cpp)
write_basic_package_version_file(einloomConfigVersion.cmake COMPATIBILITY SameMinorVersion)
configure_file(cmake/einloomConfig.cmake.in einloomConfig.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/einloomConfig.cmake ${PROJECT_BINARY_DIR}/einloomConfigVersion.cmake
  DESTINATION ${package_directory} COMPONENT cpp)
