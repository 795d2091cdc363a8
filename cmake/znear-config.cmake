# find_package(znear) gives znear::znear and znear::znear-client, which are static, and each again with -shared.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/znear-targets.cmake)
