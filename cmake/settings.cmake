# How all of znear is compiled, and the shape of its two libraries.

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE ZNEAR_VERSION="${PROJECT_VERSION}")
add_compile_options(-g -Wall -Wextra -Wformat=2 -Wno-missing-field-initializers
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes;-Wvla>")
add_compile_options($<$<C_COMPILER_ID:Clang>:-Wno-bitwise-instead-of-logical>) # Hot tests avoid branches on purpose.
if(ZNEAR_WERROR)
  add_compile_options(-Werror)
endif()
if(ZNEAR_SANITIZE)
  add_compile_options(-fsanitize=${ZNEAR_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options(-g1) # Their reports need only the lines, and those build sooner.
  add_compile_definitions(ZNEAR_SANITIZED)
  add_link_options(-fsanitize=${ZNEAR_SANITIZE})
  set(ZNEAR_JEMALLOC OFF)
endif()

# Makes NAME (static) and NAME-shared from object libraries. An archive cannot hide symbols, so the static one is a
# single object in which all but the public ones are local.
function(znear_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "OBJECTS;LINK")
  list(TRANSFORM ARG_OBJECTS REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)
  set(merged ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  add_custom_command(
    OUTPUT ${merged}
    COMMAND ${CMAKE_LINKER} -r -o ${merged} ${objects}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${merged}
    DEPENDS ${ARG_OBJECTS} ${objects}
    COMMAND_EXPAND_LISTS)
  add_library(${name} STATIC ${merged})
  add_library(${name}-shared SHARED ${objects})
  set_target_properties(${name} ${name}-shared PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE C)
  set_target_properties(${name}-shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  foreach(target ${name} ${name}-shared)
    target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
    target_link_libraries(${target} PRIVATE ${ARG_LINK})
    add_library(znear::${target} ALIAS ${target})
  endforeach()
endfunction()
