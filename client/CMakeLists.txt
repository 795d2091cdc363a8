file(GLOB sources CONFIGURE_DEPENDS library/*.c)
add_library(znear-client-objects OBJECT ${sources})
target_include_directories(znear-client-objects PUBLIC include library shared)
target_link_libraries(znear-client-objects PUBLIC znear-proto)
znear_add_library(znear-client OBJECTS znear-client-objects znear-proto LINK PkgConfig::PROTO)

if(ZNEAR_PROGRAMS)
  find_library(LIBCSV csv REQUIRED)
  find_library(LIBUNISTRING unistring REQUIRED)
  pkg_check_modules(FILE_FORMATS REQUIRED IMPORTED_TARGET jansson zlib hiredis openssl)

  # All but main(), so that tests and fuzzers can link the parts they try.
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS command/*.c)
  list(FILTER sources EXCLUDE REGEX "/command/main\\.c$")
  add_library(znear-command-parts STATIC ${sources})
  target_include_directories(znear-command-parts PUBLIC command shared)
  target_link_libraries(znear-command-parts PUBLIC znear-client znear-digits ${LIBCSV} ${LIBUNISTRING}
                                                   PkgConfig::FILE_FORMATS m)

  add_executable(znear-command command/main.c)
  set_target_properties(znear-command PROPERTIES OUTPUT_NAME znear)
  target_link_libraries(znear-command znear-command-parts)
endif()
