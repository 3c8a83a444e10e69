# Configures only where every dependency is installed. scripts/with-deps asks it.
cmake_minimum_required(VERSION 3.21)
project(probe LANGUAGES C)
set(BOUGH_TESTS ON)
find_package(llama CONFIG REQUIRED)
include(../Dependencies.cmake)
