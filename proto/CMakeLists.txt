pkg_check_modules(PROTO REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c openssl)
find_program(PROTOC_C protoc-c REQUIRED)

# protobuf-c cuts a string at its first NUL and checks no UTF-8. `bytes` is the same on the wire and keeps its length.
file(READ znear.proto protocol)
string(REGEX REPLACE "(\n +(repeated )?)string " "\\1bytes " protocol "${protocol}")
file(CONFIGURE OUTPUT znear.proto CONTENT "${protocol}" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS znear.proto)
add_custom_command(
  OUTPUT znear.pb-c.c znear.pb-c.h
  COMMAND ${PROTOC_C} --c_out=. znear.proto
  DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/znear.proto)

add_library(znear-proto OBJECT frame.c message_template.c region_list.c tls.c util/address.c util/arena.c
  util/bytes.c ${CMAKE_CURRENT_BINARY_DIR}/znear.pb-c.c)
target_include_directories(znear-proto PUBLIC . util)
target_include_directories(znear-proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(znear-proto PUBLIC PkgConfig::PROTO)

# For the two programs; the client library has no use for it. That library hides its own bytes.c, so the command takes
# the one in this archive.
add_library(znear-digits STATIC EXCLUDE_FROM_ALL util/bytes.c util/digits.c util/geojson.c util/json_string.c
  util/region_json.c)
target_include_directories(znear-digits PUBLIC util)
target_link_libraries(znear-digits PUBLIC m)
