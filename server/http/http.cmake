pkg_check_modules(HTTP REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd gnutls jansson)
target_link_libraries(znear-server PUBLIC znear-digits PkgConfig::HTTP)

file(GLOB_RECURSE explorer CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/explorer/*)
file(CONFIGURE OUTPUT assets.list CONTENT "${explorer}") # Changes when a file is removed.
add_custom_command(
  OUTPUT assets.c
  COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/embed.cmake ${CMAKE_CURRENT_LIST_DIR}/openapi.json ${explorer}
          ${CMAKE_CURRENT_BINARY_DIR}/assets.list)
target_sources(znear-server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/assets.c)
