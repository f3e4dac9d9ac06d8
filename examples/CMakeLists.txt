add_executable(fashion_mnist fashion_mnist.cpp)
target_link_libraries(fashion_mnist PRIVATE einloom::einloom einloom_warnings ZLIB::ZLIB)
add_subdirectory(unet3d)
