# Copy this folder into an app, then: add_subdirectory(cpp), and link edge_inference.
cmake_minimum_required(VERSION 3.16)
project(edge_inference CXX)

if(NOT TARGET ncnn)
  find_package(ncnn REQUIRED) # -Dncnn_DIR=PREFIX/lib/cmake/ncnn
endif()

add_library(edge_inference STATIC edge_inference.cpp config.cpp resample.cpp)
target_compile_features(edge_inference PUBLIC cxx_std_17)
target_include_directories(edge_inference PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(edge_inference PRIVATE ncnn)
set_target_properties(edge_inference PROPERTIES POSITION_INDEPENDENT_CODE ON)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  add_executable(classify classify.cpp)
  target_link_libraries(classify PRIVATE edge_inference)
  target_compile_options(edge_inference PRIVATE -Wall -Wextra)
endif()
