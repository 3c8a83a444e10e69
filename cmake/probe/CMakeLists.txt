# Configures only where every dependency is installed. scripts/with-deps asks it.
cmake_minimum_required(VERSION 3.21)
project(probe LANGUAGES C)
set(BOUGH_TESTS ON)
set(BOUGH_FIND_LLAMA REQUIRED)
include(../Dependencies.cmake)
