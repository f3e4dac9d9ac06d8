# The library takes MPI's header, and loads its shared library only under a launcher.
set(EINLOOM_MPI AUTO CACHE STRING "Support MPI: ON, OFF, or AUTO for wherever it is installed")
option(EINLOOM_MPI_BY_NAME "Find MPI's library at run time by its name, not by today's path" OFF)
set(MPI_CXX_SKIP_MPICXX ON)
if(EINLOOM_MPI STREQUAL AUTO)
  find_package(MPI 3.0 COMPONENTS CXX)
elseif(EINLOOM_MPI)
  find_package(MPI 3.0 REQUIRED COMPONENTS CXX)
endif()

file(GLOB mpi_sources CONFIGURE_DEPENDS src/einloom/comm/mpi/*.cpp)
set(without_mpi_source ${PROJECT_SOURCE_DIR}/src/einloom/comm/mpi/absent.cpp)
list(REMOVE_ITEM mpi_sources ${without_mpi_source})
if(NOT MPI_FOUND)
  list(REMOVE_ITEM library_sources ${mpi_sources})
  return()
endif()
list(REMOVE_ITEM library_sources ${without_mpi_source})

set(mpi_libraries ${MPI_CXX_LIBRARIES})
list(FILTER mpi_libraries INCLUDE REGEX "/libmpi(ch|_cray|_gnu[_0-9]*)?\\.so[.0-9]*$")
if(NOT mpi_libraries)
  message(FATAL_ERROR
    "None of these is MPI's shared library: ${MPI_CXX_LIBRARIES}\n"
    "Set MPI_CXX_COMPILER to the mpicxx of Open MPI or MPICH, or EINLOOM_MPI to OFF.")
endif()
list(GET mpi_libraries 0 mpi_library)
# With only the major version, the name needs no development package and survives upgrades.
file(REAL_PATH ${mpi_library} mpi_library)
string(REGEX REPLACE "(\\.so\\.[0-9]+)[.0-9]*$" "\\1" mpi_library ${mpi_library})
if(EINLOOM_MPI_BY_NAME)
  cmake_path(GET mpi_library FILENAME mpi_library)
endif()
set_source_files_properties(${mpi_sources} PROPERTIES
  INCLUDE_DIRECTORIES "${MPI_CXX_INCLUDE_DIRS}"
  COMPILE_DEFINITIONS "${MPI_CXX_COMPILE_DEFINITIONS};EINLOOM_MPI_LIBRARY=\"${mpi_library}\"")
