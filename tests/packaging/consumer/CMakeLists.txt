# A user's project: it fetches znear from SOURCE if that is given, and otherwise finds it installed.
cmake_minimum_required(VERSION 3.22)
project(consumer C)

if(SOURCE)
  include(FetchContent)
  FetchContent_Declare(znear GIT_REPOSITORY ${SOURCE} GIT_TAG main)
  FetchContent_MakeAvailable(znear)
else()
  find_package(znear 1.0 REQUIRED) # As a project written for the first release asks.
  find_package(znear 2.0 REQUIRED)
endif()

add_executable(static nearest.c)
target_link_libraries(static znear::znear znear::znear-client)
add_executable(shared nearest.c)
target_link_libraries(shared znear::znear-shared znear::znear-client-shared)
