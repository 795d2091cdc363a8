option(ZNEAR_CLUSTER "Let zneard join a cluster, which needs the C client of NATS" ON)
if(ZNEAR_CLUSTER)
  pkg_check_modules(NATS REQUIRED IMPORTED_TARGET GLOBAL libnats>=3.4)
  file(GLOB_RECURSE cluster_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  add_custom_command(
    OUTPUT ${generated}/rpc.pb-c.c ${generated}/rpc.pb-c.h
    COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_LIST_DIR}/rpc --c_out=${generated} rpc.proto
    DEPENDS ${CMAKE_CURRENT_LIST_DIR}/rpc/rpc.proto)
  add_custom_target(znear-rpc-messages DEPENDS ${generated}/rpc.pb-c.h)
  add_dependencies(znear-server znear-rpc-messages)
  target_sources(znear-server PRIVATE ${cluster_sources} ${generated}/rpc.pb-c.c)
  target_include_directories(znear-server SYSTEM PRIVATE ${generated})
  target_link_libraries(znear-server PUBLIC PkgConfig::NATS)
  target_compile_definitions(znear-server PUBLIC ZNEAR_CLUSTER)
endif()
