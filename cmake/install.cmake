# What `cmake --install` puts where. No installed file names the prefix, so the tree can be moved.

include(CMakePackageConfigHelpers)
set(generated ${PROJECT_BINARY_DIR}/generated)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/znear)

# install_library(NAME HEADER DESCRIPTION [FLAG...]); the flags link what the static library needs.
function(install_library name header description)
  install(TARGETS ${name} ${name}-shared EXPORT znear INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(FILES ${header} TYPE INCLUDE)
  file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  list(JOIN ARGN " " needs)
  configure_file(cmake/library.pc.in ${generated}/${name}.pc @ONLY)
  install(FILES ${generated}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

install_library(znear lib/include/znear.h "${PROJECT_DESCRIPTION}" -lunistring -lm -pthread)

install(FILES lib/include/znear_host.h lib/include/znear_polytope.h lib/include/znear_watcher.h TYPE INCLUDE)

if(ZNEAR_CLIENT)
  install_library(znear-client client/include/znear_client.h "The client of a znear server" ${PROTO_STATIC_LDFLAGS})
  install(FILES proto/znear.proto proto/znear_grpc.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/znear)
  # Plain flags take the place of this build's imported target, so that finding the package needs no pkg-config.
  get_target_property(needs znear-client INTERFACE_LINK_LIBRARIES)
  set_property(TARGET znear-client PROPERTY INTERFACE_LINK_LIBRARIES "$<BUILD_INTERFACE:${needs}>"
                                            "$<INSTALL_INTERFACE:${PROTO_LDFLAGS}>")
endif()

# A new major version changes the soname, but source written for an earlier one still compiles.
write_basic_package_version_file(${generated}/znear-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT znear NAMESPACE znear:: FILE znear-targets.cmake DESTINATION ${package_folder})
install(FILES cmake/znear-config.cmake ${generated}/znear-config-version.cmake DESTINATION ${package_folder})

# The manual page is made from the program's help, so a cross build has none.
function(install_program target name section)
  install(TARGETS ${target})
  install(FILES cmake/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ${name})
  if(CMAKE_CROSSCOMPILING OR ZNEAR_SANITIZE)
    return()
  endif()
  set(page ${generated}/${name}.${section})
  set(source ${PROJECT_SOURCE_DIR}/cmake/man)
  add_custom_command(
    OUTPUT ${page}
    COMMAND ${source}/fill $<TARGET_FILE:${target}> ${PROJECT_VERSION} ${source}/${name}.${section}.in ${page}
    DEPENDS ${target} ${source}/fill ${source}/${name}.${section}.in
    VERBATIM)
  add_custom_target(${name}-manual ALL DEPENDS ${page})
  install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endfunction()

if(ZNEAR_PROGRAMS)
  install_program(znear-command znear 1)
  install_program(zneard zneard 8)
endif()

install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
