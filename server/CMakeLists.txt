pkg_check_modules(SERVER REQUIRED IMPORTED_TARGET GLOBAL libuv libxxhash libnghttp2)

# All but main(), so that tests can drive sessions and storage without a process.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/server/(main|cluster/.*)\\.c$")
add_library(znear-server STATIC ${sources})
target_include_directories(znear-server PUBLIC .)
target_link_libraries(znear-server PUBLIC znear znear-proto PkgConfig::SERVER Threads::Threads)
include(http/http.cmake)
include(cluster/cluster.cmake)

add_executable(zneard main.c)
target_link_libraries(zneard znear-server)
if(ZNEAR_JEMALLOC)
  pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET GLOBAL jemalloc)
  target_link_libraries(zneard PkgConfig::JEMALLOC)
  target_compile_definitions(zneard PRIVATE ZNEAR_JEMALLOC)
endif()
