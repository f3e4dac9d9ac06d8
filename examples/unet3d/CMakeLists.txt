# A project of its own, which finds an installed Einloom: see docs/signals.md.
cmake_minimum_required(VERSION 3.22)
project(unet3d LANGUAGES CXX)

if(NOT TARGET einloom::einloom)
  find_package(einloom REQUIRED)
endif()
add_executable(unet3d unet3d.cpp)
target_link_libraries(unet3d PRIVATE einloom::einloom)
