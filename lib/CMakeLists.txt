pkg_check_modules(XXHASH REQUIRED libxxhash)
find_path(UNISTRING_INCLUDE_DIR unistr.h REQUIRED) # libunistring has no pkg-config file.
find_library(UNISTRING_LIBRARY unistring REQUIRED)
include_directories(. include ${XXHASH_INCLUDE_DIRS} ${UNISTRING_INCLUDE_DIR})

# Without contraction every instruction set rounds alike, and so gives the same answers in the same order.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math)

if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # GCC would clear small structs with `rep stos` or a loop, which costs a tenth of a whole query.
  add_compile_options(-mtune=skylake -mmemset-strategy=unrolled_loop:256:noalign,libcall:-1:noalign)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
set(kernel_sources ${sources})
list(FILTER kernel_sources INCLUDE REGEX "kernels\\.c$")
list(REMOVE_ITEM sources ${kernel_sources})
add_library(znear-engine OBJECT ${sources})
set(objects znear-engine)

# Kernels are vectorised by hand; their remaining loops are short, and the compiler's attempts only slow them.
function(add_kernels isa)
  string(TOUPPER ${isa} id)
  add_library(znear-kernels-${isa} OBJECT ${kernel_sources})
  target_compile_definitions(znear-kernels-${isa} PRIVATE KERNEL_ISA=${isa} KERNEL_ISA_ID=ISA_${id})
  target_compile_options(znear-kernels-${isa} PRIVATE ${ARGN} $<$<C_COMPILER_ID:GNU>:-fno-tree-loop-vectorize>)
  # Tracking variables through so much inlining takes 40% of the compiler's time. Backtraces need only the lines.
  target_compile_options(znear-kernels-${isa} PRIVATE $<$<CONFIG:Release>:-g1>)
  set(objects ${objects} znear-kernels-${isa} PARENT_SCOPE)
endfunction()

add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(avx2 -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
  add_kernels(avx2 ${avx2})
  add_kernels(avx512 ${avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
endif()

set(unistring $<BUILD_INTERFACE:${UNISTRING_LIBRARY}>$<INSTALL_INTERFACE:unistring>)
znear_add_library(znear OBJECTS ${objects} LINK ${unistring} m Threads::Threads)
